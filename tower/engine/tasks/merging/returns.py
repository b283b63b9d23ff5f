"""Sends a task that cannot merge back for another attempt, with what its agent needs to know."""

from collections.abc import Iterable, Sequence

from tower.engine.core.context import Context
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verification
from tower.rules.refusal import listing
from tower.rules.tasks.records import CheckResult, Reason, Task
from tower.rules.tasks.states import TaskEvent

FAILURES = {
    CheckResult.FAILED: "fails",
    CheckResult.TIMED_OUT: "times out",
    CheckResult.NOT_STARTED: "cannot start",
}


class Returns:
    def __init__(self, context: Context, transitions: Transitions) -> None:
        self._store = context.store
        self._transitions = transitions

    def for_conflict(self, task: Task, files: Sequence[str], merged_since: Iterable[str]) -> None:
        """`merged_since` has the ids of the tasks that reached the target after this one's base."""
        merged = filter(None, map(self._store.tasks.get, merged_since))
        others = [
            each for each in merged if each.id != task.reverts and not set(files).isdisjoint(each.files)
        ]
        # A title is the words of whoever added the task, and may have a higher label than this one's agent.
        names = [each.id if each.taint.exceeds(task.taint) else _name(each) for each in others]
        changed_by = f", changed by {listing(names, most=5)}" if names else ""
        conflict = f"conflicts with {task.into} in {listing(files)}{changed_by}"
        feedback = (
            f"Your change {conflict}. {task.into} has been merged into your worktree. "
            "Resolve the conflict so that both changes work, and leave no conflict markers."
        )
        self._send(task, Reason.CONFLICT, f"it {conflict}", feedback)

    def for_check(self, task: Task, check: Verification) -> None:
        failure = f"`{check.command}` {FAILURES[check.result]}"
        feedback = (
            f"With your change on top of the latest {task.into}, {failure}, though it passes without it. "
            f"{task.into} has been merged into your worktree. The end of the output:\n{check.output}"
        )
        with self._store.transaction():
            self._transitions.update(task.id, taint=task.taint.join(check.taint))
            self._send(task, Reason.VERIFY, f"{failure} when it is merged into {task.into}", feedback)

    def for_fault(self, task: Task, fault: str) -> None:
        detail = f"it could not be squashed: {fault}"
        self._transitions.move(task.id, TaskEvent.BLOCK, reason=Reason.MERGE, detail=detail)

    def _send(self, task: Task, reason: Reason, detail: str, feedback: str) -> None:
        if task.branch is None:  # a revert, which no agent wrote
            self._transitions.move(task.id, TaskEvent.BLOCK, reason=reason, detail=detail)
        else:
            self._transitions.move(
                task.id, TaskEvent.REATTEMPT, reason=reason, detail=detail, feedback=feedback
            )


def _name(task: Task) -> str:
    return f'{task.key or task.id} ("{task.title}")'
