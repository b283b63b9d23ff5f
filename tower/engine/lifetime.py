"""Decides when the engine exits: it stays while a client keeps it, and otherwise until its work is done."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from tower.engine.coordination.services import Services
from tower.engine.core.context import Context, Signal, until
from tower.engine.core.live_runs import LiveRuns
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.schedules import Schedules
from tower.engine.health.watch import NodeWatch
from tower.engine.runs.queue import FlightQueue
from tower.engine.tasks.attempts.judging import Attempts
from tower.engine.tasks.backlog.clearing import Clearing
from tower.engine.tasks.merging.queues import MergeQueues
from tower.engine.tasks.pulls.remotes import PullRequests
from tower.engine.tasks.scheduling.scheduler import Scheduler
from tower.engine.tasks.sources.polling import SourcePolling
from tower.engine.tasks.verifier import Verifier
from tower.protocol import events
from tower.protocol.fields import Attendance
from tower.rules.records import FlightState

Keeper = Literal["operator", "command"] | Attendance
"""For a screen or `tower serve`, triggers fire and the backlog is flown. For a `tower run`, neither happens.

`tower tasks run` flies only the backlog with its sources, and says whether anyone is there to answer prompts.
"""


class Lifetime:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        itineraries: Itineraries,
        queue: FlightQueue,
        schedules: Schedules,
        sources: SourcePolling,
        services: Services,
        scheduler: Scheduler,
        attempts: Attempts,
        merge_queues: MergeQueues,
        pull_requests: PullRequests,
        clearing: Clearing,
        verifier: Verifier,
        node_watch: NodeWatch,
    ) -> None:
        self.came_to_rest: Signal[()] = Signal()
        self.detached = False
        self.ending = False
        self.over = asyncio.Event()
        self._context = context
        self._live_runs = live_runs
        self._itineraries = itineraries
        self._queue = queue
        self._schedules = schedules
        self._sources = sources
        self._services = services
        self._scheduler = scheduler
        self._task_work = scheduler, sources, attempts, merge_queues, pull_requests
        self._clearing = clearing
        self._verifier = verifier
        self._node_watch = node_watch
        self._has_had_operator = False
        self._was_at_rest = True
        self._keepers: Counter[Keeper] = Counter()
        self._loop = asyncio.get_running_loop()
        self._due = False
        store = context.store
        for table in (store.itineraries, store.services, store.refusals, store.tasks, store.parked.runs):
            table.listeners.append(lambda _key: self.review_soon())
        context.signals.run_ended.connect(lambda _run: self.review_soon())
        context.signals.ground_stop.connect(lambda _engaged: self.review_soon())
        context.signals.trouble.connect(self.review_soon)
        itineraries.aborted_all.connect(self.review_soon)
        sources.polled.connect(lambda _pipeline: self.review_soon())
        scheduler.looked.connect(self.review_soon)
        clearing.step_ended.connect(self.review_soon)
        verifier.began.connect(self.review_soon)
        node_watch.changed.connect(self.review_soon)
        pull_requests.rested.connect(self.review_soon)
        attempts.check_ended.connect(self.review_soon)
        merge_queues.changed.connect(lambda _queue: self.review_soon())

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing can move without the operator. Under a Ground Stop, work is only held."""
        return not self._context.stopped and self._is_idle()

    @contextmanager
    def kept(self, keeper: Keeper) -> Iterator[None]:
        self._keepers[keeper] += 1
        self._review()
        try:
            yield
        finally:
            self._keepers[keeper] -= 1
            self.review_soon()

    def detach(self) -> None:
        self.detached = True
        self._context.signals.changed("summary", "")
        self.review_soon()

    def drain(self) -> None:
        """Take no new work, and end once the current work has ended."""
        context = self._context
        if not context.draining:
            context.draining = True
            context.attempt(lambda: context.store.events.add(events.EngineDraining()))
            context.signals.changed("summary", "")
            self._review()

    def stop_now(self, *, at_once: bool = False) -> None:
        """Abort all work and exit. With `at_once`, processes get no time to end by themselves."""
        self._context.draining = True
        self._queue.close()
        self._itineraries.abort_all("the engine was stopped", at_once=at_once)
        self._end(at_once=at_once)
        self.review_soon()

    async def until_aborted(self) -> None:
        """Wait until no process is left, except on the nodes that do not answer."""
        context = self._context

        def is_over() -> bool:
            return bool(context.trouble) or not (
                self._has_runs_in_reach() or self._has_services_in_reach() or self._itineraries.is_aborting
            )

        await until(is_over, context.signals.changed, self._node_watch.changed)

    def review_soon(self) -> None:
        # A keeper that was never closed calls this when it is garbage-collected, perhaps after the loop has closed.
        if not self._due and not self._loop.is_closed():
            self._due = True
            self._loop.call_soon(self._review)

    def _review(self) -> None:
        context, self._due = self._context, False
        wanted = not context.draining and not self.ending
        has_operator = self.detached or self._keepers["operator"] > 0
        self._has_had_operator |= has_operator
        self._schedules.fire(wanted and has_operator)
        is_followed = self._keepers["attended"] + self._keepers["unattended"] > 0
        self._sources.poll(wanted and (has_operator or is_followed))
        self._scheduler.fly_backlog(self._attendance(has_operator))
        self._note_rest()
        if self._was_at_rest and not self.ending:
            self._clearing.delete_checkouts()
        if wanted and (self.detached or self._keepers.total()):
            return
        if not self.ending and self._is_idle() and not self._clearing.is_busy:
            self._end()
        if self.ending and self._is_settled():
            context.at_once(self._finish())

    def _attendance(self, has_operator: bool) -> Attendance | None:
        """A backlog that a screen has begun is work like any other, and is finished after the screen closes."""
        if self._keepers["unattended"] and not has_operator:
            return "unattended"
        return "attended" if self._has_had_operator or self._keepers["attended"] else None

    def _note_rest(self) -> None:
        was_at_rest, self._was_at_rest = self._was_at_rest, self.is_at_rest
        if was_at_rest != self._was_at_rest:
            self._context.signals.changed("summary", "")
            if not was_at_rest:
                self.came_to_rest()

    async def _finish(self) -> None:
        await self._context.node.launches.wait_until_idle()
        if self._is_settled():
            self.over.set()

    def _is_settled(self) -> bool:
        # With a store that cannot be written, the next engine records how it all ended.
        return bool(self._context.trouble) or (self._is_idle() and not self._has_services_in_reach())

    def _is_idle(self) -> bool:
        # Newest first, so that a send finds its own itinerary at once however many are left to the next engine.
        itineraries = reversed(self._context.store.itineraries.live)
        has_runs = self._has_runs_in_reach() if self._context.draining else self._live_runs.runs
        is_busy = has_runs or self._itineraries.is_aborting
        if not self.ending and any(part.is_busy for part in self._task_work) and not self._checks_are_stuck():
            return False
        return not is_busy and all(map(self._is_left_to_the_next, itineraries))

    def _checks_are_stuck(self) -> bool:
        """Whether a drain would wait only for checks that no node can take. The next engine repeats them."""
        pipelines = set(self._verifier.checking) if self._context.draining else ()
        return bool(pipelines) and all(map(self._node_watch.lacks_nodes, pipelines))

    def _has_runs_in_reach(self) -> bool:
        runs = self._live_runs.runs.values()
        return not all(self._node_watch.is_unreachable(run.record.node) for run in runs)

    def _has_services_in_reach(self) -> bool:
        store, nodes = self._context.store, self._context.nodes
        served = (each.itinerary for each in store.services.live.values() if each.running)
        return not all(self._node_watch.is_unreachable(key and nodes.name_of(key)) for key in served)

    def _is_left_to_the_next(self, itinerary: str) -> bool:
        """Whether this engine can take an itinerary no further."""
        store = self._context.store
        if self._context.draining and self._node_watch.is_out_of_reach(store.itineraries[itinerary]):
            return True
        if store.itineraries[itinerary].takeover:
            return self._context.draining
        pending = store.pending(itinerary)
        queued = [each for each in pending if each.state is FlightState.QUEUED]
        # With no live run, a flight can wait only for a sender that was parked, perhaps in another itinerary.
        is_parked = store.parked.runs_of(itinerary) or any(
            each.state is FlightState.WAITING for each in pending
        )
        return bool(queued or is_parked) and all(map(self._queue.is_for_the_next_engine, queued))

    def _end(self, *, at_once: bool = False) -> None:
        self.ending = self._context.draining = True
        self._queue.close()
        self._schedules.fire(False)
        self._sources.poll(False)
        self._services.hold_all("the engine ended", at_once=at_once)
        self._context.signals.changed("summary", "")
