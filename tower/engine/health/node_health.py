"""Keeps the nodes' conditions, and takes itineraries off a node that is lost or unfit.

An itinerary leaves in two steps. First its worktree is recorded as a leftover and its runs are ended. Once
they have gone it loses its node, so that its next flight is placed afresh. Both steps are stored.
"""

import errno
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from tower.engine.core.context import Context, Signal, log
from tower.engine.core.live_runs import LiveRuns
from tower.protocol import node_events
from tower.rules.health import node_health as rules
from tower.rules.health.node_health import DISK, Leftover, NodeCondition
from tower.rules.records import Itinerary
from tower.rules.refusal import Refusal
from tower.text import one_line

_LONGEST_CAUSE = 600
_NO_SPACE = os.strerror(errno.ENOSPC)


class NodeHealth:
    def __init__(self, context: Context, live_runs: LiveRuns) -> None:
        self.conditions = context.store.node_conditions()
        """Only of the nodes that are not in good order."""
        self.changed: Signal[()] = Signal()
        """A node may now take other work than before."""
        self.leaving: Signal[str] = Signal()
        """Nothing more may be done in this itinerary's worktree."""
        self.moved: Signal[str] = Signal()
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._moves: Counter[tuple[str, str]] = Counter()
        """By itinerary and node."""
        context.signals.run_ended.connect(lambda run: self._move_soon(run.itinerary))

    def begin(self) -> None:
        """Go on with the moves that the last engine began, and try every unfit node again."""
        for name, condition in tuple(self.conditions.items()):
            due = {need: replace(fault, until=0.0) for need, fault in condition.unfit.items()}
            self.conditions[name] = replace(condition, unfit=due)
            for leftover in condition.leftovers:
                self._leave(leftover.itinerary, name, "its node was lost or unfit")

    def of(self, name: str) -> NodeCondition:
        return self.conditions.get(name) or NodeCondition()

    def avoided(self, itinerary: Itinerary) -> set[str]:
        """Return the nodes that are not fit for all of an itinerary."""
        if not self.conditions:
            return set()
        return self.unusable(*rules.needs_from(self._context.factory, itinerary.entry, itinerary.pipeline))

    def lacks(self, name: str, needs: Iterable[str]) -> str | None:
        """Return the first of some needs that a node is unfit for, and not yet due to be tried for again."""
        unfit, now = self.of(name).unfit, self._context.clock.now()
        return next((need for need in needs if need in unfit and now < unfit[need].until), None)

    def unusable(self, *needs: str) -> set[str]:
        now = self._context.clock.now()
        return {name for name, it in self.conditions.items() if not rules.takes_work(it, needs, now)}

    def is_moving(self, key: str) -> bool:
        name = self._context.nodes.name_of(key) if self.conditions else None
        return name is not None and self.of(name).has_leftover(key)

    def displace(self, key: str, why: str, need: str) -> bool:
        """Mark an itinerary's node as unfit, and take the itinerary off it.

        Returns False if it stays, because it is at home or has found this node unfit too often.
        """
        itinerary = self._store.itineraries[key]
        if (name := itinerary.node) is None or self._moves[key, name] >= rules.MOST_MOVES:
            return False
        if not self.is_moving(key):
            self._moves[key, name] += 1
            self.mark_unfit(name, why, need, leaving=itinerary)
            self._leave(key, name, f"its node {name} is unfit: {self.of(name).unfit[need].why}")
        return True

    async def displace_if_full(self, key: str, error: BaseException | None = None) -> bool:
        """Take an itinerary off its node if the disk there is full, or was when a step of Tower's failed."""
        if (name := self._context.nodes.name_of(key)) is None:
            return False
        why = await self._context.nodes.named(name).launches.probe_disk()
        if why is None and _NO_SPACE in str(error):
            why = "Its disk has too little space for a worktree. Free some."
        return why is not None and self._context.nodes.name_of(key) == name and self.displace(key, why, DISK)

    def mark_unfit(self, name: str, why: str, need: str, *, leaving: Itinerary | None = None) -> None:
        context, before = self._context, self.of(name)
        why = one_line(context.secrets.blank(why), _LONGEST_CAUSE)
        condition = rules.found_unfit(before, need, why, context.clock.now())
        with self._store.transaction():
            self._put(name, self._with_leftovers(condition, [leaving] if leaving else []))
            if need not in before.unfit:
                self._store.events.add(node_events.NodeFoundUnfit(node=name, need=need, why=why))
                self._tell(f"The node {name} is unfit, and its work goes elsewhere. {why}")
        context.clock.at(condition.unfit[need].until, self._announce)

    def mark_fit(self, name: str, need: str) -> None:
        if need in self.of(name).unfit:
            with self._store.transaction():
                self._put(name, rules.found_fit(self.of(name), need))
                self._store.events.add(node_events.NodeFoundFit(node=name, need=need))

    def give_up(self, name: str, silence: str) -> None:
        """Record that a node is lost, and take all work off it. Its lease must have lapsed."""
        store = self._store
        placed = [each for each in store.itineraries.live.values() if each.node == name]
        runs = [run.id for run in store.runs.live.values() if run.node == name]
        with store.transaction():
            self._put(name, self._with_leftovers(replace(self.of(name), is_lost=True), placed))
            store.events.add(node_events.NodeGivenUp(node=name, runs=runs))
            if placed:
                self._tell(f"The node {name} was silent for {silence}, so its work flies elsewhere.")
        for itinerary in placed:
            self._leave(itinerary.id, name, f"its node {name} was silent for {silence}")

    def readmit(self, name: str) -> None:
        with self._store.transaction():
            self._put(name, replace(self.of(name), is_lost=False, is_forgotten=False))
            self._store.events.add(node_events.NodeReadmitted(node=name))

    def forget(self, name: str) -> Refusal | None:
        """Hide a lost node. It stays given up and keeps its leftovers, in case it returns after all."""
        if not (condition := self.of(name)).is_lost:
            return Refusal(
                "not_now",
                f"no node named {name} is lost; see `tower cluster`. "
                "A node is lost once an engine has not heard from it for `give_up_after`",
            )
        if not condition.is_forgotten:
            with self._store.transaction():
                self._put(name, replace(condition, is_forgotten=True))
                self._store.events.add(node_events.NodeForgotten(node=name))
        return None

    def forget_leftover(self, name: str, leftover: Leftover, *, has_work: bool, fault: str | None) -> None:
        condition, key = self.of(name), leftover.itinerary
        rest = tuple(each for each in condition.leftovers if each != leftover)
        branch = leftover.side_branch if has_work else None
        with self._store.transaction():
            self._put(name, replace(condition, leftovers=rest))
            self._store.events.add(
                node_events.WorkSetAside(itinerary=key, node=name, branch=branch, fault=fault)
            )
            if branch:
                self._tell(f"The work that {key} had not saved on {name} is on the branch {branch}.")
            elif fault:
                self._tell(f"The worktree of {key} stays on {name}, and may hold work. See `tower events`.")

    def _with_leftovers(self, condition: NodeCondition, itineraries: list[Itinerary]) -> NodeCondition:
        added = []
        for it in itineraries:
            if it.repository and it.base and not condition.has_leftover(it.id):
                task = self._store.task_of(it.id)
                branch = it.branch or (task and task.branch) or f"tower/{it.id}"
                side_branch = f"tower/unsaved/{it.id}-{it.runs}"
                added.append(Leftover(it.id, it.repository, branch, it.base, side_branch))
        return replace(condition, leftovers=(*condition.leftovers, *added))

    def _leave(self, key: str, name: str, why: str) -> None:
        if self._context.nodes.name_of(key) != name:
            return
        self.leaving(key)
        for run in self._live_runs.of(key):
            self._live_runs.displace(run, why)
        self._context.insist(partial(self._move, key))

    def _move_soon(self, key: str) -> None:
        if self.is_moving(key):
            self._context.insist(partial(self._move, key))

    def _move(self, key: str) -> None:
        store = self._store
        itinerary = store.itineraries[key]
        if itinerary.node is None or store.flying(key):
            return
        with store.transaction():
            store.itineraries.put(replace(itinerary, node=None, set_up=False))
            store.events.add(node_events.ItineraryMoved(itinerary=key, node=itinerary.node))
        self.moved(key)
        self._announce()

    def _put(self, name: str, condition: NodeCondition) -> None:
        merged = {**self.conditions, name: condition}
        conditions = {key: each for key, each in merged.items() if each != NodeCondition()}
        self._store.set_node_conditions(conditions)
        self._store.after_commit(partial(self._hold, conditions))

    def _hold(self, conditions: dict[str, NodeCondition]) -> None:
        self.conditions = conditions
        self._announce()

    def _announce(self) -> None:
        self.changed()
        self._context.signals.wake()
        self._context.signals.changed("summary", "")

    def _tell(self, news: str) -> None:
        self._store.after_commit(partial(log.warning, "%s", news))
        self._store.after_commit(partial(self._context.signals.operator_needed, news))
