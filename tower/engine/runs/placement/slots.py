"""Counts the nodes' slots that this engine's itineraries take.

An itinerary takes one slot for as long as it has a run that is working or a worktree step under way. One that
is parked, paused or waiting gives its slot up and keeps its worktree, so it needs a slot on the same node to
go on. The scheduler is asked only for slots that look free, so the order of waiting work is the queue's.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tower.engine.core.context import Context, Signal
from tower.engine.core.live_runs import LiveRuns
from tower.engine.flights.worktrees import Worktrees
from tower.factory.cluster import may_use
from tower.node.cluster import Cluster, NodeState, NodeStatus

_ANSWERED_WITHIN = 2.0


class _Request(NamedTuple):
    nodes: frozenset[str]
    """Those that may answer it."""
    task: asyncio.Task[None]
    made_at: float


class Slots:
    def __init__(self, context: Context, live_runs: LiveRuns, worktrees: Worktrees) -> None:
        self.changed: Signal[str] = Signal()
        """An itinerary has asked for a slot, has taken one, or no longer has either."""
        self.nodes: dict[str, NodeStatus] = {}
        self.has_scheduler = False
        """Without it, work that is on a node goes on, and no other is placed."""
        self._context = context
        self._itineraries = context.store.itineraries
        self._live_runs = live_runs
        self._worktrees = worktrees
        self._cluster: Cluster | None = None
        self._taken = _Tally()
        self._standing = _Tally()
        """Itineraries that have no slot, but processes that wait for the operator."""
        self._requests: dict[str, _Request] = {}
        self._requested: Counter[frozenset[str]] = Counter()
        self._to_review: set[str] = set()
        self._itineraries.listeners.append(self._itinerary_changed)
        worktrees.closed.connect(self._note)
        context.signals.run_ended.connect(lambda run: self._note(run.itinerary))
        context.signals.run_paused.connect(lambda key, _: self._note(context.store.runs[key].itinerary))
        context.signals.nodes_changed.connect(self._nodes_changed)

    def begin(self) -> None:
        """Take the slots of the runs that an earlier engine started."""
        self._nodes_changed()
        for run in self._context.store.runs.live.values():
            if run.node is not None and run.node == self._itineraries[run.itinerary].node:
                self.take(run.itinerary, run.node)

    def has(self, key: str) -> bool:
        return key in self._taken.nodes

    def has_asked(self, key: str) -> bool:
        return key in self._requests

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    def unanswered(self) -> list[str]:
        """Return the itineraries whose requests take long, because other engines have the slots."""
        before = self._context.clock.now() - _ANSWERED_WITHIN
        return [key for key, request in self._requests.items() if request.made_at < before]

    def matching(self, tags: Collection[str]) -> list[NodeStatus]:
        return [node for node in self.nodes.values() if may_use(tags, node.tags)]

    def capacity(self, tags: Collection[str]) -> int:
        """Count the slots for these tags. Work that stays on a silent node keeps no other work from starting."""
        return sum(
            node.slots if node.state is NodeState.UP else self._taken.counts[node.name]
            for node in self.matching(tags)
        )

    def has_room(self, nodes: frozenset[str]) -> bool:
        """Whether these nodes have a free slot that no earlier request may get."""
        promised = sum(min(many, self._free(nodes & theirs)) for theirs, many in self._requested.items())
        return self._free(nodes) > promised

    def ask(self, key: str, tags: Sequence[str], nodes: frozenset[str], prefer: str | None) -> None:
        """Ask the scheduler for a slot on one of some nodes, and store its choice."""
        prefer = prefer if prefer in nodes and self._free([prefer]) else None
        task = self._context.spawn(self._place(key, tags, self.nodes.keys() - nodes, prefer))
        self._requests[key] = _Request(nodes, task, self._context.clock.now())
        self._requested[nodes] += 1
        self.changed(key)

    def ask_again(self) -> None:
        """Withdraw all requests. The queue makes new ones."""
        for key in tuple(self._requests):
            self.release(key)
        self._context.signals.wake()

    def take(self, key: str, node: str) -> None:
        """Take a slot on the node that an itinerary is already on."""
        if not self.has(key):
            if self._cluster is not None:
                self._cluster.hold(key, node)
            self._record(key, node)

    def release(self, key: str) -> None:
        self._standing.remove(key)
        if request := self._end_request(key):
            request.task.cancel()
        if self._taken.remove(key) or request:
            self._context.nodes.release(key)
            self.changed(key)
            self._context.signals.wake()

    def review(self, is_checking: Callable[[str], bool]) -> None:
        """Free the slots of idle itineraries. The queue has just tried every flight that could start.

        Args:
            is_checking: Whether flights wait for a check of a node, which takes a moment.
        """
        keys, self._to_review = self._to_review, set()
        for key in keys:
            itinerary = self._itineraries.live.get(key)
            if itinerary is None or itinerary.node is None or self.has_asked(key):
                continue
            runs = self._live_runs.of(key)
            if not all(run.stands_still for run in runs):
                self.take(key, itinerary.node)
            elif is_checking(itinerary.node):
                self._to_review.add(key)
            elif not self._worktrees.is_busy(key):
                self.release(key)
                if runs:
                    self._standing.add(key, itinerary.node)

    def _free(self, names: Collection[str]) -> int:
        """As at home, runs that wait for the operator do not count, up to twice the limit in all."""
        free = 0
        for name in names:
            if (node := self.nodes.get(name)) and node.state is NodeState.UP:
                limit = min(node.slots, 2 * node.slots - self._standing.counts[name])
                free += max(0, limit - self._taken.counts[name])
        return free

    async def _place(self, key: str, tags: Sequence[str], avoid: set[str], prefer: str | None) -> None:
        node = await self._context.nodes.place(key, tags, avoid=avoid, prefer=prefer)
        assert node is not None
        await self._context.persist(partial(self._store_node, key, node))
        self._end_request(key)
        self._record(key, node)

    def _store_node(self, key: str, node: str) -> None:
        with self._context.store.transaction(durable=False):
            self._itineraries.put(replace(self._itineraries[key], node=node))

    def _record(self, key: str, node: str) -> None:
        self._standing.remove(key)
        self._taken.add(key, node)
        self._to_review.add(key)
        self.changed(key)
        self._context.signals.wake()

    def _end_request(self, key: str) -> _Request | None:
        if request := self._requests.pop(key, None):
            self._requested -= Counter([request.nodes])
        return request

    def _note(self, key: str) -> None:
        if (itinerary := self._itineraries.live.get(key)) and itinerary.node is not None:
            self._to_review.add(key)
            self._context.signals.wake()

    def _itinerary_changed(self, key: str) -> None:
        itinerary = self._itineraries.live.get(key)
        node = self._taken.nodes.get(key) or self._standing.nodes.get(key)
        if (
            itinerary is None
            or node not in (None, itinerary.node)
            or (itinerary.takeover and self.has_asked(key))
        ):
            self.release(key)

    def _nodes_changed(self) -> None:
        nodes, status = self._context.nodes, self._context.nodes.status()
        found = {node.name: replace(node, used=0, silent_for=0.0) for node in status.nodes}
        for name in found.keys() & self.nodes.keys():
            if found[name].state is not NodeState.UP:  # The scheduler may no longer know its tags.
                found[name] = replace(found[name], tags=self.nodes[name].tags)
        has_scheduler = not (status.fault or status.is_connecting)
        is_new, self._cluster = nodes.cluster is not self._cluster, nodes.cluster
        if is_new and self._cluster is not None:
            for key, node in self._taken.nodes.items():
                self._cluster.hold(key, node)
        if is_new or (found, has_scheduler) != (self.nodes, self.has_scheduler):
            self.nodes, self.has_scheduler = found, has_scheduler
            self.ask_again()
        elif not has_scheduler:  # The cause may be another.
            self._context.signals.wake()


class _Tally:
    """The nodes of some itineraries, and how many are on each."""

    def __init__(self) -> None:
        self.nodes: dict[str, str] = {}
        self.counts: Counter[str] = Counter()

    def add(self, key: str, node: str) -> None:
        self.remove(key)
        self.nodes[key] = node
        self.counts[node] += 1

    def remove(self, key: str) -> bool:
        if (node := self.nodes.pop(key, None)) is not None:
            self.counts[node] -= 1
        return node is not None
