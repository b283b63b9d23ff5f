"""Counts it as friction when a checkout gains unmerged paths while a run works in it."""

import asyncio
from contextlib import suppress

from tower.engine.core.context import Context
from tower.node.jobs import Limits
from tower.node.workspaces.interface import IndexState, WorkspaceError
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.files.paths import within
from tower.rules.records import Run

_LIMITS = Limits(timeout=60)
_RETRY_AFTER = 5.0


class Conflicts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._conflicted: set[str] = set(context.store.setting("conflicted", []))
        self._runs: dict[str, dict[str, Run]] = {}
        """The live runs of each project, oldest first."""
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._cursors: dict[str, str] = {}
        context.signals.run_started.connect(self._run_started)
        context.signals.run_ended.connect(self._run_ended)

    def _run_started(self, run: Run) -> None:
        self._runs.setdefault(run.project, {})[run.id] = run
        if run.project not in self._watches or self._watches[run.project].done():
            self._watches[run.project] = self._context.spawn(self._watch(run.project))

    def _run_ended(self, run: Run) -> None:
        runs = self._runs.get(run.project, {})
        if runs.pop(run.id, None) and not runs:
            del self._runs[run.project]
            watch = self._watches.pop(run.project)
            if watch.cancel():
                self._context.spawn(self._check_finally(run))

    async def _watch(self, project: str) -> None:
        while True:
            try:
                if (state := await self._index_state(project, wait=True)) is None:
                    return
                self._record(state, next(iter(self._runs[project].values())))
            except WorkspaceError:
                await asyncio.sleep(_RETRY_AFTER)

    async def _check_finally(self, run: Run) -> None:
        with suppress(WorkspaceError):
            if state := await self._index_state(run.project, wait=False):
                self._record(state, run)
        if within(run.project, self._context.home.worktrees):
            self._cursors.pop(run.project, None)

    async def _index_state(self, project: str, *, wait: bool) -> IndexState | None:
        workspaces = self._context.nodes.at(project).workspaces
        return await workspaces.index_state(project, self._cursors.get(project), _LIMITS, wait=wait)

    def _record(self, state: IndexState, run: Run) -> None:
        context = self._context
        self._cursors[run.project] = state.cursor
        if state.has_unmerged_paths != (run.project in self._conflicted):
            self._conflicted ^= {run.project}
            context.attempt(lambda: context.store.set("conflicted", sorted(self._conflicted), durable=False))
            if state.has_unmerged_paths:
                context.friction(FrictionSignal.MERGE_CONFLICT, run)
