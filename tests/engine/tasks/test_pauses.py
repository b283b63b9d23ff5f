"""A task can be paused while it waits, is verified or is merged."""

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_a_paused_task_does_not_start_even_after_a_restart(backlog):
    shop = backlog(merge="auto", verify=["true"], max_tasks=1)
    shop.ask("ground_stop.engage")
    shop.add("cart", "write cart.py", "report done")
    shop.add("till", "write till.py", "report done")
    assert shop.ask("pause", id="cart")["itinerary"] is None
    shop.ask("ground_stop.release")
    shop.reaches("till", "done")
    shop.restart()
    [need] = shop.ask("tasks.summary")["needs_you"]
    assert "tower resume" in need["text"]
    shop.reaches("cart", "waiting", paused=True, attempts=0)
    shop.ask("resume", id="cart")
    shop.reaches("cart", "done", paused=False)
    assert "nothing to pause" in shop.refusal("pause", id="cart").message


@pytest.mark.parametrize(("state", "nth"), [("working", 1), ("merging", 2)])
def test_a_pause_ends_a_tasks_check_and_others_merge_past_it(backlog, tmp_path, state, nth):
    log = tmp_path / "checks"
    log.touch()
    check = f"test ! -e cart.py || {{ echo >> {log}; test $(wc -l < {log}) != {nth} || sleep 60; }}"
    shop = backlog(merge="review", verify=["sh", "-c", check], max_tasks=2)
    shop.add("cart", "write cart.py")
    if state == "merging":
        shop.reaches("cart", "review")
        shop.commit({"other": "So that the queue checks it again."})
        shop.ask("tasks.approve", ids=["cart"])
    until(lambda: len(log.read_text()) == nth)
    shop.ask("pause", id="cart")
    shop.add("till", "write till.py")
    shop.reaches("till", "review")
    shop.ask("tasks.approve", ids=["till"])
    shop.reaches("till", "done")
    assert (shop.task("cart")["state"], shop.merged()) == (state, ["till"])
    shop.ask("resume", id="cart")
    shop.reaches("cart", "done" if state == "merging" else "review", attempts=1)


def test_cancelling_a_paused_task_blocks_it_and_lifts_the_pause(backlog):
    shop = backlog(builder={"runner": "puppet"})
    shop.add("cart")
    shop.puppet("builder")
    shop.ask("pause", id="cart")
    shop.ask("cancel", id=shop.task("cart")["id"])
    shop.reaches("cart", "blocked", reason="cancelled", paused=False)
