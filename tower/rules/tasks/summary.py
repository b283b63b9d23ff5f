"""Sums up a period of work: what needs the operator, what ended and how, and what it cost."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tower.rules.tasks.records import MergeQueue, Reason, Task, TaskState
from tower.rules.tasks.states import MOVING

_ADVICE = {
    Reason.AGENT: "An agent could not finish, or rejected the change; answer it with `tower tell`",
    Reason.VERIFY: "The checks fail or cannot start; see `tower tasks show`, then `tower tell` or `tower tasks retry`",
    Reason.CONFLICT: "A conflict is unresolved; use `tower tell` or `tower tasks retry`",
    Reason.NO_CHANGE: "Nothing was changed; use `tower tell` or `tower tasks drop`",
    Reason.RUN_FAILED: "A run failed; see `tower tasks show`, then `tower tasks retry`",
    Reason.CANCELLED: "The work was cancelled; use `tower tasks retry` or `tower tasks drop`",
    Reason.TAKEOVER: "You took the work over; go on with `tower takeover`, `tower tell` or `tower tasks retry`",
    Reason.DEPENDENCY: "An earlier task was dropped; change `after` with `tower tasks edit`",
    Reason.REVIEWER: "A pull request has changes requested, and no attempt left; use `tower tasks retry`",
    Reason.MERGE: "The change could not be merged; fix the cause, then `tower tasks retry`",
    Reason.UNTRUSTED: "A `trusted_only` agent would get untrusted text; read the task, then `tower tasks retry`",
}
_REVIEW = "Ready for review; see `tower tasks diff`, then `tower tasks approve` or `tower tell`"
_STALLED = "A pull request cannot be opened or followed; fix the cause, then `tower tasks retry`"
PAUSED = "You paused the work; go on with `tower resume`"
TAKEN_OVER = "Taken over in a terminal; leave the CLI there to say where the work goes"


@dataclass(frozen=True)
class Cause:
    """One reason for which the operator is needed, and the tasks that it holds up."""

    name: str
    text: str
    tasks: Sequence[Task]


@dataclass(frozen=True)
class Overview:
    needs_you: list[Cause]
    merged: list[Task]
    done: list[Task]
    failed: list[Task]
    open: list[Task]
    spent_usd: float | None
    usd_per_merged: float | None


def summarise(
    tasks: Iterable[Task], since: float, holds: Sequence[Cause] = (), paused: Iterable[MergeQueue] = ()
) -> Overview:
    """Sum up the work since a time. What needs the operator is listed however old it is.

    `holds` are the causes that no stored record shows, such as a prompt. The cost is
    all that the period's tasks have spent, so the cost of a merged task includes its share of those that failed.
    """
    tasks = sorted(tasks, key=lambda task: task.changed_at)
    recent = [task for task in tasks if task.changed_at >= since or task.state is TaskState.WORKING]
    passed = _in(recent, TaskState.DONE)
    merged = [task for task in passed if task.commit]
    costs = [task.spent_usd for task in recent if task.spent_usd is not None]
    spent = round(sum(costs), 9) if costs else None
    return Overview(
        needs_you=[*holds, *(_pause(queue, tasks) for queue in paused), *_causes(tasks)],
        merged=merged,
        done=[task for task in passed if not task.commit],
        failed=_in(recent, TaskState.BLOCKED, TaskState.DROPPED),
        open=_in(tasks, *MOVING),
        spent_usd=spent,
        usd_per_merged=round(spent / len(merged), 9) if merged and spent is not None else None,
    )


def news_of_task(task: Task) -> str | None:
    """Say why a task that has just changed state needs the operator, if it does.

    The news may leave the machine, so it has none of a private task's `detail`, which may quote its agents.
    """
    why = task.reason if task.is_private else task.detail or task.reason
    if task.state is TaskState.REVIEW:
        return f"is ready for review{f': {why}' if why else ''}"
    # The operator has just dropped what it waited for, and there may be thousands of these.
    if task.state is TaskState.BLOCKED and task.reason is not Reason.DEPENDENCY:
        return f"is blocked: {why}"
    return None


def news_of_backlog(still_open: Mapping[str, int]) -> str:
    """Say that no task can move. `still_open` counts the open tasks by state."""
    names = {TaskState.REVIEW: "in review", TaskState.WORKING: "waiting for you"}
    left = ", ".join(
        f"{still_open[state]:,} {names.get(state, state)}" for state in TaskState if state in still_open
    )
    return f"the backlog is finished{f', with {left}' if left else ''}; see `tower summary`"


def news_of_pause(queue: MergeQueue) -> str:
    return f"Merging into {queue.into} is paused: {queue.paused}"


def _pause(queue: MergeQueue, tasks: Sequence[Task]) -> Cause:
    merging, target = _in(tasks, TaskState.MERGING), (queue.repository, queue.into)
    return Cause(
        "queue", news_of_pause(queue), [task for task in merging if (task.repository, task.into) == target]
    )


def _causes(tasks: Sequence[Task]) -> list[Cause]:
    blocked = _in(tasks, TaskState.BLOCKED)
    causes = [
        Cause("review", _REVIEW, _in(tasks, TaskState.REVIEW)),
        Cause(
            "pull_request",
            _STALLED,
            [task for task in tasks if task.pull and task.pull.fault and not task.ended_at],
        ),
        Cause("paused", PAUSED, [task for task in tasks if task.paused]),
    ]
    for reason, advice in _ADVICE.items():
        causes.append(Cause(reason.value, advice, [task for task in blocked if task.reason is reason]))
    return [cause for cause in causes if cause.tasks]


def _in(tasks: Iterable[Task], *states: TaskState) -> list[Task]:
    return [task for task in tasks if task.state in states]
