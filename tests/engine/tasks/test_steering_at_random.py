"""Whatever the operator does to parked work, and whenever the engine is killed, every task can still merge."""

import random
from contextlib import ExitStack, suppress

import pytest

from tests.support.seats import Seat
from tests.support.waiting import until
from tower.protocol.errors import TowerError

pytestmark = pytest.mark.slow

TASKS = ("cart", "till", "shelf")
PARK = '[tower]\nunanswered = "park"\npark_after = "1s"\n'


def answer_all(shop):
    for question in shop.status()["questions"]:
        with suppress(TowerError):
            shop.ask("answer", id=question["id"], text="Left.")


def act(shop, chance, seats, files):
    key = chance.choice(TASKS)
    names = [key, *shop.task(key)["itineraries"][-1:]]
    id = chance.choice(names + [run["id"] for run in shop.runs() if run["itinerary"] in names])
    match chance.choice(("pause", "resume", "tell", "answer", "take", "leave", "leave", "stop", "kill")):
        case "pause" | "resume" as verb:
            shop.ask(verb, id=id)
        case "tell":
            shop.ask("tell", id=id, text="Mind the step.")
        case "answer":
            answer_all(shop)
        case "take":
            seats.append(Seat(shop, id, files))
        case "leave" if seats:
            seat = seats.pop(0)
            with seat.lock:
                if to := chance.choice(("agent", "verify", "blocked", None)):
                    seat.leave(to)
        case "stop":
            shop.ask("ground_stop.engage")
            shop.ask("ground_stop.release")
        case "kill":
            shop.kill()
            shop.serve()


def move_on(shop):
    """Do what the operator would for each task, and say whether all are done."""
    answer_all(shop)
    tasks = [shop.task(key) for key in TASKS]
    for task in tasks:
        verb = {"review": "tasks.approve", "blocked": "tasks.retry"}.get(task["state"])
        with suppress(TowerError):
            shop.ask(verb, ids=[task["id"]]) if verb else shop.ask("resume", id=task["id"])
    return all(task["state"] == "done" for task in tasks)


def test_no_mix_of_verbs_and_kills_leaves_a_task_stuck(idle_backlog):
    chance, seats = random.Random(1), []
    shop = idle_backlog(PARK, merge="auto", verify=["true"], max_tasks=3)
    shop.serve()
    for key in TASKS:
        shop.add(key, f"write {key}.py", """call help '{"question": "Which way?"}'""")
    until(lambda: shop.events("run.parked"))
    with ExitStack() as files:
        for _ in range(25):
            with suppress(TowerError):  # A refusal is a fair answer to many of these.
                act(shop, chance, seats, files)
    until(lambda: move_on(shop), "every task to be done", timeout=60)
    assert sorted(shop.merged()) == sorted(TASKS)
    status = shop.status()
    assert (status["questions"], status["flights"]) == ([], [])
