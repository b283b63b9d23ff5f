"""Has the scheduler place work, and keeps a task running for each slot that is taken.

Dask queues a task on a busy worker rather than wait for a free one, and forgets every task when the scheduler or its
client dies. So the engine counts the slots too: it offers the scheduler only nodes that have room, and submits a
lost task again.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from tower.cluster.sessions.carrier import Carrier, ClusterMember, SlotOrder
from tower.cluster.sessions.engine_end import NodeConnection
from tower.cluster.sessions.requests import NUMBERS
from tower.node.cluster import NodeState

_SEATING_SECONDS = 5.0
"""A task that has not started by then is withdrawn, and the choice is made again."""
_RETRY_SECONDS = 0.5


@dataclass(eq=False)
class SlotClaim:
    tags: Sequence[str] = ()
    avoid: Collection[str] = ()
    prefer: str | None = None
    takes_slot: bool = True
    node: str | None = None
    placed: asyncio.Event = field(default_factory=asyncio.Event)
    ticket: "_SlotTicket | None" = None


@dataclass(eq=False)
class _SlotTicket:
    """One submission of a claim's task."""

    number: int
    offered: Mapping[str, ClusterMember]
    task: asyncio.Task[None]
    deadline: asyncio.TimerHandle


class SlotBook:
    def __init__(
        self,
        factory: str,
        carrier: Carrier,
        connections: Mapping[str, NodeConnection],
        on_change: Callable[[], None],
    ) -> None:
        self._on_change = on_change
        self._factory = factory
        self._carrier = carrier
        self._connections = connections
        self._slots: dict[str, SlotClaim] = {}
        self._claims: dict[SlotClaim, None] = {}
        """In the order in which they were made."""
        self._tickets: dict[int, SlotClaim] = {}

    def used(self) -> Counter[str]:
        return Counter(claim.node for claim in self._slots.values() if claim.node)

    def claim(
        self, key: str, tags: Sequence[str], avoid: Collection[str], prefer: str | None, takes_slot: bool
    ) -> SlotClaim:
        claim = SlotClaim(tags, avoid, prefer, takes_slot)
        self._claims[claim] = None
        if takes_slot:
            self.release(key)
            self._slots[key] = claim
        return claim

    def hold(self, key: str, name: str) -> None:
        if key not in self._slots or self._slots[key].node != name:
            self.claim(key, (), (), None, takes_slot=True).node = name

    def release(self, key: str) -> None:
        """Free a slot. A claim that is still waiting belongs to its `place`."""
        if (claim := self._slots.pop(key, None)) and claim.node:
            self.drop(key, claim)

    def drop(self, key: str, claim: SlotClaim) -> None:
        self._withdraw(claim)
        self._claims.pop(claim, None)
        if self._slots.get(key) is claim:
            del self._slots[key]

    def is_kept(self, key: str, claim: SlotClaim) -> bool:
        return self._slots.get(key) is claim

    def free(self, name: str) -> None:
        for key in [key for key, claim in self._slots.items() if claim.node == name]:
            self.release(key)

    def close(self) -> None:
        for claim in self._claims:
            self._withdraw(claim)
        self._claims.clear()

    def seated(self, connection: NodeConnection, number: int) -> None:
        claim = self._tickets.get(number)
        if claim and claim.ticket and claim.node in (None, connection.name):
            claim.ticket.deadline.cancel()
            claim.ticket.offered = {connection.name: claim.ticket.offered[connection.name]}
            claim.node = connection.name
            claim.placed.set()
        else:
            connection.vacate(number)

    def review(self, members: Mapping[str, ClusterMember]) -> None:
        """Submit a task for each claim that needs one and can have one."""
        up = {name: each for name, each in members.items() if self._connections[name].state is NodeState.UP}
        used = self.used()
        room = {
            name: member.slots - used[name] - self._connections[name].used_by_others
            for name, member in up.items()
        }
        for claim in self._claims:
            if claim.ticket and not claim.ticket.offered.items() <= up.items():
                self._withdraw(claim)
            if claim.ticket and claim.node is None and claim.takes_slot:
                for name in claim.ticket.offered:
                    room[name] -= 1
        free = {name for name in up if room[name] > 0}
        for claim in self._claims:
            if claim.ticket:
                continue
            if claim.node is not None:
                if claim.takes_slot and claim.node in up:
                    self._submit(claim, {claim.node: up[claim.node]})
            elif claim.prefer and not claim.takes_slot and self._serves(claim, claim.prefer):
                claim.node = claim.prefer
                claim.placed.set()
            elif names := self._choices(claim, free if claim.takes_slot else up):
                self._submit(claim, {name: up[name] for name in names})
                for name in names if claim.takes_slot else ():
                    room[name] -= 1
                    if not room[name]:
                        free.remove(name)

    def _choices(self, claim: SlotClaim, names: Collection[str]) -> list[str]:
        fit = [name for name in names if self._serves(claim, name)]
        return [name for name in fit if name == claim.prefer] or fit

    def _serves(self, claim: SlotClaim, name: str) -> bool:
        connection = self._connections.get(name)
        if not connection or not connection.member or connection.state is not NodeState.UP:
            return False
        return name not in claim.avoid and not {"*", *connection.member.tags}.isdisjoint(claim.tags)

    def _submit(self, claim: SlotClaim, offered: Mapping[str, ClusterMember]) -> None:
        number = next(NUMBERS)
        sessions = frozenset(self._connections[name].session or "" for name in offered)
        order = SlotOrder(self._factory, sessions, number, tuple(offered.values()), claim.takes_slot)
        deadline = asyncio.get_running_loop().call_later(_SEATING_SECONDS, self._lose, claim)
        claim.ticket = _SlotTicket(number, offered, asyncio.create_task(self._run(claim, order)), deadline)
        self._tickets[number] = claim

    async def _run(self, claim: SlotClaim, order: SlotOrder) -> None:
        await self._carrier.hold_slot(order)
        await asyncio.sleep(_RETRY_SECONDS)
        self._lose(claim)

    def _lose(self, claim: SlotClaim) -> None:
        self._withdraw(claim)
        self._on_change()

    def _withdraw(self, claim: SlotClaim) -> None:
        if ticket := claim.ticket:
            claim.ticket = None
            del self._tickets[ticket.number]
            ticket.task.cancel()
            ticket.deadline.cancel()
            if claim.node:
                self._connections[claim.node].vacate(ticket.number)
