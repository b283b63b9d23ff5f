"""Holds a pipeline whose `verify` fails on its target branch, so that the backlog is not spent on that fault.

One task's failures prove nothing, and it may be meant to fix the target. So the target itself is checked
only when a second task has failed, with no pass in between.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

from tower.engine.core.context import Context
from tower.engine.flights import remote_targets
from tower.engine.tasks.merging.target import GIT_LIMITS, LOOK_EVERY
from tower.engine.tasks.scheduling.scheduler import Scheduler, TargetFault
from tower.engine.tasks.verifier import Verifier
from tower.factory.model import Pipeline
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.taint import Taint
from tower.rules.tasks.records import CheckResult, Task

_FETCH_EVERY = 60.0


class FailingTargets:
    def __init__(self, context: Context, scheduler: Scheduler, verifier: Verifier) -> None:
        self._context = context
        self._repositories = context.node.repositories
        self._scheduler = scheduler
        self._verifier = verifier
        self._failed: defaultdict[str, set[str]] = defaultdict(set)
        """By pipeline: the tasks whose checks have failed since the last that passed."""
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._watching: dict[str, asyncio.Task[None]] = {}

    async def note_check(self, task: Task, pipeline: Pipeline, result: CheckResult) -> None:
        """Returns once the target has been checked, if it must be, so that no further attempt starts before."""
        if result is CheckResult.NOT_STARTED or not (task.repository and task.into):
            return
        name, passed = pipeline.name, result is CheckResult.PASSED
        if passed:
            self._failed[name].clear()
        else:
            self._failed[name].add(task.id)
        async with self._turns[name]:
            held = self._scheduler.failing_targets.get(name)
            # A pass may mean that an outage is over, or only that this task fixes the target.
            is_in_doubt = passed if held else len(self._failed[name]) > 1
            if is_in_doubt:
                with suppress(WorkspaceError):  # the next attempt meets the same fault, and reports it
                    await self._check_target(pipeline, task, (held or task).priority)

    async def _check_target(self, pipeline: Pipeline, task: Task, priority: int) -> None:
        repository, refs = str(task.repository), [task.target_ref]
        into = f"{task.remote}/{task.into}" if task.remote else task.into
        stamp = await self._repositories.ref_stamp(repository, refs)
        for tip in (await self._repositories.tips(repository, refs, GIT_LIMITS)).values():
            found = await self._verifier.verify(pipeline, repository, tip, Taint())
            self._release(pipeline.name)
            if found.result is not CheckResult.PASSED:
                fix = f"commit a fix, add a task for it with a priority above {priority}, or correct `verify`"
                fault = TargetFault(f"`{found.command}` fails on {into} itself; {fix}", priority)
                self._scheduler.hold_for_target(pipeline.name, fault)
                watching = self._release_once_moved(pipeline.name, task, stamp)
                self._watching[pipeline.name] = self._context.spawn(watching)

    async def _release_once_moved(self, pipeline: str, task: Task, stamp: str) -> None:
        repository, refs = str(task.repository), [task.target_ref]
        with suppress(WorkspaceError):
            while await self._repositories.ref_stamp(repository, refs) == stamp:
                await self._context.timers.wait(asyncio.Event(), _FETCH_EVERY if task.remote else LOOK_EVERY)
                await remote_targets.refresh(self._context, task, GIT_LIMITS)
        self._release(pipeline)

    def _release(self, pipeline: str) -> None:
        self._failed[pipeline].clear()
        if watching := self._watching.pop(pipeline, None):
            watching.cancel()
            self._scheduler.hold_for_target(pipeline, None)
