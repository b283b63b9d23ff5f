"""The engine's side of a takeover. The test holds the lock that the operator's command would."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.slow


class Seat:
    def __init__(self, shop, id, files):
        folder = Path(shop.home.terminals)
        folder.mkdir(exist_ok=True)
        self.shop, self.lock = shop, files.enter_context((folder / "seat").open("w"))
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.work = shop.ask("takeover.begin", id=id, terminal="seat")
        self.folder = Path(self.work["work_dir"])

    def leave(self, to, text=""):
        self.shop.ask("takeover.end", terminal="seat", to=to, text=text)


@pytest.fixture
def take_over():
    with ExitStack() as files:
        yield lambda shop, id: Seat(shop, id, files)


def begin_cart(shop, *more):
    shop.add("cart", "write cart.py", f"on 1 write {shop.notes}/written", "on 1 hold", *more)
    until((shop.notes / "written").exists)


def test_nothing_touches_the_work_until_the_terminal_goes_even_across_engines(idle_backlog, take_over):
    shop = idle_backlog(merge="auto", verify=["true"])
    shop.serve()
    begin_cart(shop)
    seat = take_over(shop, "cart")
    [run] = shop.runs()
    assert (run["state"], seat.work["argv"]) == ("aborted", [])
    for op, arguments in {
        "cancel": {"id": run["itinerary"]},
        "retry": {"run": run["id"]},
        "pause": {"id": "cart"},
        "tell": {"id": "cart", "text": "More."},
        "tasks.drop": {"ids": ["cart"]},
        "takeover.begin": {"id": "cart", "terminal": "another"},
    }.items():
        assert "is taken over" in shop.refusal(op, **arguments).message, op
    shop.stop()
    shop.serve()
    (seat.folder / "mine.py").write_text("mine\n")
    assert shop.itinerary(run["itinerary"])["taken_over"]
    shop.kill()
    seat.lock.close()
    shop.serve()
    task = shop.reaches("cart", "blocked", reason="takeover", files=["cart.py", "mine.py"])
    assert "the terminal closed" in task["detail"]


def test_work_that_is_handed_back_goes_on_in_the_same_attempt_with_the_operators_words(backlog, take_over):
    shop = backlog(merge="auto", verify=["test", "-e", "mine.py"])
    begin_cart(shop, "report done")
    shop.ask("pause", id="cart")
    seat = take_over(shop, "cart")
    (seat.folder / "mine.py").write_text("mine\n")
    seat.leave("agent", "Keep my file.")
    shop.reaches("cart", "done", attempts=1, files=["cart.py", "mine.py"])
    assert "Keep my file." in shop.briefing("cart", 2)


def test_a_refused_hand_back_leaves_the_work_with_the_operator(backlog, take_over):
    shop = backlog(merge="review")
    begin_cart(shop)
    shop.ask("ground_stop.engage")
    seat = take_over(shop, "cart")
    assert shop.refusal("takeover.end", terminal="seat", to="agent", text="x" * 5_000_000)
    assert shop.itinerary(seat.work["itinerary"])["taken_over"]
    seat.leave("blocked")
    shop.reaches("cart", "blocked", reason="takeover", files=["cart.py"])


def test_a_blocked_task_is_opened_again_mended_and_verified(backlog, take_over):
    shop = backlog(merge="auto", verify=["test", "-e", "mine.py"], max_attempts=1)
    shop.add("cart", "write cart.py")
    shop.reaches("cart", "blocked", reason="verify")
    seat = take_over(shop, "cart")
    (seat.folder / "cart.py").rename(seat.folder / "mine.py")
    seat.leave("verify")
    shop.reaches("cart", "done", files=["mine.py"])
    assert (shop.merged(), len(shop.runs())) == (["cart"], 1)
    assert "is merged" in shop.refusal("takeover.begin", id="cart", terminal="seat").message


def test_a_parked_run_is_taken_over_and_its_request_withdrawn(backlog, take_over):
    shop = backlog('[tower]\nunanswered = "park"', builder={"runner": "puppet"})
    shop.add("cart")
    builder = shop.puppet("builder")
    builder.later("help", question="Which way?")
    builder.until(held_for="help")
    shop.hurry(601)
    builder.until(state="parked")
    seat = take_over(shop, "cart")
    assert (shop.status()["questions"], shop.task("cart")["detail"] or "") == ([], "")
    seat.leave("agent", "Left.")
    assert "Left." in shop.puppet("builder").stdin
