"""The engine's nodes: its own, called home, and those of its cluster. A name of `None` means home."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from tower.factory.cluster import ClusterSettings
from tower.factory.model import Factory
from tower.node.awaited import awaited_node
from tower.node.cluster import Cluster, ClusterStatus, NodeLost, NodeState
from tower.node.interface import Node
from tower.node.local import LocalNode
from tower.rules.records import Itinerary, Run
from tower.store.store import Store

_SCREEN_WAITS = 2.0


def cluster_in_force(factory: Factory, store: Store) -> ClusterSettings | None:
    """Return the `[cluster]` table. One that was removed holds for as long as work is out on its nodes."""
    if factory.cluster or not any(each.node for each in store.itineraries.live.values()):
        return factory.cluster
    stored = store.setting("cluster")
    return ClusterSettings(**{**stored, "keys": Path(stored["keys"])}) if stored else None


class Nodes:
    def __init__(self, home: LocalNode, store: Store, worktrees: str) -> None:
        self.home = home
        self.cluster: Cluster | None = None
        self.settings: ClusterSettings | None = None
        """Those of the open cluster. They outlast the factory's table."""
        self._store = store
        self._worktrees = f"{worktrees}/"
        self._opened = asyncio.Event()

    def named(self, name: str | None) -> Node:
        """Return a node. While no cluster is open, requests to any but home wait for one."""
        if name is None:
            return self.home
        if self.cluster is not None:
            return self.cluster.node(name)

        async def find() -> Node:
            return (await self._until_open()).node(name)

        return awaited_node(find)

    def of(self, work: Itinerary | Run | str) -> Node:
        """Return the node of an itinerary or a run, given its record or its id."""
        return self.named(self.name_of(work))

    def name_of(self, work: Itinerary | Run | str) -> str | None:
        if not isinstance(work, str):
            return work.node
        record = (self._store.runs if work.startswith("run-") else self._store.itineraries).get(work)
        return record.node if record else None

    def at(self, path: str) -> Node:
        """Return the node that has one of the engine's paths: a worktree's own, and home for any other."""
        return self.named(self.name_at(path))

    def name_at(self, path: str) -> str | None:
        if not path.startswith(self._worktrees):
            return None
        return self.name_of(path.removeprefix(self._worktrees).partition("/")[0])

    def all(self, *states: NodeState) -> dict[str | None, Node]:
        """Return home and the cluster's nodes by name: those in the given states, or else in any."""
        names = [each.name for each in self.status().nodes if not states or each.state in states]
        return {name: self.named(name) for name in (None, *names)}

    def answers(self, name: str | None) -> bool:
        """Whether a request to a node would not have to wait for it to be heard from."""
        return name is None or any(it.name == name and it.state is NodeState.UP for it in self.status().nodes)

    def status(self) -> ClusterStatus:
        return self.cluster.status() if self.cluster else ClusterStatus(())

    async def briefing(self, run: str, limit: int) -> bytes:
        """Return the start of a run's input, or else a line that says which node has it and does not answer."""
        if (name := self.name_of(run)) is None:
            return await self.home.launches.briefing(run, limit)
        if node := self.all(NodeState.UP, NodeState.RETURNED).get(name):
            with suppress(NodeLost, TimeoutError):
                async with asyncio.timeout(_SCREEN_WAITS):
                    return await node.launches.briefing(run, limit)
        return f"Its input is on the node {name}, which does not answer.".encode()

    async def place(
        self,
        key: str,
        tags: Sequence[str],
        *,
        avoid: Collection[str] = (),
        prefer: str | None = None,
        takes_slot: bool = True,
    ) -> str | None:
        """Wait for a node, as `Cluster.place` does. Work with no tags stays at home, and never waits."""
        if not tags:
            return None
        cluster = await self._until_open()
        return await cluster.place(key, tags, avoid=avoid, prefer=prefer, takes_slot=takes_slot)

    def release(self, key: str) -> None:
        if self.cluster is not None:
            self.cluster.release(key)

    def attach(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._opened.set()

    async def close(self) -> None:
        self._opened.set()
        await self.home.close()
        if self.cluster is not None:
            await self.cluster.close()

    async def _until_open(self) -> Cluster:
        await self._opened.wait()
        if self.cluster is None:
            raise NodeLost("the engine has ended with no cluster")
        return self.cluster
