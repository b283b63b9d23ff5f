"""What the operator's other verbs, and a changed factory, do to a parked task."""

import pytest

from tests.support.parking import PARK, park_with_question

pytestmark = pytest.mark.slow


def test_a_task_that_is_dropped_with_no_engine_takes_its_request_with_it(backlog):
    shop = backlog(PARK, builder={"runner": "puppet"})
    shop.add("cart")
    builder = shop.puppet("builder")
    question, itinerary = park_with_question(shop, builder), builder.row["itinerary"]
    shop.stop(now=False)
    shop.cli("tasks", "drop", "cart")
    assert question not in shop.cli("status").stdout
    assert "parked" not in shop.cli("summary").stdout
    assert shop.start().ended(itinerary)["state"] == "aborted"
    assert [run["state"] for run in shop.runs()] == ["aborted"]


def test_words_for_a_parked_task_outlast_a_restart_and_do_not_answer_it(backlog):
    shop = backlog(PARK, builder={"runner": "puppet"})
    shop.add("cart")
    question = park_with_question(shop, shop.puppet("builder"))
    shop.ask("tell", id="cart", text="Mind the step.")
    assert [each["id"] for each in shop.restart().status()["questions"]] == [question]
    shop.ask("answer", id=question, text="Left.")
    again = shop.puppet("builder")
    assert (again.stdin + str(again.call("status"))).count("Mind the step.") == 1


def test_an_answered_task_that_cannot_go_on_says_why_until_it_can(backlog):
    shop = backlog(PARK, builder={"runner": "puppet", "env_from": ["SHOP_KEY"]}, env={"SHOP_KEY": "k" * 20})
    shop.add("cart")
    question = park_with_question(shop, shop.puppet("builder"))
    shop.stop(now=False)
    key = shop.env.pop("SHOP_KEY")
    shop.start().ask("answer", id=question, text="Left.")
    [need] = shop.ask("tasks.summary")["needs_you"]
    assert "SHOP_KEY" in need["text"]
    assert "SHOP_KEY" in shop.task("cart")["detail"]
    shop.stop(now=False)
    shop.env["SHOP_KEY"] = key
    assert "Left." in shop.start().puppet("builder").stdin


def test_an_answer_does_not_undo_the_cancelling_of_a_flight(backlog):
    routes = '[agents.reviewer]\n[[routes]]\nfrom = "builder"\nto = "reviewer"\n'
    shop = backlog(PARK + routes, builder={"runner": "puppet"})
    shop.add("cart")
    builder = shop.puppet("builder")
    builder.sh("echo cart > cart.py")
    builder.send("reviewer")
    question = park_with_question(shop, builder)
    [flight] = shop.status()["flights"]
    shop.ask("cancel", id=flight["id"])
    shop.ask("answer", id=question, text="Left.")
    shop.puppet("builder").exit()
    shop.reaches("cart", "blocked", reason="cancelled")
