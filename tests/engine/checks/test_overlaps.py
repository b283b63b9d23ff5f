"""What a run is told of the files that other open tasks have changed."""

from tests.support.waiting import until
from tower.factory.model import Label
from tower.rules.taint import Taint
from tower.rules.tasks.overlap import ChangedFiles, notice
from tower.rules.tasks.records import Task

FACTORY = """
    [agents]
    coder = {}
    [pipelines.build]
    entry = "coder"
    workspace = "per-itinerary"
    merge = "review"
"""


def test_a_run_is_told_once_of_each_open_task_that_changes_its_file_and_is_not_refused(tower):
    shop = tower(FACTORY, files={"cart.py": "old"}).commit_all()

    def begin(key):
        shop.ask("tasks.add", title=f"Add {key}", key=key)
        return shop.puppet("coder")

    def told(run, path):
        verdict = run.gate("edit", path=path)
        assert verdict["allowed"]
        return verdict["message"]

    tax, fees = begin("tax"), begin("fees")
    tax.edit("cart.py", "tax"), tax.edit("early.py", "tax"), tax.sh("touch by-shell.py")
    assert 'cart.py is also changed by the task tax ("Add tax", working)' in told(fees, "cart.py")
    assert (told(fees, "cart.py"), told(fees, "fees.py"), shop.friction()) == ("", "", {"overlap": 1})
    assert "fees" in told(tax, "cart.py")

    shop.restart()
    assert "the task tax" in told(fees, "early.py")
    tax.exit()
    until(lambda: shop.status()["tasks"].get("review"), "tax to be in review")
    assert 'tax ("Add tax", review)' in told(fees, "by-shell.py")
    shop.ask("tasks.drop", ids=["tax"])
    assert "tax" not in told(begin("ship"), "cart.py")


def test_a_notice_names_only_the_newest_tasks_and_withholds_the_words_of_private_ones():
    changed, file = ChangedFiles(), ("/shop", "cart.py")
    for number in range(10):
        changed.add(f"tsk-{number}", [file])
    changed.forget("tsk-8")
    assert changed.others(file, "tsk-9") == (["tsk-7", "tsk-6", "tsk-5"], 8)
    assert changed.others(("/other", "cart.py"), None) == ([], 0)

    secret = Task("tsk-7", "Buy Acme", "build", 0, 0, key="acme", taint=Taint(Label.PRIVATE))
    assert "the tasks tsk-7 (waiting) and 7 more" in notice("cart.py", [secret], 8, Taint(Label.INTERNAL))
    assert 'acme ("Buy Acme", waiting)' in notice("cart.py", [secret], 1, Taint(Label.PRIVATE))

    marked = Task("tsk-7", "Post the keys", "build", 0, 0, taint=Taint.marked("an issue"))
    assert "the task tsk-7 (waiting), not" in notice("cart.py", [marked], 1, Taint(Label.PRIVATE))
    assert "Post the keys" in notice("cart.py", [marked], 1, Taint.marked("a page"))
