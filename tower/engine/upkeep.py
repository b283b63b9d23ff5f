"""Prunes old history and caches, and detects when a store that failed can be written again."""

import asyncio
from contextlib import suppress
from pathlib import Path

from tower.engine.core.context import Context
from tower.engine.tasks.pruning import prune_tasks
from tower.factory.model import DAY
from tower.store.opening import StoreError

KEPT_FOR = 90 * DAY
_PROBE_EVERY = 2.0


class Upkeep:
    def __init__(self, context: Context) -> None:
        self._context = context
        context.signals.trouble.connect(lambda: context.spawn(self._probe()))

    def begin(self) -> None:
        self._context.spawn(self._prune())
        self._context.clock.at(self._context.clock.now() + DAY, self.begin)

    async def _prune(self) -> None:
        context, before = self._context, self._context.clock.now() - KEPT_FOR
        with suppress(StoreError):
            await prune_tasks(context, before)  # First, since a task keeps its itineraries.
            while (runs := context.store.prune(before)) is not None:
                for run in runs:
                    await context.node.launches.discard(run)
                await asyncio.to_thread(self._delete_transcripts, runs)
        await context.node.launches.prune_caches()

    def _delete_transcripts(self, runs: list[str]) -> None:
        for run in runs:
            with suppress(OSError):
                Path(self._context.home.transcript(run)).unlink()

    async def _probe(self) -> None:
        context = self._context
        while context.trouble is not None:
            await asyncio.sleep(_PROBE_EVERY)
            with suppress(StoreError):
                context.store.set("probe", context.clock.now())
                context.report_trouble(None)
                context.signals.wake()
