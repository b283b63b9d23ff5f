"""What the operator may do to a task, beyond what its state allows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tower.rules.refusal import Refusal
from tower.rules.tasks.records import Check, CheckResult, Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent, may_move


def may_approve(task: Task, seen: str | None) -> Refusal | None:
    """`seen` is the commit that the approval is for, if it names one."""
    if refusal := may_move(task, TaskEvent.APPROVE):
        return refusal
    if seen in (None, task.tip):
        return None
    return Refusal(
        "not_now",
        f"the branch of {task.id} has changed, so nothing was approved; read its diff, then approve",
    )


def may_tell(task: Task, words: str) -> Refusal | None:
    if not words.strip():
        return Refusal("bad_request", "say what the next attempt should do, or use `tower tasks retry`")
    if task.reverts:
        return Refusal("not_now", f"{task.id} is a revert, which no agent works on; drop it and add a task")
    return may_move(task, TaskEvent.SEND_BACK)


def may_retry(task: Task) -> Refusal | None:
    if task.reason is Reason.DEPENDENCY:
        return Refusal(
            "not_now",
            f"{task.id} comes after a dropped task; change its `after` with `tower tasks edit`",
        )
    if task.state in (TaskState.BLOCKED, TaskState.MERGING):
        return None
    return Refusal(
        "not_now",
        f"only a blocked or merging task can be retried, and the state of {task.id} is {task.state}",
    )


def retry_event(task: Task, checks: Sequence[Check]) -> TaskEvent:
    """A blocked task needs no attempt if no agent made its change, or if that was not at fault.

    If the last of its `checks` could not start, it is only checked again. If it could not be merged, it goes to
    review, since it may never have been approved as its branch now is.
    """
    if task.reason is Reason.VERIFY and checks and _never_began(checks[-1]):
        return TaskEvent.RECHECK
    if task.reverts:
        return TaskEvent.REQUEUE
    return TaskEvent.HOLD if task.reason is Reason.MERGE and task.tip else TaskEvent.SEND_BACK


def _never_began(check: Check) -> bool:
    """In the queue, a check that only one task keeps from starting is that task's fault."""
    return check.result is CheckResult.NOT_STARTED and not check.in_queue


def with_offshoots(tasks: Sequence[Task], sent: Iterable[Task]) -> list[Task]:
    """Return some tasks, and those of `sent` that they spawned or deferred, directly or through others."""
    family = {task.id: task for task in tasks}
    attempts = {key for task in tasks for key in task.itineraries}
    for task in sorted(sent, key=lambda each: each.added_at):
        if task.added_in in attempts:
            family.setdefault(task.id, task)
            attempts.update(task.itineraries)
    return list(family.values())


def revert_of(task: Task, draft: Task, earlier: Iterable[Task]) -> Task | Refusal:
    """Make a draft into the task that undoes a merged one. `earlier` are the reverts that it already has."""
    if task.commit is None:
        return Refusal("not_now", f"{task.id} is not merged, so there is nothing to revert")
    if task.has_unseen_commits:
        unseen = f"{task.id} was merged by hand with commits that Tower never measured"
        return Refusal("not_now", f"{unseen}; undo it with `git revert`. Its last commit is {task.commit}")
    if other := next((each for each in earlier if each.state is not TaskState.DROPPED), None):
        return Refusal(
            "not_now", f"{task.id} already has the revert {other.id}, whose state is {other.state}"
        )
    return replace(
        draft,
        title=f'Revert "{task.title}"',
        state=TaskState.MERGING,
        reverts=task.id,
        report=f"This reverts commit {task.commit}.",
        taint=task.taint,
        repository=task.repository,
        into=task.into,
        remote=task.remote,
        base=task.tip,
        tip=task.base,
        files=task.files,
        added=task.removed,
        removed=task.added,
    )
