"""Fires triggers, and resumes deferred work that has come due."""

import asyncio
from functools import partial

from tower.engine.core.clock import Cancel
from tower.engine.core.context import Context
from tower.engine.flights.dispatcher import Dispatcher
from tower.engine.flights.ticks import next_tick
from tower.engine.flights.time_slices import TimeSlicer
from tower.factory.model import Pipeline, Resumer
from tower.protocol import events
from tower.rules.records import TRIGGER, Flight, FlightState, Itinerary
from tower.rules.refusal import Refusal
from tower.rules.tasks.states import is_under_way

Triggered = Pipeline | Resumer

_ASK_FOR_ROOM_EVERY = 60.0


class Schedules:
    def __init__(self, context: Context, dispatcher: Dispatcher) -> None:
        self._context = context
        self._store = context.store
        self._dispatcher = dispatcher
        self._ticks: dict[str, tuple[str, float]] = context.store.setting("ticks", {})
        """Each scheduled pipeline's trigger and next tick. The tick survives a restart."""
        self._firing = False
        self._started = False
        self._alarms: dict[str, Cancel] = {}
        self._newly_due: list[str] = []
        self._due = TimeSlicer(context)
        context.signals.factory_changed.connect(self._plan)
        context.signals.run_ended.connect(lambda _run: self._plan_deferred())

    def next_firings(self) -> dict[str, float]:
        return {name: at for name, (_, at) in self._ticks.items()} if self._firing else {}

    def fire(self, firing: bool) -> None:
        """Turn the triggers on or off."""
        if firing != self._firing:
            self._firing = firing
            self._plan()

    def _plan(self) -> None:
        context = self._context
        while self._alarms:
            self._alarms.popitem()[1]()
        context.signals.changed("summary", "")
        if not self._firing or not context.factory.agents:
            return
        ticks = {}
        for pipeline in filter(_is_scheduled, self._triggered()):
            trigger, at = self._ticks.get(pipeline.name, ("", 0.0))
            soonest = next_tick(pipeline.trigger, context.clock.now())
            # A clock that has been set back must not delay a tick by more than its period.
            at = min(at, soonest) if trigger == repr(pipeline.trigger) else soonest
            ticks[pipeline.name] = (repr(pipeline.trigger), at)
            self._alarms[pipeline.name] = context.clock.at(at, partial(self._tick_due, pipeline))
        if ticks or self._ticks:
            self._ticks = ticks
            context.attempt(lambda: self._store.set("ticks", ticks))
        self._plan_deferred()
        if not self._started:
            self._started = True
            for pipeline in self._triggered():
                if pipeline.trigger.kind == "start":
                    context.insist(partial(self._fire, pipeline))

    def _triggered(self) -> list[Triggered]:
        factory = self._context.factory
        return [*factory.pipelines.values(), *factory.resumers.values()]

    def _tick_due(self, pipeline: Triggered) -> None:
        context = self._context
        trigger, due = self._ticks[pipeline.name]
        at = next_tick(pipeline.trigger, due)
        if at <= context.clock.now():
            at = next_tick(pipeline.trigger, context.clock.now())
        self._ticks[pipeline.name] = (trigger, at)
        self._alarms[pipeline.name] = context.clock.at(at, partial(self._tick_due, pipeline))

        def tick() -> None:
            with self._store.transaction():
                self._store.set("ticks", self._ticks)
                self._fire(pipeline)

        context.attempt(tick)
        context.signals.changed("summary", "")

    def _fire(self, pipeline: Triggered) -> None:
        store, last = self._store, f"last_fired {pipeline.name}"
        with store.transaction():
            if isinstance(pipeline, Resumer) or pipeline.resumes:
                due = [each for each in self._deferred() if (each.due_at or 0.0) <= self._context.clock.now()]
                self._due.add([partial(self._resume, flight.id) for flight in due])
            elif pipeline.overlap == "skip" and any(
                map(self._goes_on, store.family([store.setting(last, "")]))
            ):
                store.events.add(
                    events.TriggerSkipped(pipeline=pipeline.name, why="its last itinerary is still running")
                )
            elif isinstance(begun := self._dispatcher.begin(pipeline.name, "", {}, by=TRIGGER), Itinerary):
                store.set(last, begun.id)

    def _goes_on(self, itinerary: Itinerary) -> bool:
        task = self._store.tasks.live.get(itinerary.task or "")
        return itinerary.ended_at is None or (task is not None and is_under_way(task))

    def _deferred(self) -> list[Flight]:
        """Work is not resumed while the run that deferred it is alive."""
        flights = self._store.deferred()
        return [flight for flight in flights if flight.sender_run not in self._store.runs.live]

    def _plan_deferred(self) -> None:
        resumers = (each for each in self._triggered() if isinstance(each, Resumer) or each.resumes)
        if not self._firing or not self._context.factory.agents or any(map(_is_scheduled, resumers)):
            return
        for flight in self._deferred():
            if flight.id not in self._alarms:
                self._alarms[flight.id] = self._context.clock.at(
                    flight.due_at or 0.0, partial(self._came_due, flight.id)
                )

    def _came_due(self, key: str) -> None:
        """Many may come due at one moment, as after a restart, so they are gathered first."""
        if not self._newly_due:
            asyncio.get_running_loop().call_soon(self._resume_newly_due)
        self._newly_due.append(key)

    def _resume_newly_due(self) -> None:
        keys, self._newly_due = self._newly_due, []
        self._due.add([partial(self._resume, key) for key in keys])

    def _resume(self, key: str) -> None:
        self._alarms.pop(key, None)
        flight = self._store.flights.live.get(key)
        if not self._firing or flight is None or flight.state is not FlightState.DEFERRED:
            return
        if isinstance(self._dispatcher.resume(flight), Refusal):
            clock = self._context.clock
            self._alarms[key] = clock.at(clock.now() + _ASK_FOR_ROOM_EVERY, partial(self._came_due, key))


def _is_scheduled(pipeline: Triggered) -> bool:
    return pipeline.trigger.kind in ("every", "cron")
