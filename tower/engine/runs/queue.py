"""The queue: flights depart oldest first, each as soon as nothing stands in its way."""

import asyncio
from collections import Counter
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.core.ground_stop import GroundStop
from tower.engine.core.live_runs import LiveRuns
from tower.engine.flights.dispatcher import Dispatcher
from tower.engine.flights.fuel import Fuel
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.worktrees import Worktrees
from tower.engine.runs.launcher import Launcher
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.runs.sandboxes import Sandboxes
from tower.rules.dispatch import PASSING, Authorised, has_slot
from tower.rules.records import Flight, FlightState
from tower.rules.refusal import Refusal

_AT_A_TIME = 8
"""How many runs start before the loop gets a turn, so that a long queue never delays a Ground Stop."""
_OF_THIS_ENGINE = frozenset({"missing_env", "runner_unfit", "sandbox_unavailable"})
"""These come of how the engine was started, which must not cost the flights that an earlier one accepted."""


class FlightQueue:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        dispatcher: Dispatcher,
        itineraries: Itineraries,
        fuel: Fuel,
        runner_health: RunnerHealth,
        sandboxes: Sandboxes,
        worktrees: Worktrees,
        launcher: Launcher,
        ground_stop: GroundStop,
    ) -> None:
        self._context = context
        self._live_runs = live_runs
        self._dispatcher = dispatcher
        self._itineraries = itineraries
        self._fuel = fuel
        self._runner_health = runner_health
        self._sandboxes = sandboxes
        self._worktrees = worktrees
        self._launcher = launcher
        self._ground_stop = ground_stop
        self._due = False
        self._open = False
        store = context.store
        # With no operator, nobody would start the next engine, and `tower run` would wait for ever.
        self._inherited = {
            key for key, each in store.flights.live.items() if store.itineraries[each.itinerary].attended
        }
        self._stranded: set[str] = set()
        context.signals.wake.connect(self._wake)
        context.signals.factory_changed.connect(self._stranded.clear)
        context.signals.factory_changed.connect(self._wake)

    def open(self) -> None:
        self._open = True
        self._wake()

    def close(self) -> None:
        self._open = False

    def is_for_the_next_engine(self, flight: Flight) -> bool:
        """Whether a queued flight keeps its place without keeping this engine alive."""
        context = self._context
        agent = context.factory.agents.get(flight.to)
        is_paused = agent is not None and agent.runner in self._runner_health.paused_until
        return context.stopped or flight.id in self._stranded or (context.draining and is_paused)

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._context.insist, self._depart_some)

    def _depart_some(self) -> None:
        self._due = False
        if not self._open or self._ground_stop.is_engaged():
            return
        started = 0
        flying = Counter(run.agent.name for run in self._live_runs)
        held = sum(run.held_for is not None for run in self._live_runs)
        for flight in tuple(self._context.store.flights.live.values()):
            if not has_slot(
                self._context.factory, alive=len(self._live_runs.runs) + self._worktrees.preparing, held=held
            ):
                return
            if started == _AT_A_TIME:
                self._wake()
                return
            if self._is_next(flight, flying[flight.to]) and self._depart(flight):
                started += 1
                flying[flight.to] += 1

    def _is_next(self, flight: Flight, flying: int) -> bool:
        """The cheap reasons to wait, which hold up no other flight."""
        if (
            flight.state is not FlightState.QUEUED
            or flight.id in self._stranded
            or self._fuel.needs(flight.itinerary)
        ):
            return False
        agent = self._context.factory.agents.get(flight.to)
        if agent is None:
            return True
        at_its_cap = agent.max_concurrent is not None and flying >= agent.max_concurrent
        return not at_its_cap and agent.runner not in self._runner_health.paused_until

    def _depart(self, flight: Flight) -> bool:
        store = self._context.store
        itinerary = store.itineraries[flight.itinerary]
        # Its edge was checked when it was sent, and a route that has gone since does not take back an answer.
        decision = self._dispatcher.authorise(replace(flight, routed=False), itinerary)
        ready = self._readiness(flight, decision) if isinstance(decision, Authorised) else decision
        if ready is True and isinstance(decision, Authorised):
            self._launcher.launch(flight, decision)
            return True
        if isinstance(ready, Refusal) and ready.code in PASSING:
            self._fuel.review(flight.itinerary)
        elif isinstance(ready, Refusal) and ready.code in _OF_THIS_ENGINE and flight.id in self._inherited:
            kept = replace(ready, message=f"{ready.message}. {flight.id} stays in the queue")
            self._itineraries.refuse(kept, flight.sender, flight.to, flight.itinerary)
            self._stranded.add(flight.id)
        elif isinstance(ready, Refusal):
            with store.transaction():
                self._itineraries.refuse(ready, flight.sender, flight.to, flight.itinerary, fatal=True)
                store.drop_flight(flight, ready.code)
                self._itineraries.settle(flight.itinerary)
        return False

    def _readiness(self, flight: Flight, decision: Authorised) -> Refusal | bool:
        """False while something is being prepared, which wakes the queue when it is done."""
        # First, so that nothing of the runner's is run on a machine that cannot confine it.
        if decision.agent.sandbox and (confinable := self._sandboxes.fitness()) is not True:
            return confinable
        fit = self._runner_health.fitness(
            decision.runner, self._launcher.environment(decision.agent, decision.runner)
        )
        return self._worktrees.readiness(flight.itinerary, decision.agent) if fit is True else fit
