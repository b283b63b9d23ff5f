"""Chooses the node for one check, and another whenever the node, and not the commit, has failed."""

import asyncio
import os
from collections import Counter
from contextlib import suppress

from tower.engine.core.context import Context, log
from tower.engine.health.interruptions import Interrupted, unless, while_up
from tower.engine.health.node_health import NodeHealth
from tower.factory.cluster import may_use
from tower.factory.model import Pipeline
from tower.node.cluster import NodeLost, NodeState
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.health.node_health import DISK, MOST_MOVES

_CLEARING = Limits(timeout=300)
_TIME_TO_FREEZE = 1.0


class PlacedCheck:
    """With no `nodes` in the pipeline, the node is always home, and nothing is repeated."""

    def __init__(self, context: Context, health: NodeHealth, pipeline: Pipeline, prefer: str | None) -> None:
        self._context = context
        self._health = health
        self._tags = pipeline.nodes
        self._prefer = prefer
        self._unable: set[str] = set()
        self._found_full: Counter[str] = Counter()

    async def place(self) -> str | None:
        """Wait for a node. A check takes no slot, since the tasks that hold the slots may be waiting for it."""
        while True:
            with suppress(Interrupted):
                return await self._place(self._avoided())

    async def leaves_silent(self, node: str) -> None:
        """Wait until the cancelled check cannot be running: its node has heard that, or its lease has lapsed."""
        with suppress(TimeoutError, NodeLost):
            async with asyncio.timeout(self._context.store.setting("lease", 0.0) + _TIME_TO_FREEZE):
                await self._context.nodes.named(node).launches.probe_disk()

    async def leaves_full(self, node: str, why: str) -> bool:
        """Mark a node's disk as full. Return False once it seems that the check itself fills it."""
        self._found_full[node] += 1
        await self._context.persist(lambda: self._health.mark_unfit(node, why, DISK))
        self._context.spawn(delete_checkouts(self._context, node))
        return self._found_full[node] < MOST_MOVES

    def leaves_unable(self, node: str) -> bool:
        """Note that the check could not start on a node. Return whether there is another to try."""
        self._unable.add(node)
        return len(self._unable) < MOST_MOVES and self._has_choice()

    async def _place(self, avoid: set[str]) -> str | None:
        nodes, key = self._context.nodes, f"check-{os.urandom(6).hex()}"
        async with unless(lambda: self._avoided() != avoid, self._health.changed):
            return await nodes.place(key, self._tags, avoid=avoid, prefer=self._prefer, takes_slot=False)

    def _avoided(self) -> set[str]:
        return self._health.unusable() | (self._unable if self._has_choice() else set())

    def _has_choice(self) -> bool:
        out = self._health.unusable() | self._unable
        return any(
            each.state is NodeState.UP and each.name not in out and may_use(self._tags, each.tags)
            for each in self._context.nodes.status().nodes
        )


async def delete_checkouts(context: Context, node: str | None) -> None:
    """Delete a node's idle checkouts. Those that stay are used again, or deleted the next time."""
    try:
        async with while_up(context, node):
            await context.nodes.named(node).repositories.delete_checkouts(_CLEARING)
    except (Interrupted, NodeLost):
        pass
    except WorkspaceError as error:
        log.warning("the idle checkouts on %s stay: %s", node or "this machine", error)
