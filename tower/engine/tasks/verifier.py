"""Runs a pipeline's `verify` commands, on a commit or in the entry agent's folder."""

from dataclasses import dataclass

from tower.engine.core.context import Context
from tower.factory.model import Pipeline
from tower.rules.taint import Taint
from tower.rules.tasks.records import CheckResult


@dataclass(frozen=True)
class Verification:
    result: CheckResult
    command: str
    """The command that failed, or else the last one."""
    output: str
    """The end of its output, with secrets blanked; or why it could not start."""
    started_at: float
    ended_at: float
    taint: Taint
    """The label of what the check could read, and so of its output."""


class Verifier:
    """Calls may run side by side. Cancelling one ends its processes. A fault is a result, and is never raised."""

    def __init__(self, context: Context) -> None:
        self._context = context

    async def verify(self, pipeline: Pipeline, repository: str, commit: str, taint: Taint) -> Verification:
        """Check a commit, in a clean checkout of its own.

        Args:
            taint: the label of the work that the commit holds.
        """
        return self._not_started(taint)

    async def verify_in_place(self, pipeline: Pipeline, taint: Taint) -> Verification:
        """Check the entry agent's folder as it is, for a pipeline that has no worktrees."""
        return self._not_started(taint)

    def _not_started(self, taint: Taint) -> Verification:
        now = self._context.clock.now()
        return Verification(CheckResult.NOT_STARTED, "", "checks cannot be run yet", now, now, taint)
