"""Tasks whose agents add tasks, spawn or defer."""

import json

import pytest

from tests.support.backlog import script
from tests.support.waiting import until

pytestmark = pytest.mark.slow

HELPER = '[agents.helper]\nrunner = "builder"\n[[routes]]\nfrom = "builder"\nto = "helper"\nmode = "spawn"'


def call(tool, **arguments):
    return f"call {tool} '{json.dumps(arguments)}'"


def keyless(shop):
    return until(lambda: [task["id"] for task in shop.tasks() if task["key"] is None], "a task with no key")


def test_a_task_that_only_plans_is_done_and_what_came_after_it_waits_for_the_parts(backlog):
    shop = backlog(merge="review", builder={"adds_tasks": ["build"]})
    shop.ask("ground_stop.engage")
    part = call("add_task", title="Part", key="part", body=script("part", "write a"), after=["plan"])
    last = call("add_task", title="Last", key="last", body="", after=["needed"])
    plan = shop.add("plan", part, last, "report done")
    shop.add("needed", "hold", after=["plan"])
    shop.add("docs", after=["plan"])
    shop.add("unsure", call("add_task", title="Other", body=""))
    shop.ask("ground_stop.release")
    assert "last, part" in shop.reaches("plan", "done", commit=None)["detail"]
    parts = [shop.reaches("part", "review")["id"], shop.task("last")["id"]]
    shop.reaches("docs", "waiting", after=[plan, *parts], attempts=0)
    shop.reaches("needed", "working", after=[plan])
    shop.reaches("unsure", "blocked", reason="no_change")


def test_a_task_that_only_defers_is_done_unless_another_needs_its_work(backlog):
    shop = backlog(merge="review")
    shop.ask("ground_stop.engage")
    for key in ("alone", "needed"):
        shop.add(key, call("defer", after="1h", body=script(f"{key}-later")), "report done")
    shop.add("docs", after=["needed"])
    shop.ask("ground_stop.release")
    assert "deferred" in shop.reaches("alone", "done")["detail"]
    shop.reaches("needed", "blocked", reason="no_change")


def test_dropping_a_task_drops_the_work_that_it_deferred(backlog):
    shop = backlog(merge="review")
    shop.add("cart", "write cart.py", call("defer", after="1h", body="Go on"))
    shop.reaches("cart", "review")
    shop.ask("tasks.drop", ids=["cart"])
    assert shop.status()["flights"] == []


def test_dropping_a_task_drops_its_spawns_that_are_being_worked_and_no_other_task(backlog):
    shop = backlog(HELPER, merge="review", builder={"adds_tasks": ["build"]})
    spawns = [call("send", to="helper", body=script(*steps)) for steps in (("a", "write a"), ("b", "hold"))]
    shop.add("cart", *spawns, call("add_task", title="Part", key="part", body=script("part", "hold")))
    shop.briefing("b"), shop.briefing("part")
    shop.reaches("cart", "blocked")
    passed, working = sorted(keyless(shop), key=lambda key: shop.task(key)["title"])
    shop.reaches(passed, "review")
    dropped = shop.ask("tasks.drop", ids=["cart"])["tasks"]
    assert [task["id"] for task in dropped] == [shop.task("cart")["id"], working]
    assert shop.ended(dropped[1]["itineraries"][0])["state"] == "aborted"
    assert [shop.task(key)["state"] for key in (passed, "part")] == ["review", "working"]


def test_a_full_backlog_refuses_to_retry_a_run_of_a_task_that_has_ended(backlog, monkeypatch):
    monkeypatch.setattr("tower.rules.tasks.admission.MOST_OPEN_TASKS", 1)
    shop = backlog()
    shop.add("cart", "on 1 exit 1")
    shop.reaches("cart", "blocked")
    [run] = shop.runs()
    shop.ask("tasks.drop", ids=["cart"])
    shop.add("other", "hold")
    assert "at most 1 tasks may be open" in str(shop.refusal("retry", run=run["id"]))
    shop.ask("tasks.drop", ids=["other"])
    shop.ask("retry", run=run["id"])
    shop.reaches("cart", "done")


def test_auto_does_not_merge_rejected_work_by_way_of_a_spawn(backlog):
    shop = backlog(HELPER, merge="auto", verify=["true"])
    spawn = call("send", to="helper", body=script("side", "write side.py", "hold", "report done"))
    shop.add("cart", "write cart.py", spawn, "report failed")
    shop.reaches("cart", "blocked", reason="agent")
    shop.release("side")
    [side] = keyless(shop)
    until(lambda: shop.task(side)["state"] in ("review", "done"), "the spawned task to pass")
    held = shop.task(side)
    assert (held["state"], held["reason"], held["files"]) == ("review", "inherited", ["cart.py", "side.py"])


def test_auto_merges_a_spawn_that_took_no_work_with_it(backlog):
    shop = backlog(HELPER, merge="auto", verify=["true"])
    shop.add("cart", call("send", to="helper", body=script("side", "write side.py", "report done")))
    shop.reaches(keyless(shop)[0], "done", files=["side.py"])


def test_a_full_backlog_refuses_a_spawn_and_keeps_deferred_work_until_there_is_room(backlog, monkeypatch):
    monkeypatch.setattr("tower.engine.tasks.attempts.links.MOST_OPEN_TASKS", 2)
    shop = backlog(HELPER, merge="review")
    shop.add("other", "write other.py")
    later = call("defer", after="1h", body=script("later", "write later.py"))
    shop.add("cart", "write cart.py", call("send", to="helper", body=""), later)
    shop.reaches("cart", "review")
    assert [event["code"] for event in shop.events("flight.refused")] == ["queue_full"]
    shop.pass_time(3600)
    assert len(shop.tasks()) == 2
    shop.ask("tasks.drop", ids=["other"])
    shop.pass_time(60)
    shop.reaches(keyless(shop)[0], "review")
