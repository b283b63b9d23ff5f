"""Holds a pipeline whose `verify` fails on its target branch, so that the backlog is not spent on that fault.

A few failures prove nothing, and a task may be meant to fix the target. So the target itself is checked
only after several checks in a row have failed.
"""

import asyncio
from collections import Counter
from contextlib import suppress

from tower.engine.core.context import Context
from tower.engine.tasks.merging.target import GIT_LIMITS, LOOK_EVERY, ref_of
from tower.engine.tasks.scheduler import MOST_FRUITLESS, Scheduler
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
        name = pipeline.name
        if result is CheckResult.PASSED:
            self._release(name)
        elif result is not CheckResult.NOT_STARTED and task.repository and task.into:
            self._failures[name] += 1
            is_known = name in self._checking or name in self._scheduler.failing_targets
            if self._failures[name] >= MOST_FRUITLESS and not is_known:
                self._checking.add(name)
                try:
                    with suppress(WorkspaceError):  # the next attempt meets the same fault, and reports it
                        await self._check_target(pipeline, task.repository, task.into)
                finally:
                    self._checking.discard(name)

    async def _check_target(self, pipeline: Pipeline, repository: str, into: str) -> None:
        refs = [ref_of(into)]
        stamp = await self._repositories.ref_stamp(repository, refs)
        for tip in (await self._repositories.tips(repository, refs, GIT_LIMITS)).values():
            found = await self._verifier.verify(pipeline, repository, tip, Taint())
            self._release(pipeline.name)
            if found.result is not CheckResult.PASSED:
                self._scheduler.hold_for_target(
                    pipeline.name,
                    f"`{found.command}` fails on {into} itself; commit a fix to {into}, or correct `verify`",
                )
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
