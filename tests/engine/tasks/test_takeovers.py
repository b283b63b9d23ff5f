"""The engine's side of a takeover. The test holds the lock that the operator's command would."""

from contextlib import ExitStack

import pytest

from tests.support.parking import PARK, park_with_question
from tests.support.seats import Seat
from tests.support.waiting import until
from tower.rules.flights.itinerary import TAKEN_OVER

pytestmark = pytest.mark.slow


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
    for op, arguments in [
        ("cancel", {"id": run["itinerary"]}),
        ("cancel", {"id": seat.work["task"]}),
        ("retry", {"run": run["id"]}),
        ("pause", {"id": "cart"}),
        ("tell", {"id": "cart", "text": "More."}),
        ("tasks.drop", {"ids": ["cart"]}),
        ("takeover.begin", {"id": "cart", "terminal": "another"}),
    ]:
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
    shown = [shop.transcript(run["id"]) for run in shop.ask("status")["runs"]]
    assert sum("Handed back by the operator: Keep my file." in text for text in shown) == 1


def test_a_refused_hand_back_leaves_the_work_with_the_operator(backlog, take_over):
    shop = backlog(merge="review")
    begin_cart(shop)
    shop.ask("ground_stop.engage")
    seat = take_over(shop, "cart")
    assert shop.refusal("takeover.end", terminal=seat.name, to="agent", text="x" * 5_000_000)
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
    assert "is merged" in shop.refusal("takeover.begin", id="cart", terminal="another").message


def test_a_parked_run_is_taken_over_and_its_request_withdrawn(backlog, take_over):
    shop = backlog(PARK, builder={"runner": "puppet"})
    shop.add("cart")
    park_with_question(shop, shop.puppet("builder"))
    seat = take_over(shop, "cart")
    assert shop.status()["questions"] == []
    assert shop.task("cart")["detail"].startswith("Taken over")
    seat.leave("agent", "Left.")
    assert "Left." in shop.puppet("builder").stdin


def test_a_run_that_was_flown_again_stands_for_its_successor(backlog, take_over):
    shop = backlog(builder={"runner": "puppet"})
    shop.add("cart")
    first = shop.puppet("builder")
    take_over(shop, "cart").leave("agent")
    shop.puppet("builder")
    take_over(shop, first.id).leave("agent", "Once more.")
    assert "Once more." in shop.puppet("builder").stdin


def test_spent_fuel_does_not_end_work_that_is_taken_over(backlog, take_over):
    shop = backlog("[defaults]\nfuel_usd = 0.5", builder={"runner": "puppet"})
    shop.add("cart")
    builder = shop.puppet("builder")
    builder.spend(0.75)
    builder.until(held_for="fuel")
    seat = take_over(shop, "cart")
    shop.hurry(7200)
    assert "taken" in shop.refusal("tell", id=builder.id, text="More.").message
    assert shop.inside(
        lambda: list(shop.engine.context.store.itineraries[seat.work["itinerary"]].faults)
    ) == [TAKEN_OVER]
