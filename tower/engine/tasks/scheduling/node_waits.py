"""Says why queued work waits for a node: on its task, in the status and, if no node can take it, to the operator."""

import asyncio
import time

from tower.amounts import count
from tower.engine.core.context import Context, log
from tower.engine.flights.time_slices import TIME_SLICE
from tower.engine.runs.placement.slots import Slots
from tower.engine.runs.queue import FlightQueue
from tower.engine.tasks.scheduling.scheduler import WAITS_FOR_A_NODE
from tower.engine.tasks.transitions import Transitions
from tower.rules.tasks.records import TaskState

_LOOK_AFTER = 0.25
"""Seconds. Most waits are shorter, and are not worth a write to the store."""


class NodeWaits:
    def __init__(self, context: Context, transitions: Transitions, queue: FlightQueue, slots: Slots) -> None:
        self.notices: list[str] = []
        self.shortage: str | None = None
        """The first of the notices that needs the operator."""
        self._context = context
        self._tasks = context.store.tasks
        self._transitions = transitions
        self._queue = queue
        self._slots = slots
        self._noted = self._tasks.index(
            lambda it: it.state if (it.detail or "").startswith(WAITS_FOR_A_NODE) else None
        )
        self._told: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        context.signals.wake.connect(self._wake)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _wake(self) -> None:
        context = self._context
        if self._timer is None and (context.factory.cluster or self.notices or self._queue.has_remote_work()):
            self._timer = asyncio.get_running_loop().call_later(_LOOK_AFTER, context.insist, self._look)

    def _look(self) -> None:
        context, self._timer = self._context, None
        details: dict[str, str] = {}
        waiting: dict[str, int] = {}
        news: list[str] = []
        for flights, lack in self._queue.waiting_for_nodes():
            why = context.secrets.blank(lack.why)
            waiting[why] = waiting.get(why, 0) + len(flights)
            if lack.is_news:
                news.append(why)
            tasks = (context.store.itineraries[flight.itinerary].task for flight in flights)
            details |= dict.fromkeys(filter(None, tasks), WAITS_FOR_A_NODE + why)
        self._note(details)
        if self._slots.has_requests:
            self._wake()
        self.notices = [
            f"Waiting for a node, {count(many, 'flight')}: {why}" for why, many in waiting.items()
        ]
        for why in dict.fromkeys(news).keys() - self._told:
            log.warning("flights wait for a node: %s", why)
            context.signals.operator_needed(f"flights wait for a node: {why}")
        self._told = set(news)
        if (shortage := next((f"Flights wait for a node: {why}" for why in news), None)) != self.shortage:
            self.shortage = shortage
            context.signals.changed("summary", "")

    def _note(self, details: dict[str, str]) -> None:
        deadline = time.monotonic() + TIME_SLICE
        noted = {task.id for task in self._noted.members(TaskState.WORKING)}
        with self._context.store.transaction(durable=False):
            for key in noted | details.keys():
                task = self._tasks.live.get(key)
                if task is None or task.state is not TaskState.WORKING or task.detail == details.get(key):
                    continue
                if key in noted or task.detail is None:
                    self._transitions.update(key, detail=details.get(key))
                    if time.monotonic() > deadline:
                        self._wake()
                        return
