"""Follows each node as it falls silent, is given up and is heard again. See `rules/health/node_health.py`.

Silence is counted here, in ticks, and never read from a clock. So it includes no time for which this engine
was not running, was suspended or was stalled, and by `give_up_after` the node's lease has surely lapsed.
Nor is it counted while the scheduler is out of reach: then it may be the engine that is cut off, and the
work has nowhere else to go.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from tower.durations import brief
from tower.engine.core.context import Context, Signal
from tower.engine.core.live_runs import LiveRuns
from tower.engine.health.node_health import NodeHealth
from tower.engine.health.repairs import Repairs
from tower.factory.cluster import may_use
from tower.node.cluster import Cluster, NodeState
from tower.protocol import node_events
from tower.rules.health.node_health import silence_to_give_up
from tower.rules.records import Itinerary

_TICK = 0.25
_PATIENCE, _FIRST_PATIENCE = 2.0, 10.0
"""Seconds for which a command waits for a silent node. An engine that has just started has yet to connect."""
_ANSWERING = (NodeState.UP, NodeState.RETURNED)

Recover = Callable[[str, bool], Awaitable[None]]
"""Adopts a node's runs, unless it was lost, and ends whatever else is left there."""


@dataclass
class _Contact:
    state: NodeState = NodeState.SILENT
    was_heard: bool = False
    silent_for: float = 0.0
    missed_for: float = 0.0
    """The part of its silence in which the scheduler answered, since that was last out of reach."""
    is_recovered: bool = False
    recovering: asyncio.Task[None] | None = None

    @property
    def is_unreachable(self) -> bool:
        return self.silent_for >= (_PATIENCE if self.was_heard else _FIRST_PATIENCE)

    @property
    def may_work(self) -> bool:
        return self.state is NodeState.UP and self.is_recovered


