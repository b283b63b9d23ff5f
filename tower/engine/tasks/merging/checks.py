"""Runs the checks of one batch, and keeps their results until it is known which tasks they concern."""

import asyncio
from collections.abc import Iterable, Sequence

from tower.engine.core.context import Context
from tower.engine.tasks.merging.target import MergeTarget
from tower.engine.tasks.verifier import Verification, Verifier
from tower.factory.model import Pipeline
from tower.rules.taint import Taint
from tower.rules.tasks.merging import Built
from tower.rules.tasks.records import CheckResult, Task

_RECENT = 60.0
"""Seconds for which an attempt's check may stand in for the queue's. A check rests on more than the tree."""


class BatchChecks:
    def __init__(self, context: Context, verifier: Verifier, target: MergeTarget) -> None:
        self._context = context
        self._store = context.store
        self._verifier = verifier
        self._target = target
        self._results: dict[tuple[str, str], list[Verification]] = {}
        """By pipeline and commit, oldest first."""
        self._taints: dict[str, Taint] = {}
        self._passed_already: set[str] = set()

    def begin(self, batches: Sequence[Sequence[Built]], tip: str, *, unchanged_since: float) -> None:
        """Forget the last batches, except for what the target's own checks said.

        Args:
            unchanged_since: when the pipelines last changed, so that a later check ran today's commands.
        """
        self._results = {key: results[-1:] for key, results in self._results.items() if key[1] == tip}
        self._taints, self._passed_already = {}, set()
        for batch in batches:
            taint = Taint()
            for built in (squashed := [each for each in batch if each.commit]):
                task = self._store.tasks[built.candidate.task]
                # What is in the queue has been approved if it was marked, so it marks no other task.
                self._taints[str(built.commit)] = taint = taint.join(task.taint.unmarked())
                # Squashed onto its own base, a task has the very tree that its attempt was checked with.
                # Not in a longer batch, whose search would take that pass as proof that the machine works now.
                if len(squashed) == 1 and task.base == tip and self._has_just_passed(task, unchanged_since):
                    self._passed_already.add(str(built.commit))

    async def run(self, pipeline: Pipeline, commits: Sequence[str]) -> list[bool]:
        """Check commits side by side, and return whether each passed."""
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(self._run(pipeline, commit)) for commit in commits]
        return [each.result() for each in running]

    def last(self, pipeline: str, commit: str) -> Verification:
        return self._results[pipeline, commit][-1]

    def record(self, last: Built, tasks: Iterable[str]) -> None:
        """Store the checks of a commit under the tasks whose fate it decided, in the caller's transaction."""
        for task in tasks:
            for each in self._results.get((last.candidate.pipeline, str(last.commit)), ()):
                each.store_for(self._store, task, last.commit, in_queue=True)

    async def _run(self, pipeline: Pipeline, commit: str) -> bool:
        if commit in self._passed_already:
            return True
        taint = self._taints.get(commit, Taint())
        verification = await self._verifier.verify(pipeline, self._target.repository, commit, taint)
        self._results.setdefault((pipeline.name, commit), []).append(verification)
        return verification.result is CheckResult.PASSED

    def _has_just_passed(self, task: Task, unchanged_since: float) -> bool:
        pipeline = self._context.factory.pipelines.get(task.pipeline)
        if pipeline is None or pipeline.merge != "auto":
            return False
        where = 'task = ? AND "commit" = ? AND result = ? AND started_at >= ? AND ended_at >= ?'
        recent = self._context.clock.now() - _RECENT
        return bool(
            self._store.checks.select(where, task.id, task.tip, CheckResult.PASSED, unchanged_since, recent)
        )
