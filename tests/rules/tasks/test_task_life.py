"""The rules of a task's life: its states, its place in the order, its outcome and its feedback."""

import random
from dataclasses import replace

import pytest

from tower.factory.model import Label, Pipeline, Rails
from tower.rules.briefing import task_as_flight, title_of
from tower.rules.flights.itinerary import UNFINISHED
from tower.rules.records import Itinerary, ItineraryState
from tower.rules.taint import Taint
from tower.rules.tasks import outcomes
from tower.rules.tasks.feedback import finding, with_cause, with_feedback
from tower.rules.tasks.order import StartOrder
from tower.rules.tasks.records import Check, CheckResult, Reason, Task, TaskState, TaskText
from tower.rules.tasks.states import OPEN, TRANSITIONS, TaskEvent, may_move, moved

TASK = Task("tsk-1", "Cart", "build", 0.0, 0.0, repository="/shop", files=("cart.py",))
AUTO = Pipeline("build", "builder", per_itinerary=True, merge="auto")
GOOD = outcomes.Conduct(reported_done=True, denied=[], protected=[])


def after(task, *events):
    for event in events:
        assert may_move(task, event) is None
        task = moved(task, event, reason=Reason.VERIFY, detail=None, max_attempts=2, at=1.0)
    return task


def test_tower_stops_at_max_attempts_and_the_operator_renews_them():
    failing = (TaskEvent.START, TaskEvent.REATTEMPT)
    once = after(TASK, *failing)
    assert (once.state, once.reason) == ("waiting", None)
    twice = after(once, *failing)
    assert (twice.state, twice.reason) == ("blocked", "verify")
    again = after(twice, TaskEvent.SEND_BACK, *failing)
    assert (again.state, again.attempts) == ("waiting", 3)


def test_a_merged_task_takes_no_event():
    merged = replace(TASK, state=TaskState.DONE, commit="abc")
    assert all("is merged" in may_move(merged, event).message for event in TaskEvent)


def test_every_open_task_can_be_dropped_and_only_an_ended_one_has_an_end():
    assert all((state, TaskEvent.DROP) in TRANSITIONS for state in OPEN)
    for (state, event), to in TRANSITIONS.items():
        assert (after(replace(TASK, state=state, ended_at=0.5), event).ended_at is None) == (to in OPEN)


def test_the_order_agrees_with_sorting_through_any_changes():
    chance, order, offered = random.Random(14), StartOrder(), {}
    for _ in range(2000):
        age = chance.randrange(40)
        key, pipeline = f"tsk-{age}", "ab"[age % 2]
        if chance.random() < 0.4:
            order.withdraw(key)
            offered.pop(key, None)
        else:
            facts = {"priority": chance.randrange(-2, 3), "attempts_used": chance.random() < 0.1}
            offered[key] = Task(key, "", pipeline, age, 0.0, **facts)
            order.offer(offered[key])
        firsts = {}
        for task in sorted(
            offered.values(), key=lambda it: (not it.attempts_used, -it.priority, it.added_at)
        ):
            firsts.setdefault(task.pipeline, task.id)
        assert [place.task for place in order.firsts()] == list(firsts.values())


@pytest.mark.parametrize(
    ("state", "faults", "reason", "detail"),
    [
        ("aborted", {"run-1 reported": "no"}, "cancelled", "its attempt was cancelled"),
        ("failed", {"run-1": "exit code 1", "run-2 reported": "It is wrong"}, "agent", "It is wrong"),
        ("failed", {UNFINISHED: "markers"}, "conflict", "markers"),
        ("failed", {"run-1": "timed out", UNFINISHED: "markers"}, "run_failed", "timed out"),
    ],
)
def test_a_failed_attempt_blocks_its_task_with_the_cause(state, faults, reason, detail):
    attempt = Itinerary("itn-1", "builder", Rails(), 0.0, state=ItineraryState(state), faults=faults)
    move = outcomes.after_failure(attempt)
    assert (move.event, move.reason, move.detail) == ("block", reason, detail)


@pytest.mark.parametrize(
    ("result", "event"), [("failed", "reattempt"), ("timed_out", "reattempt"), ("not_started", "block")]
)
def test_only_a_check_that_ran_earns_another_attempt(result, event):
    move = outcomes.after_check(Check("chk-1", "tsk-1", CheckResult(result), "make", "last words", 0.0, 1.0))
    assert (move.event, move.reason) == (event, "verify")
    assert "`make`" in move.detail
    assert "last words" in move.detail


@pytest.mark.parametrize(
    ("label", "conduct", "event", "reason"),
    [
        (Label.INTERNAL, GOOD, "queue", None),
        (Label.PRIVATE, GOOD, "hold", "private"),
        (Label.PUBLIC, replace(GOOD, reported_done=False), "hold", "no_outcome"),
        (Label.PUBLIC, replace(GOOD, denied=["curl"]), "hold", "denied"),
        (Label.PUBLIC, replace(GOOD, protected=["factory.toml"]), "hold", "protected"),
    ],
)
def test_auto_merges_only_when_every_condition_holds(label, conduct, event, reason):
    move = outcomes.after_passing(replace(TASK, taint=Taint(label)), AUTO, conduct)
    assert (move.event, move.reason) == (event, reason)


def test_the_factory_its_prompts_ci_and_the_pipelines_globs_are_protected():
    protected = ("app/factory.toml", "app/Builder.md", ".github/workflows/ci.yml", "db/1.sql", "app/db/2.sql")
    task = replace(TASK, files=(*protected, "factory.toml", "app/cart.py", ".github/FUNDING.yml"))
    factory_files = ["/shop/app/factory.toml", "/shop/app/builder.md"]
    found = outcomes.protected_files(task, replace(AUTO, protected=("db/*.sql",)), "/shop/app", factory_files)
    assert found == list(protected)


def test_the_operators_words_outlast_towers_findings():
    text = with_feedback(TaskText("tsk-1"), TaskEvent.REATTEMPT, "first failure")
    text = with_feedback(text, TaskEvent.SEND_BACK, "Use tabs")
    assert finding(text) == "first failure"
    text = with_feedback(text, TaskEvent.REATTEMPT, "second failure")
    assert finding(text) == "second failure"
    text = with_feedback(text, TaskEvent.HOLD, "")
    assert (finding(text), text.feedback.splitlines()[-1]) == ("", "Use tabs")


def test_the_causes_of_an_attempt_add_up_until_it_starts():
    waiting = replace(TASK, detail="it conflicts in cart.py")
    text = with_cause(TaskText("tsk-1"), TaskEvent.REATTEMPT, waiting, "Resolve it")
    text = with_cause(text, TaskEvent.SEND_BACK, TASK, "Keep\nboth")
    assert text.cause == "it conflicts in cart.py; the operator said: Keep both"
    assert with_cause(text, TaskEvent.START, after(TASK, TaskEvent.START), "").cause == ""


def test_a_flight_states_its_title_once():
    sent = "\nFix the cart\nIt rounds down."
    assert task_as_flight(title_of(sent), sent) == sent
    assert task_as_flight("Cart", "It rounds down.") == "Cart\n\nIt rounds down."
