"""`tower pause` freezes one piece of work, until `tower resume` and nothing else."""

import json
from contextlib import closing

import psutil
import pytest

from tests.support.processes import is_frozen, kill_each
from tests.support.waiting import until
from tower.cli.operating import lifetime
from tower.client import control
from tower.client.board import Board
from tower.protocol import requests

pytestmark = pytest.mark.slow

FACTORY = """
[agents.coder]
entry = true
timeout = "10m"
fuel_usd = 1
[agents.tester]
entry = true
[[routes]]
from = "coder"
to = "tester"
"""


def test_a_pause_freezes_only_its_work_and_outlasts_a_ground_stop_and_a_crash(factory):
    shop = factory(FACTORY).serve()
    coder, tester = shop.fly("coder"), shop.fly("tester")
    run, pid, other = coder.row["id"], coder.row["pid"], tester.row["pid"]

    assert json.loads(shop.cli("pause", run[:-1], "--json").stdout)["runs"] == [run]
    assert (is_frozen(pid), is_frozen(other)) == (True, False)
    shop.ask("ground_stop.engage")
    shop.ask("ground_stop.release")
    until(lambda: not is_frozen(other))
    assert is_frozen(pid)
    shop.kill()
    until(lambda: is_frozen(other))
    shop.serve()
    until(lambda: not is_frozen(other))
    assert (is_frozen(pid), coder.row["state"], coder.row["paused"]) == (True, "frozen", True)

    shop.cli("resume", run)
    coder.exit()
    assert [event["kind"] for event in shop.events("work.")] == ["work.paused", "work.resumed"]
    assert "no run or flight left" in shop.refusal("pause", id=run).message
    assert "is not paused" in shop.refusal("resume", id=tester.row["id"]).message
    assert "no run or itinerary" in shop.refusal("pause", id="run-none").message


def test_the_summary_a_message_and_a_drain_each_say_that_a_paused_run_waits_for_resume(tower):
    shop = tower(FACTORY)
    run = shop.fly("coder").row
    shop.ask("pause", id=run["id"])
    [need] = shop.ask("tasks.summary")["needs_you"]
    assert (need["cause"], run["itinerary"] in need["text"]) == ("paused", True)
    assert f"resume {run['id']}" in shop.cli("tell", run["id"], "Hello").stderr
    assert "paused: tower resume" in shop.cli("status").stdout
    board = Board()
    with closing(control.stream(shop.home, requests.WatchBoard(topics=["summary", "runs"]))) as updates:
        board.apply(next(updates))
    assert f"tower resume {run['id']}" in lifetime._awaited(board, "")
    shop.ask("resume", id=run["id"])
    assert shop.ask("tasks.summary")["needs_you"] == []


def test_a_pause_stops_the_timeout_and_refuelling_does_not_lift_it(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    itinerary, pid = coder.row["itinerary"], coder.row["pid"]
    coder.order("""echo '{"total_cost_usd": 2}'""")
    coder.until(held_for="fuel")
    shop.ask("pause", id=itinerary)
    shop.ask("refuel", itinerary=itinerary, usd=5)
    shop.hurry(3600)
    assert (coder.row["state"], is_frozen(pid)) == ("frozen", True)
    shop.ask("resume", id=itinerary)
    until(lambda: not is_frozen(pid))


def test_the_queued_flights_of_a_paused_itinerary_wait_while_others_start(tower):
    shop = tower(FACTORY.replace("fuel_usd = 1", "max_concurrent = 1"))
    first = shop.fly("coder")
    paused, later = shop.send("coder"), shop.send("coder")
    shop.ask("pause", id=paused)
    first.exit()
    second = shop.puppet("coder")
    assert second.row["itinerary"] == later
    second.exit()
    shop.ask("resume", id=paused)
    assert shop.puppet("coder").row["itinerary"] == paused


@pytest.mark.parametrize("unanswered", ["deny", "park"])
def test_what_a_paused_run_waits_for_does_not_time_out(tower, unanswered):
    shop = tower(f'[tower]\nunanswered = "{unanswered}"\n[agents.coder]\nentry = true\ntaint = "private"\n')
    coder = shop.fly("coder")
    answer = coder.later("help", question="Which?")
    [question] = until(lambda: shop.status()["questions"])
    verdict = coder.ask_gate("web", url="http://127.0.0.1:9/")
    shop.prompt()
    shop.ask("pause", id=coder.row["id"])
    shop.hurry(7200)
    shop.hurry(7200)
    shop.ask("resume", id=coder.row["id"])
    shop.answer("once")
    shop.ask("answer", id=question["id"], text="This one.")
    assert verdict.result()["allowed"]
    assert "This one." in str(answer.result())


def test_a_paused_run_whose_processes_are_lost_does_not_fly_again_until_it_is_resumed(factory):
    shop = factory(FACTORY).serve()
    row = shop.fly("coder").row
    shop.ask("pause", id=row["id"])
    shop.kill()
    program = psutil.Process(row["pid"])
    kill_each([program.parent(), program, *program.children(recursive=True)])
    shop.serve()
    until(lambda: shop.events("flight.repeated"))
    assert (shop.itinerary(row["itinerary"])["paused"], len(shop.runs())) == (True, 1)
    shop.ask("resume", id=row["id"])
    assert shop.puppet("coder").row["itinerary"] == row["itinerary"]
