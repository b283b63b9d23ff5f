"""The shipped factories, flown."""

import json
import shutil

import pytest
import tomlkit

from tests.support.puppets import SCRIPT
from tests.support.waiting import until
from tower.cli.starting.demo import copy_demo, factories

pytestmark = pytest.mark.slow


@pytest.fixture
def example(factory):
    """An example factory in a repository, with a puppet in place of each of its runners."""

    def start(name):
        shop = factory("")
        shutil.copytree(factories() / name, shop.folder, dirs_exist_ok=True)
        document = tomlkit.parse(shop.file.read_text())
        for runner in list(document["runners"]):
            document["runners"][runner] = {"command": ["sh", str(SCRIPT), str(shop.puppets)]}
        shop.file.write_text(tomlkit.dumps(document))
        return shop.commit_all().start()

    return start


def hand_on(shop, agent, *peers):
    run = shop.puppet(agent)
    for peer in peers:
        run.send(peer)
    run.exit()
    return run


def test_plan_build_review(example):
    shop = example("plan-build-review")
    key = shop.send("change")
    for agent, *peers in (("planner", "builder"), ("builder", "reviewer"), ("reviewer",)):
        hand_on(shop, agent, *peers)
    assert shop.ended(key)["state"] == "succeeded"


def test_build_test_review(example):
    shop = example("build-test-review")
    key = shop.send("feature", flags={"slow_tests": True})
    builder = shop.puppet("builder")
    builder.edit("cart.py", "new")
    builder.send("tester")
    builder.send("reviewer")
    builder.exit()
    assert (shop.folder / "prompts/slow-tests.md").read_text().strip() in hand_on(
        shop, "tester", "lead"
    ).stdin
    hand_on(shop, "reviewer", "lead")
    assert hand_on(shop, "lead").row["senders"] == ["tester", "reviewer"]
    assert shop.git("show", f"{shop.ended(key)['branch']}:cart.py") == "new"


def test_review_sweep(example):
    shop = example("review-sweep")
    shop.pass_time(shop.board("summary")["next_firings"]["sweep"] - shop.clock.now() + 1)
    scout = hand_on(shop, "scout", "reviewer", "reviewer")
    reviews = [shop.ended(hand_on(shop, "reviewer").row["itinerary"]) for _ in range(2)]
    assert [(each["state"], each["parent"]) for each in reviews] == [
        ("succeeded", scout.row["itinerary"])
    ] * 2


def test_research_and_publish(example):
    shop = example("research-and-publish")
    shop.send("explainer")
    assert shop.puppet("publisher").gate("web", url="https://example.com")["allowed"]
    shop.send("article")
    researcher = shop.puppet("researcher")
    brief = researcher.later("send", to="publisher", body="The brief")
    assert shop.answer("once")["input"]["body"] == "The brief"
    brief.result(30)
    researcher.exit()
    assert shop.puppet("publisher").label == "private"


@pytest.mark.parametrize("name", sorted(path.name for path in factories().iterdir()))
def test_each_passes_a_strict_check_where_its_clis_are_present(factory, name):
    shop = factory("")
    for cli in ("claude", "codex"):
        shop.put(f"bin/{cli}", "").chmod(0o755)
    shop.env["PATH"] += f":{shop.folder}/bin"
    assert json.loads(shop.cli("check", "--strict", "--json", factories() / name).stdout)["problems"] == []


@pytest.fixture
def demo(factory):
    shop = factory("")
    copy_demo(shop.folder)
    shop.file.write_text(shop.file.read_text().replace('DEMO_PACE = "1"', 'DEMO_PACE = "0.02"'))
    return shop.start()


def test_the_demos_backlog_meets_a_failed_check_a_conflict_and_a_review_on_its_way_to_main(demo):
    def settles(**wanted):
        def states():
            return {task["key"]: task["state"] for task in demo.ask("tasks.list")["tasks"]}

        until(lambda: wanted.items() <= states().items(), f"the tasks to be {wanted}", timeout=90)

    def on_main(path):
        return demo.git("-C", "shop", "show", f"main:{path}")

    settles(
        delivery="done", sundays="done", fridays="done", refunds="review", banner="waiting", cards="blocked"
    )
    check = demo.ask("tasks.get", id="delivery")["checks"][0]
    assert "pays 395p" in check["output"]
    assert check["command"] == "python -B -m unittest test_delivery"
    assert ">= 3000" in on_main("delivery.py")
    assert sum(demo.ask("tasks.get", id=key)["task"]["attempts"] for key in ("sundays", "fridays")) == 3
    assert on_main("HOURS.md").endswith("\n\nEvery day, 9 to 5, and until 8 on Fridays.")

    demo.ask("tell", id="refunds", text="Make it 14 days.")
    settles(refunds="review")
    demo.ask("tasks.approve", ids=["refunds"])
    settles(banner="done")
    assert "within 14 days" in on_main("site/banner.html")


def test_the_demo_tells_its_story_and_each_answer_changes_what_happens_next(demo):
    shop = demo

    def notices():
        [board] = [each for each in shop.board("services").values() if each["template"] == "noticeboard"]
        return [line for line in shop.transcript(board["id"]).splitlines() if "£" in line]

    def landed():
        return until(lambda: all(each["ended_at"] for each in shop.status()["itineraries"]), timeout=120)

    prompt = until(lambda: shop.ask("gate.list"), timeout=60)[0]
    assert (prompt["trail"], notices()) == (["analyst read takings.csv", "analyst → publisher"], [])
    shop.answer("once")
    shop.answer("deny")
    landed()
    assert (len(until(notices)), shop.runs("analyst")[-1]["report"]) == (1, "Kept the takings in the shop.")
    assert {"claim_conflict", "flight_refused", "run_failed", "gate_denied"} <= set(shop.friction())
    assert ("stuck", "tax.py") in shop.scents()
    assert {each["pipeline"]: each["state"] for each in shop.status()["itineraries"]}[
        "opening"
    ] == "succeeded"
    shop.send("audit")
    shop.answer("session")
    landed()
    until(lambda: len(notices()) == 3, "two more notices")
