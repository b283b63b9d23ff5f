"""A cluster whose nodes are in this process, for tests and simulations. Everything that crosses is still pickled."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from tower.cluster.channel import Channel, Greeting, OpenServed, Served
from tower.cluster.sessions.carrier import ClusterMember, MembersListener, SlotOrder
from tower.cluster.sessions.cluster import CarriedCluster
from tower.cluster.sessions.node_end import NodeHost
from tower.node.interface import Node


class InProcessWire:
    """One node, and the network between it and the engine."""

    def __init__(self, member: ClusterMember, open_served: OpenServed) -> None:
        self.member = member
        self.host = NodeHost(open_served)
        self.slot_tasks: set[asyncio.Task[None]] = set()
        self._open_served = open_served
        self._is_cut = False
        self._is_silent = False
        self._mended = asyncio.Event()
        self._under_way: set[asyncio.Timeout] = set()

    @property
    def served(self) -> Served:
        (session,) = self.host.sessions.values()
        return session.served

    def cut(self, *, silently: bool = False) -> None:
        """Lose every message and answer. Unless it is done `silently`, the engine learns that at once."""
        self._is_cut, self._is_silent = True, silently
        self._mended = asyncio.Event()
        if not silently:
            for deadline in self._under_way:
                deadline.reschedule(0)
            self._under_way.clear()

    def mend(self) -> None:
        self._is_cut = False
        self._mended.set()

    async def restart(self) -> None:
        """Replace the node's process. Its live processes freeze, as when it is killed."""
        was_cut, self._is_cut = self._is_cut, True
        await self.host.close()
        self.host = NodeHost(self._open_served)
        self._is_cut = was_cut

    async def exchange(self, data: bytes) -> bytes:
        await self._cross()
        async with asyncio.timeout(None) as deadline:
            self._under_way.add(deadline)
            try:
                answer = await self.host.exchange(data)
            finally:
                self._under_way.discard(deadline)
        await self._cross()
        return answer

    async def _cross(self) -> None:
        await asyncio.sleep(0)
        if self._is_cut:
            if self._is_silent:
                await self._mended.wait()
            raise ConnectionResetError


class _InProcessCarrier:
    def __init__(self) -> None:
        self.wires: dict[str, InProcessWire] = {}
        self.joined = asyncio.Event()

    async def run(self, listener: MembersListener) -> None:
        while True:
            self.joined.clear()
            listener([wire.member for wire in self.wires.values()], None)
            await self.joined.wait()

    def hears_scheduler(self) -> bool:
        return True

    def redirect(self, address: str, keys: Path) -> None:
        """There is no scheduler."""

    async def reach(self, member: ClusterMember) -> None:
        """A wire needs no preparation."""

    async def exchange(self, member: ClusterMember, data: bytes) -> bytes:
        return await self.wires[member.name].exchange(data)

    async def hold_slot(self, order: SlotOrder) -> None:
        wires = (self.wires[name] for name in sorted(member.name for member in order.members))
        wire = min(wires, key=lambda each: len(each.slot_tasks))
        task = asyncio.create_task(wire.host.hold_slot(order.factory, order.sessions, order.ticket))
        wire.slot_tasks.add(task)
        task.add_done_callback(wire.slot_tasks.discard)
        await asyncio.shield(task)


class InProcessCluster(CarriedCluster):
    def __init__(self, greeting: Greeting, make_node: Callable[[Channel], Node]) -> None:
        self._network = _InProcessCarrier()
        super().__init__(self._network, greeting, make_node)

    def add(
        self, name: str, open_served: OpenServed, *, slots: int = 2, tags: Sequence[str] = ()
    ) -> InProcessWire:
        wire = InProcessWire(ClusterMember(name, f"inproc://{name}", name, slots, tuple(tags)), open_served)
        self.attach(wire)
        return wire

    def attach(self, wire: InProcessWire) -> None:
        """Add a node that another engine has used."""
        self._network.wires[wire.member.name] = wire
        self._network.joined.set()
