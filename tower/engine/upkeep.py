"""Prunes old history and caches, and detects when a store that failed can be written again."""

import asyncio
from contextlib import suppress
from pathlib import Path

from tower.engine.core.context import Context
from tower.engine.tasks.backlog.pruning import prune_tasks
from tower.factory.model import DAY
from tower.node.cluster import NodeState
from tower.node.interface import Node
from tower.store.opening import StoreError

KEPT_FOR = 90 * DAY
_PROBE_EVERY = 2.0


class Upkeep:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._pruned: list[str] = []
        """The runs that were last pruned. Their records have gone, so every node is told of them all."""
        self._tended: set[str | None] | None = None
        context.signals.nodes_changed.connect(self._tend_nodes)
        context.signals.trouble.connect(lambda: context.spawn(self._probe()))

    def begin(self) -> None:
        self._context.spawn(self._prune())
        self._context.clock.at(self._context.clock.now() + DAY, self.begin)

    async def _prune(self) -> None:
        context, before = self._context, self._context.clock.now() - KEPT_FOR
        pruned: list[str] = []
        with suppress(StoreError):
            await prune_tasks(context, before)  # First, since a task keeps its itineraries.
            while (runs := context.store.prune(before)) is not None:
                for run in runs:
                    await context.node.launches.discard(run)
                await asyncio.to_thread(self._delete_transcripts, runs)
                pruned += runs if context.nodes.cluster else []
        await context.node.launches.prune_caches()
        self._pruned, self._tended = pruned, {None}
        self._tend_nodes()

    def _tend_nodes(self) -> None:
        """Each node is pruned once a day, when it answers."""
        if self._tended is not None:
            for name, node in self._context.nodes.all(NodeState.UP).items():
                if name not in self._tended:
                    self._tended.add(name)
                    self._context.spawn(self._prune_node(node))

    async def _prune_node(self, node: Node) -> None:
        for run in self._pruned:
            await node.launches.discard(run)
        await node.launches.prune_caches()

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
