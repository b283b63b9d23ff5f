"""The engine's `Cluster`, over any carrier."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from tower.cluster.channel import Channel, Greeting
from tower.cluster.sessions.carrier import Carrier, ClusterMember
from tower.cluster.sessions.engine_end import NodeConnection
from tower.cluster.sessions.slots import SlotBook
from tower.node.cluster import ClusterStatus, NodeStatus
from tower.node.interface import Node


class CarriedCluster:
    def __init__(self, carrier: Carrier, greeting: Greeting, make_node: Callable[[Channel], Node]) -> None:
        self._carrier = carrier
        self._greeting = greeting
        self._make_node = make_node
        self._connections: dict[str, NodeConnection] = {}
        self._nodes: dict[str, Node] = {}
        self._members: dict[str, ClusterMember] = {}
        self._fault: str | None = None
        self._is_connecting = True
        self._slots = SlotBook(greeting.factory, carrier, self._connections, self._note_change)
        self._changed = asyncio.Event()
        self._is_review_due = False
        self._is_closed = False
        self._following = asyncio.create_task(carrier.run(self._on_members))

    def channel(self, name: str) -> Channel:
        return self._connection(name).channel

    def node(self, name: str) -> Node:
        if name not in self._nodes:
            self._nodes[name] = self._make_node(self.channel(name))
        return self._nodes[name]

    def status(self) -> ClusterStatus:
        used = self._slots.used()
        nodes = [
            NodeStatus(
                name,
                each.state,
                each.member.tags if each.member else (),
                each.member.slots if each.member else 0,
                used[name] + each.used_by_others,
                each.silent_for,
                each.why,
                each.is_joining,
            )
            for name, each in sorted(self._connections.items())
        ]
        return ClusterStatus(nodes, self._fault, self._is_connecting)

    def hears_scheduler(self) -> bool:
        return self._carrier.hears_scheduler()

    async def changes(self) -> AsyncIterator[ClusterStatus]:
        last = None
        while True:
            changed, status = self._changed, self.status()
            timeless = replace(status, nodes=[replace(node, silent_for=0.0) for node in status.nodes])
            if timeless != last:
                last = timeless
                yield status
            await changed.wait()

    async def place(
        self,
        key: str,
        tags: Sequence[str],
        *,
        avoid: Collection[str] = (),
        prefer: str | None = None,
        takes_slot: bool = True,
    ) -> str:
        claim = self._slots.claim(key, tags, avoid, prefer, takes_slot)
        self._note_change()
        is_kept = False
        try:
            await claim.placed.wait()
            is_kept = self._slots.is_kept(key, claim)
        finally:
            if not is_kept:
                self._slots.drop(key, claim)
                self._note_change()
        assert claim.node is not None
        if self._connections[claim.node].is_given_up:
            return await self.place(key, tags, avoid=avoid, prefer=prefer, takes_slot=takes_slot)
        return claim.node

    def hold(self, key: str, name: str) -> None:
        self._connection(name)
        self._slots.hold(key, name)
        self._note_change()

    def release(self, key: str) -> None:
        self._slots.release(key)
        self._note_change()

    def give_up(self, name: str) -> None:
        self._connection(name).give_up()
        self._slots.free(name)
        self._note_change()

    def readmit(self, name: str) -> None:
        self._connection(name).readmit()
        self._note_change()

    def reconfigure(self, address: str, keys: Path, lease: float) -> None:
        self._carrier.redirect(address, keys)
        if lease != self._greeting.lease:
            self._greeting = replace(self._greeting, lease=lease)
            for connection in self._connections.values():
                connection.greet_with(self._greeting)

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._slots.close()
        try:
            await asyncio.gather(*(each.close() for each in self._connections.values()))
        finally:
            self._following.cancel()
        await asyncio.wait([self._following])

    def _connection(self, name: str) -> NodeConnection:
        if name not in self._connections:
            self._connections[name] = NodeConnection(
                name, self._greeting, self._carrier, self._note_change, self._on_seated
            )
            self._note_change()
        return self._connections[name]

    def _on_members(self, members: Sequence[ClusterMember], fault: str | None) -> None:
        by_name = {member.name: member for member in members}
        if not self._is_closed and (self._is_connecting or (by_name, fault) != (self._members, self._fault)):
            self._members, self._fault, self._is_connecting = by_name, fault, False
            for member in members:
                self._connection(member.name).meet(member)
            self._note_change()

    def _on_seated(self, connection: NodeConnection, ticket: int) -> None:
        self._slots.seated(connection, ticket)
        self._note_change()

    def _note_change(self) -> None:
        if not self._is_review_due:
            self._is_review_due = True
            asyncio.get_running_loop().call_soon(self._review)

    def _review(self) -> None:
        self._is_review_due = False
        if self._is_closed:
            return
        self._slots.review(self._members)
        used = self._slots.used()
        for name, connection in self._connections.items():
            connection.used = used[name]
        self._changed.set()
        self._changed = asyncio.Event()
