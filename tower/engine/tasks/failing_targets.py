"""Holds a pipeline whose `verify` fails on its target branch, so that the backlog is not spent on that fault.

A few failures prove nothing, and a task may be meant to fix the target. So the target itself is checked
only after several checks in a row have failed.
"""

import asyncio
from collections import Counter
from contextlib import suppress

from tower.engine.core.context import Context
from tower.engine.tasks.merging.target import GIT_LIMITS, LOOK_EVERY, ref_of
from tower.engine.tasks.scheduler import MOST_FRUITLESS, Scheduler, TargetFault
from tower.engine.tasks.verifier import Verifier
from tower.factory.model import Pipeline
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.taint import Taint
from tower.rules.tasks.records import CheckResult, Task


class FailingTargets:
    def __init__(self, context: Context, scheduler: Scheduler, verifier: Verifier) -> None:
        self._context = context
        self._repositories = context.node.repositories
        self._scheduler = scheduler
        self._verifier = verifier
        self._failures: Counter[str] = Counter()
        """By pipeline: how many checks in a row have not passed."""
        self._checking: set[str] = set()
        self._watching: dict[str, asyncio.Task[None]] = {}

    async def note_check(self, task: Task, pipeline: Pipeline, result: CheckResult) -> None:
        if result is CheckResult.NOT_STARTED or not (task.repository and task.into):
            return
        name = pipeline.name
        held = self._scheduler.failing_targets.get(name)
        self._failures[name] = 0 if result is CheckResult.PASSED else self._failures[name] + 1
        # A pass may mean that an outage is over, or only that this task mends the target.
        is_in_doubt = result is CheckResult.PASSED if held else self._failures[name] >= MOST_FRUITLESS
        if is_in_doubt and name not in self._checking:
            self._checking.add(name)
            try:
                with suppress(WorkspaceError):  # the next attempt meets the same fault, and reports it
                    await self._check_target(pipeline, task.repository, task.into, (held or task).priority)
            finally:
                self._checking.discard(name)

    async def _check_target(self, pipeline: Pipeline, repository: str, into: str, priority: int) -> None:
        refs = [ref_of(into)]
        stamp = await self._repositories.ref_stamp(repository, refs)
        for tip in (await self._repositories.tips(repository, refs, GIT_LIMITS)).values():
            found = await self._verifier.verify(pipeline, repository, tip, Taint())
            self._release(pipeline.name)
            if found.result is not CheckResult.PASSED:
                fix = f"commit a fix, add a task for it with a priority above {priority}, or correct `verify`"
                fault = TargetFault(f"`{found.command}` fails on {into} itself; {fix}", priority)
                self._scheduler.hold_for_target(pipeline.name, fault)
                watching = self._release_once_moved(pipeline.name, repository, refs, stamp)
                self._watching[pipeline.name] = self._context.spawn(watching)

    async def _release_once_moved(self, pipeline: str, repository: str, refs: list[str], stamp: str) -> None:
        with suppress(WorkspaceError):
            while await self._repositories.ref_stamp(repository, refs) == stamp:  # noqa: ASYNC110
                await asyncio.sleep(LOOK_EVERY)
        self._release(pipeline)

    def _release(self, pipeline: str) -> None:
        del self._failures[pipeline]
        if watching := self._watching.pop(pipeline, None):
            watching.cancel()
            self._scheduler.hold_for_target(pipeline, None)
