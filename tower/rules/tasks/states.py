"""The state machine of a task.

    WAITING ──start──► WORKING ──hold──► REVIEW ──approve──► MERGING ──merge──► DONE
                          │                     ◄───void────    ▲                ▲
                          ├──────────────queue──────────────────┘                │
                          └──────────────finish──────────────────────────────────┘

That is the path of a task that passes. Which of `finish`, `hold` and `queue` follows a good attempt depends
on its pipeline's `merge`. Four kinds of event leave that path:

- Tower finds a fault that an agent can fix: a failed check or a conflict. `reattempt` makes the task wait
  for another attempt, or blocks it once `max_attempts` are used up.
- Tower finds a fault that needs the operator, and takes `block`.
- The operator takes `send_back`, which renews the count of attempts, or `drop`.
- The task's change turns up on the target. That makes it done, whatever it was doing.

A task that is done or dropped has ended. Unless it was merged, the operator can still open it again.
A source drops a task that has not begun when its item goes, and takes `restore` if that comes back.
"""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum, auto

from tower.rules.refusal import Refusal
from tower.rules.tasks.records import Reason, Task, TaskState

WAITING, WORKING, REVIEW, MERGING, DONE, BLOCKED, DROPPED = TaskState
OPEN = (WAITING, WORKING, REVIEW, MERGING, BLOCKED)
MOVING = (WAITING, WORKING, MERGING)
"""The states that a task leaves without the operator."""


class TaskEvent(StrEnum):
    START = auto()
    """An attempt was opened."""
    REOPEN = auto()
    """The operator retried a run of its last attempt."""
    RECHECK = auto()
    """The operator retried a task whose check could not start. Its last attempt is judged again."""
    FINISH = auto()
    """It passed, in a pipeline that does not merge; or it left all its work to other tasks."""
    HOLD = auto()
    """It passed, and needs the operator's approval."""
    QUEUE = auto()
    """It passed, and may merge by itself."""
    APPROVE = auto()
    VOID = auto()
    """Its branch changed after it passed or was approved."""
    REQUEUE = auto()
    """The operator retried a revert."""
    MERGE = auto()
    MERGE_BY_HAND = auto()
    REATTEMPT = auto()
    SEND_BACK = auto()
    BLOCK = auto()
    UNBLOCK = auto()
    """The dependency that blocked it no longer does."""
    DROP = auto()
    RESTORE = auto()
    """Its source, which dropped it, lists it again."""


# Each event: the states that it applies in, and the state that it leads to.
_EVENTS: Mapping[TaskEvent, tuple[tuple[TaskState, ...], TaskState]] = {
    TaskEvent.START: ((WAITING,), WORKING),
    TaskEvent.REOPEN: ((WAITING, REVIEW, BLOCKED, DONE, DROPPED), WORKING),
    TaskEvent.RECHECK: ((BLOCKED,), WORKING),
    TaskEvent.FINISH: ((WORKING,), DONE),
    TaskEvent.HOLD: ((WORKING, BLOCKED), REVIEW),
    TaskEvent.QUEUE: ((WORKING,), MERGING),
    TaskEvent.APPROVE: ((REVIEW,), MERGING),
    TaskEvent.VOID: ((REVIEW, MERGING), REVIEW),
    TaskEvent.REQUEUE: ((BLOCKED,), MERGING),
    TaskEvent.MERGE: ((*OPEN, DROPPED), DONE),
    TaskEvent.MERGE_BY_HAND: (OPEN, DONE),
    TaskEvent.REATTEMPT: ((WORKING, MERGING), WAITING),
    TaskEvent.SEND_BACK: ((WAITING, REVIEW, MERGING, BLOCKED, DONE), WAITING),
    TaskEvent.BLOCK: (OPEN, BLOCKED),
    TaskEvent.UNBLOCK: ((BLOCKED,), WAITING),
    TaskEvent.DROP: (OPEN, DROPPED),
    TaskEvent.RESTORE: ((DROPPED,), WAITING),
}
TRANSITIONS: Mapping[tuple[TaskState, TaskEvent], TaskState] = {
    (state, event): to for event, (states, to) in _EVENTS.items() for state in states
}

_IS = {WORKING: "being worked", REVIEW: "in review"}
_CANNOT_BE = {
    TaskEvent.APPROVE: "approved",
    TaskEvent.SEND_BACK: "sent back",
    TaskEvent.REOPEN: "retried",
    TaskEvent.REQUEUE: "retried",
    TaskEvent.DROP: "dropped",
}


def is_under_way(task: Task) -> bool:
    """Whether it is being worked, or waits for an attempt that Tower has decided on."""
    return task.state is WORKING or (task.state is WAITING and task.attempts_used > 0)


def may_move(task: Task, event: TaskEvent) -> Refusal | None:
    """Check an event against the table. The refusal is worded for the operator."""
    cannot = f"so it cannot be {_CANNOT_BE[event]}" if event in _CANNOT_BE else f"so `{event}` does not apply"
    if task.state is DONE and task.commit is not None:
        return Refusal("not_now", f"{task.id} is merged, {cannot}; add another task, or revert it")
    if (task.state, event) not in TRANSITIONS:
        return Refusal("not_now", f"{task.id} is {_IS.get(task.state, task.state)}, {cannot}")
    return None


def moved(
    task: Task, event: TaskEvent, *, reason: Reason | None, detail: str | None, max_attempts: int, at: float
) -> Task:
    """Return the task after an event that `may_move` allows."""
    state = TRANSITIONS[task.state, event]
    if event is TaskEvent.REATTEMPT and task.attempts_used >= max_attempts:
        state = BLOCKED
    if event is TaskEvent.START:
        task = replace(task, attempts=task.attempts + 1, attempts_used=task.attempts_used + 1, admitted=False)
    if event in (TaskEvent.MERGE, TaskEvent.MERGE_BY_HAND):
        # Not at the approval, since a conflict may yet give the same text to another attempt.
        task = replace(task, taint=task.taint.unmarked())
    if event is TaskEvent.SEND_BACK:
        task = replace(task, attempts_used=0, admitted=task.admitted or task.reason is Reason.UNTRUSTED)
    return replace(
        task,
        state=state,
        reason=reason if state in (BLOCKED, REVIEW) else None,
        detail=detail,
        paused=task.paused and (state in MOVING or reason is Reason.DEPENDENCY),
        changed_at=at,
        ended_at=None if state in OPEN else at,
    )