class NodeWatch:
    def __init__(self, context: Context, live_runs: LiveRuns, health: NodeHealth, recover: Recover) -> None:
        self.changed: Signal[()] = Signal()
        """A node has gone out of reach, or has come back."""
        self._context = context
        self._live_runs = live_runs
        self._health = health
        self._recover = recover
        self._repairs = Repairs(context, health)
        self._contacts: dict[str, _Contact] = {}
        self._cluster: Cluster | None = None
        self._loop = asyncio.get_running_loop()
        self._ticking: asyncio.TimerHandle | None = None
        self._ticked_at = self._loop.time()
        self._age = 0.0
        """The seconds that have been counted."""
        self._earlier_lease: float = context.store.setting("lease", 0.0)
        self._own_lease = 0.0
        """The longest that this engine has given."""
        self._disconnect: list[Callable[[], None]] = []

    def begin(self) -> None:
        """A run that is ended before its node is heard is never thawed."""
        signals = self._context.signals
        placed = (each.node for each in self._context.store.itineraries.live.values())
        self._contacts = {name: _Contact() for name in filter(None, (*placed, *self._health.conditions))}
        self._disconnect = [
            signals.nodes_changed.connect(self._review),
            signals.factory_changed.connect(self._review),
            signals.ground_stop.connect(lambda _engaged: self._thaw(*self._contacts)),
        ]
        self._health.changed.connect(self.changed)
        self._review()

    def close(self) -> None:
        while self._disconnect:
            self._disconnect.pop()()
        if self._ticking is not None:
            self._ticking.cancel()

    def is_unreachable(self, name: str | None) -> bool:
        """Whether a node has been silent for so long that no command should wait for it."""
        return name in self._contacts and self._contacts[name].is_unreachable

    def working(self) -> list[str]:
        """The nodes that are up, and whose runs have been adopted."""
        return [name for name, contact in self._contacts.items() if contact.may_work]

    def is_out_of_reach(self, itinerary: Itinerary) -> bool:
        """Whether an itinerary waits for a node: its own, or any that could take it."""
        if itinerary.node is not None:
            return self.is_unreachable(itinerary.node)
        return bool(self._context.store.pending(itinerary.id)) and self.lacks_nodes(
            itinerary.pipeline, self._health.avoided(itinerary)
        )

    def lacks_nodes(self, pipeline: str | None, avoided: set[str] | None = None) -> bool:
        """Whether a pipeline works on nodes, and none that it may use answers."""
        declared = self._context.factory.pipelines.get(pipeline or "")
        if declared is None or not declared.nodes or self._age < _FIRST_PATIENCE:
            return False
        avoided = self._health.unusable() if avoided is None else avoided
        return not any(
            may_use(declared.nodes, node.tags) and node.name not in avoided and node.state is NodeState.UP
            for node in self._context.nodes.status().nodes
        )

    def _review(self) -> None:
        context = self._context
        self._note_lease()
        cluster, before = context.nodes.cluster, self._cluster
        self._cluster = cluster
        if cluster is not None and cluster is not before:
            self._give_up_again(cluster)
        states = {node.name: node.state for node in context.nodes.status().nodes}
        for name in {**self._contacts, **states}:
            contact = self._contacts.setdefault(name, _Contact())
            if (state := states.get(name, NodeState.SILENT)) is not contact.state:
                self._follow(name, contact, state)
        if self._ticking is None and (self._contacts or context.factory.cluster):
            self._ticked_at, self._ticking = self._loop.time(), self._loop.call_later(_TICK, self._tick)
        self._hold_clocks()

    def _give_up_again(self, cluster: Cluster) -> None:
        """Tell a cluster that has just been opened which nodes an earlier engine gave up."""
        for name, condition in self._health.conditions.items():
            if condition.is_lost:
                cluster.give_up(name)

    def _follow(self, name: str, contact: _Contact, state: NodeState) -> None:
        context, before, contact.state = self._context, contact.state, state
        if state in _ANSWERING:
            contact.was_heard, contact.silent_for, contact.missed_for = True, 0.0, 0.0
            if contact.is_recovered:
                self._thaw(name)
            elif contact.recovering is None or contact.recovering.done():
                contact.recovering = context.spawn(self._take_over(name, contact))
        if state is NodeState.UP:
            context.attempt(partial(context.store.events.add, node_events.NodeHeard(node=name)))
        elif before is NodeState.UP:
            context.attempt(partial(context.store.events.add, node_events.NodeFellSilent(node=name)))
        self.changed()

    async def _take_over(self, name: str, contact: _Contact) -> None:
        was_lost = self._health.of(name).is_lost
        await self._recover(name, was_lost)
        if was_lost and self._cluster is not None:
            await self._context.persist(partial(self._health.readmit, name))
            self._cluster.readmit(name)
        contact.is_recovered = True
        self._thaw(name)
        self._hold_clocks()
        self.changed()

    def _thaw(self, *names: str) -> None:
        context = self._context
        context.timers.check_stop()
        for name in names:
            if self._contacts[name].may_work and not context.stopped:
                context.at_once(context.nodes.named(name).launches.thaw_all())

    def _tick(self) -> None:
        last, self._ticked_at = self._ticked_at, self._loop.time()
        self._ticking = self._loop.call_later(_TICK, self._tick)
        elapsed = self._ticked_at - last
        # After a stall this runs before any timeout that fell due during it, when the nodes were frozen.
        self._hold_clocks(stalled_since=last if elapsed > self._own_lease > 0 else None)
        self._count(min(elapsed, 2 * _TICK))
        self._note_lease()
        for name, contact in self._contacts.items():
            if contact.may_work:
                self._repairs.attend(name)

    def _count(self, seconds: float) -> None:
        has_news = self._age < _FIRST_PATIENCE <= self._age + seconds
        self._age += seconds
        if silent := [(name, it) for name, it in self._contacts.items() if it.state not in _ANSWERING]:
            cluster = self._cluster
            is_connected = cluster is not None and cluster.status().fault is None
            missed = seconds if cluster is not None and cluster.hears_scheduler() else 0.0
            for name, contact in silent:
                was_unreachable = contact.is_unreachable
                contact.silent_for += seconds
                contact.missed_for = contact.missed_for + missed if is_connected else 0.0
                has_news |= contact.is_unreachable != was_unreachable
                self._give_up_if_due(name, contact)
        if has_news:
            self.changed()

    def _give_up_if_due(self, name: str, contact: _Contact) -> None:
        context, settings = self._context, self._context.nodes.settings
        if settings is None or self._cluster is None or self._health.of(name).is_lost:
            return
        limit = silence_to_give_up(settings.give_up_after, max(self._earlier_lease, self._own_lease))
        if contact.missed_for < limit:
            return
        has_work = any(each.node == name for each in context.store.itineraries.live.values())
        is_known = has_work or contact.was_heard or name in self._health.conditions
        # It is stored first, so that no later engine can thaw what this one has sent elsewhere.
        if is_known and context.attempt(partial(self._health.give_up, name, brief(limit))):
            contact.is_recovered = False
            self._cluster.give_up(name)

    def _hold_clocks(self, *, stalled_since: float | None = None) -> None:
        for run in self._live_runs if self._contacts else ():
            if contact := self._contacts.get(run.record.node or ""):
                is_silent = stalled_since is not None or not contact.may_work
                self._live_runs.follow_silence(run, is_silent, since=stalled_since)

    def _note_lease(self) -> None:
        """Store the longest lease that a node may hold, for the next engine."""
        context, before = self._context, max(self._earlier_lease, self._own_lease)
        if settings := context.nodes.settings:
            self._own_lease = max(self._own_lease, settings.lease)
        if self._age > 2 * self._earlier_lease:
            self._earlier_lease = 0.0
        if (longest := max(self._earlier_lease, self._own_lease)) != before:
            context.insist(partial(context.store.set, "lease", longest))
