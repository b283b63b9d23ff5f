import pytest

from tower.rules.tasks.records import Reason, Task, TaskState
from tower.rules.tasks.summary import Cause, news_of_task, summarise


def task(key, state, at=10, **fields):
    return Task(key, key, "build", 0, at, state=TaskState(state), **fields)


def ids(tasks):
    return [each.id for each in tasks]


def test_what_needs_the_operator_is_listed_however_old_and_the_rest_only_for_the_period():
    tasks = [
        task("merged", "done", commit="c", spent_usd=1.0),
        task("merged long ago", "done", 1, commit="b", spent_usd=50.0),
        task("passed", "done"),
        task("failing", "blocked", reason=Reason.VERIFY, spent_usd=2.0),
        task("failing for long", "blocked", 1, reason=Reason.VERIFY, spent_usd=50.0),
        task("given up", "dropped", 11),
        task("ready", "review", 1),
        task("slow", "working", 1, spent_usd=0.5),
        task("next", "waiting", 2),
    ]
    overview = summarise(tasks, since=5, holds=[Cause("prompt", "", tasks[-2:-1])])
    assert [(cause.name, ids(cause.tasks)) for cause in overview.needs_you] == [
        ("prompt", ["slow"]),
        ("review", ["ready"]),
        ("verify", ["failing for long", "failing"]),
    ]
    assert [ids(each) for each in (overview.merged, overview.done, overview.failed, overview.open)] == [
        ["merged"],
        ["passed"],
        ["failing", "given up"],
        ["slow", "next"],
    ]
    assert (overview.spent_usd, overview.usd_per_merged) == (3.5, 3.5)


def test_an_unknown_cost_is_not_zero():
    overview = summarise([task("merged", "done", commit="c")], since=0)
    assert (overview.spent_usd, overview.usd_per_merged) == (None, None)


IN_REVIEW_ONLY = {"no_outcome", "denied", "protected", "private", "inherited", "changed"}


@pytest.mark.parametrize("reason", [reason for reason in Reason if reason not in IN_REVIEW_ONLY])
def test_every_blocked_task_has_a_cause_and_all_but_a_dependent_one_are_news(reason):
    blocked = task("a", "blocked", reason=reason)
    assert [cause.name for cause in summarise([blocked], since=99).needs_you] == [reason]
    assert (news_of_task(blocked) is None) == (reason == "dependency")
