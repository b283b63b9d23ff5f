"""Stops, cancellations and crashes lose no task, and fly none twice."""

import pytest

from tests.support.waiting import until
from tower.cli import reach
from tower.protocol.task_requests import DropTasks


@pytest.fixture
def checking(idle_backlog, tmp_path):
    """Makes a shop whose task `cart` is being verified, until `finish` is called. `next` waits for its slot."""
    begun, go = tmp_path / "begun", tmp_path / "go"

    def make(start="start"):
        check = ["sh", "-c", f"touch {begun}; until [ -e {go} ]; do sleep 0.02; done"]
        shop = idle_backlog(merge="review", verify=check, max_tasks=1)
        getattr(shop, start)()
        shop.add("cart", "write cart.py")
        shop.add("next", "write next.py", after=["cart"])
        until(begun.exists, "the check to begin")
        shop.finish = go.touch
        return shop

    return make


@pytest.mark.slow
def test_a_crash_during_a_check_repeats_only_the_check(checking):
    shop = checking("serve")
    shop.kill()
    shop.finish()
    shop.serve()
    shop.reaches("cart", "review", attempts=1)
    assert (len(shop.runs()), len(shop.details("cart")["checks"])) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["abort", "cancel the task", "cancel the itinerary", "stop"])
def test_ending_the_work_during_a_check_blocks_the_task(checking, how):
    shop = checking()
    task = shop.task("cart")
    {
        "abort": lambda: shop.ask("ground_stop.abort"),
        "cancel the task": lambda: shop.ask("cancel", id=task["id"]),
        "cancel the itinerary": lambda: shop.ask("cancel", id=task["itineraries"][0]),
        "stop": shop.stop,
    }[how]()
    shop.reaches("cart", "blocked", reason="cancelled", files=["cart.py"])
    assert shop.task("next")["state"] == "waiting"


@pytest.mark.slow
def test_a_drain_waits_for_a_check_and_starts_no_task(checking):
    shop = checking()
    shop.add("free", "write free.py")
    shop.ask("stop", now=False)
    assert not shop.board("summary")["at_rest"]
    shop.finish()
    shop.stop(now=False)
    assert [shop.task(key)["state"] for key in ("cart", "free")] == ["review", "waiting"]


@pytest.mark.slow
def test_an_abort_blocks_the_task_in_flight_and_keeps_its_work(backlog):
    shop = backlog(merge="review", max_tasks=1)
    shop.add("cart", "write cart.py", f"touch {shop.notes}/written", "hold")
    shop.add("next", "write next.py")
    until((shop.notes / "written").exists, "the file to be written")
    shop.ask("ground_stop.abort")
    shop.reaches("cart", "blocked", reason="cancelled", files=["cart.py"])
    assert shop.task("next")["state"] == "waiting"
    shop.ask("ground_stop.release")
    shop.reaches("next", "review")


@pytest.mark.parametrize("offline", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_dropping_a_task_ends_its_attempt_and_keeps_its_commits_on_a_ref(backlog, offline):
    shop = backlog(merge="review")
    key = shop.add("cart", "write cart.py", f"touch {shop.notes}/written", "hold")
    until((shop.notes / "written").exists, "the file to be written")
    if offline:
        shop.vanish()
    reach.change(shop.home, DropTasks(ids=[key]))
    if offline:
        shop.start()
    shop.reaches(key, "dropped", branch=None)
    assert shop.git("show", f"refs/tower/dropped/{key}:cart.py") == "cart"
    assert (shop.git("branch", "--list", "tower/*"), shop.runs()[0]["state"]) == ("", "aborted")


@pytest.mark.slow
def test_a_check_under_a_ground_stop_is_left_to_the_next_engine(checking):
    shop = checking()
    shop.ask("ground_stop.engage")
    shop.stop(now=False)
    assert shop.task("cart")["state"] == "working"
    shop.finish()
    shop.start().ask("ground_stop.release")
    shop.reaches("cart", "review", attempts=1)


@pytest.mark.slow
def test_an_engine_that_nobody_keeps_ends_only_when_the_backlog_is_merged(backlog):
    shop = backlog(merge="auto", verify=["true"])
    shop.add("cart", "hold", "write cart.py", "report done")
    shop.add("next", "cp cart.py next.py", "report done", after=["cart"])
    shop.inside(lambda: setattr(shop.engine.lifetime, "detached", False))
    shop.release("cart")
    until(shop.engine.lifetime.over.is_set, "the engine to end")
    assert shop.merged() == ["cart", "next"]


@pytest.mark.slow
def test_an_engine_that_ends_with_only_blocked_tasks_leaves_no_checkout(backlog):
    shop = backlog(verify=["false"], max_attempts=1)
    shop.add("cart", "write cart.py")
    shop.reaches("cart", "blocked")
    shop.stop(now=False)
    assert len(shop.git("worktree", "list").splitlines()) == 1
