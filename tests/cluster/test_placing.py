"""Placement while the `[cluster]` table changes and the scheduler is away."""

from tests.cluster.sites import PATIENCE, PORT
from tests.support.waiting import until


def test_work_waits_for_the_scheduler_and_outlasts_changes_to_the_table(site):
    site.start("a", slots=2)
    nowhere = site.address.replace(f":{PORT}", f":{PORT + 1}")
    shop = site.shop(cluster={"address": nowhere}).serve()

    def change(old, new):
        shop.file.write_text(shop.file.read_text().replace(old, new))
        shop.ask("reload")

    def waits_for_the_scheduler(key):
        until(lambda: "scheduler" in (shop.task(key)["detail"] or ""), f"{key} to say why", PATIENCE)
        assert shop.task(key)["state"] == "waiting"

    right, wrong = f'"{site.address}"', f'"{nowhere}"'
    shop.add("one", "write one.py", "hold")
    waits_for_the_scheduler("one")
    change(wrong, right)
    until(shop.runs, "a run", PATIENCE)
    shop.briefing("one")

    change(right, wrong)
    until(lambda: "No scheduler answers" in str(shop.status()), "the fault", PATIENCE)
    shop.add("two", "write two.py")
    waits_for_the_scheduler("two")
    change(wrong, f'{right}\nlease = "40s"')
    until(lambda: len(shop.runs()) == 2, "the second run", PATIENCE)
    shop.release("one")
    for key in ("one", "two"):
        shop.reaches(key, "done", attempts=1, files=[f"{key}.py"])
    assert [run["node"] for run in shop.runs()] == ["a", "a"]
