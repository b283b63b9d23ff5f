"""The queue: starts queued flights, oldest first, each as soon as nothing blocks it.

Queued flights are indexed by agent, and those that wait for fuel or for the next engine are left out
of the index. So a pass costs time for each agent and for each flight that it acts on, and none for
the flights that wait.
"""

import asyncio
import heapq
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from itertools import filterfalse

from tower.engine.core.context import Context, log
from tower.engine.core.ground_stop import GroundStop
from tower.engine.core.live_runs import LiveRuns
from tower.engine.flights.dispatcher import Dispatcher
from tower.engine.flights.fuel import Fuel
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.time_slices import TIME_SLICE
from tower.engine.flights.worktrees import Worktrees
from tower.engine.runs.headroom import Headroom
from tower.engine.runs.launcher import Launcher
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.runs.sandboxes import Sandboxes
from tower.rules.dispatch import PASSING, Authorised, has_slot
from tower.rules.pauses import why_held
from tower.rules.records import Flight, FlightState
from tower.rules.refusal import Refusal
from tower.store.opening import StoreError

_OF_THIS_ENGINE = frozenset({"missing_env", "sandbox_unavailable"})
"""These depend on this engine's environment, so inherited flights stay queued."""


class _Step(Enum):
    """What came of trying to start a flight."""

    STARTED = auto()
    REFUSED = auto()
    FLIGHT_WAITS = auto()
    AGENT_WAITS = auto()
    ALL_WAIT = auto()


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
        headroom: Headroom,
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
        self._headroom = headroom
        self._due = False
        self._open = False
        store = context.store
        # With no operator, nobody would start the next engine, and `tower run` would wait for ever.
        self._inherited = {
            key for key, each in store.flights.live.items() if store.itineraries[each.itinerary].attended
        }
        self._stranded: set[str] = set()
        self._by_agent = store.flights.index(lambda flight: flight.to if self._is_candidate(flight) else None)
        self._unattended = store.flights.index(self._agent_if_unattended)
        fuel.needs_changed.connect(self.regroup)
        context.signals.wake.connect(self._wake)
        context.signals.factory_changed.connect(self._retry_stranded)

    def open(self) -> None:
        self._open = True
        self._wake()

    def close(self) -> None:
        self._open = False

    def admits_work(self) -> bool:
        return self._open and not self._itineraries.is_aborting and not self._ground_stop.is_engaged()

    def is_for_the_next_engine(self, flight: Flight) -> bool:
        """Whether a queued flight keeps its place without keeping this engine alive."""
        context, health = self._context, self._runner_health
        pauses = health.holding(self._runner_of(flight.to))
        is_held = pauses and all(
            not health.is_due(runner) and (pause.needs_operator or context.draining)
            for runner, pause in pauses.items()
        )
        is_set_aside = flight.id in self._stranded or self._fuel.has_parked(flight.itinerary)
        return context.stopped or is_set_aside or self._is_withheld(flight) or bool(is_held)

    def _runner_of(self, name: str) -> str:
        agent = self._context.factory.agents.get(name)
        return (agent and agent.runner) or ""

    def _agent_if_unattended(self, flight: Flight) -> str | None:
        is_queued = flight.state is FlightState.QUEUED
        return (
            flight.to
            if is_queued and not self._context.store.itineraries[flight.itinerary].attended
            else None
        )

    def _refuse_unattended(self) -> None:
        """A plain `tower run` cannot wait for the operator, so it fails once a probe has met the fault."""
        for agent in self._unattended.groups():
            pauses = self._runner_health.holding(self._runner_of(agent))
            if not pauses or not all(pause.needs_operator for pause in pauses.values()):
                continue
            for flight in filterfalse(self._is_of_the_backlog, self._unattended.members(agent)):
                asked_at = self._asked_at(flight)
                untried = [runner for runner, pause in pauses.items() if pause.failed_at < asked_at]
                for runner in untried:
                    self._runner_health.probe_soon(runner)
                if not untried:
                    self._refuse(flight, Refusal("runner_unfit", why_held(pauses)))

    def _asked_at(self, flight: Flight) -> float:
        """Return when a flight was first queued, before the outages that have sent it back."""
        store = self._context.store
        while (run := store.runs.get(flight.repeats or "")) and run.outage and flight.attempt == run.attempt:
            flight = store.flights[run.flight]
        return flight.sent_at

    def _is_of_the_backlog(self, flight: Flight) -> bool:
        store = self._context.store
        root = store.itineraries[flight.itinerary]
        while parent := store.itineraries.get(root.parent or ""):
            root = parent
        task = store.task_of(root.id)
        return task is not None and not task.was_sent

    def _is_candidate(self, flight: Flight) -> bool:
        is_set_aside = flight.id in self._stranded or self._fuel.needs(flight.itinerary)
        return flight.state is FlightState.QUEUED and not is_set_aside and not self._is_withheld(flight)

    def _is_withheld(self, flight: Flight) -> bool:
        store = self._context.store
        if (itinerary := store.itineraries.live.get(flight.itinerary)) is None:
            return False
        task = store.tasks.live.get(itinerary.task or "")
        return itinerary.paused or itinerary.takeover is not None or (task is not None and task.paused)

    def regroup(self, itinerary: str) -> None:
        """Look again at whether an itinerary's flights may start."""
        for flight in self._context.store.pending(itinerary):
            self._context.store.flights.regroup(flight.id)

    def _retry_stranded(self) -> None:
        while self._stranded:
            self._context.store.flights.regroup(self._stranded.pop())
        self._wake()

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._context.insist, self._depart_some)

    def _depart_some(self) -> None:
        self._due = False
        if not self.admits_work():
            self._headroom.nothing_waits()
            return
        self._refuse_unattended()
        deadline = time.monotonic() + TIME_SLICE
        running = Counter(run.agent.name for run in self._live_runs)
        held = sum(run.stands_still for run in self._live_runs)
        blocked: set[str] = set()
        for flight in self._oldest_first(blocked):
            if not has_slot(self._context.factory, alive=self._alive(), held=held):
                break
            if not self._agent_has_room(flight.to, running[flight.to]):
                blocked.add(flight.to)
                continue
            step = self._try(flight)
            if step is _Step.ALL_WAIT:
                return
            if step is _Step.AGENT_WAITS:
                blocked.add(flight.to)
            running[flight.to] += step is _Step.STARTED
            # Only after progress, or the next pass could spend its time on the same flights.
            if step in (_Step.STARTED, _Step.REFUSED) and time.monotonic() > deadline:
                self._wake()
                return
        self._headroom.nothing_waits()

    def _oldest_first(self, blocked: set[str]) -> Iterator[Flight]:
        """Merge the agents' queues. The caller may change flights, and add agents to `blocked`, as it goes."""
        index = self._by_agent
        cursors = sorted((-1, agent) for agent in index.groups())
        while cursors:
            position, agent = heapq.heappop(cursors)
            if agent in blocked or (found := index.next_after(agent, position - 1)) is None:
                continue
            if found[0] == position:
                yield found[1]
            heapq.heappush(cursors, (max(found[0], position + 1), agent))

    def _alive(self) -> int:
        return len(self._live_runs.runs) + self._worktrees.preparing

    def _agent_has_room(self, name: str, running: int) -> bool:
        agent = self._context.factory.agents.get(name)
        if agent is None:
            return True  # Its flights are refused.
        at_its_cap = agent.max_concurrent is not None and running >= agent.max_concurrent
        return not at_its_cap and (
            agent.runner not in self._runner_health.pauses or bool(self._runner_health.choose(agent.runner))
        )

    def _try(self, flight: Flight) -> _Step:
        try:
            outcome = self._depart(flight)
        except (StoreError, OSError):
            raise  # The pass is repeated until the machine lets it through.
        except Exception as error:
            # Left at the head of the queue, this flight would block all the others for ever.
            log.exception("%s could not be started", flight.id)
            outcome = Refusal("failed", f"its run could not be started: {error!r}")
        if isinstance(outcome, _Step):
            return outcome
        if flight.id in self._context.store.flights.live:
            self._refuse(flight, outcome)
        return _Step.REFUSED

    def _depart(self, flight: Flight) -> _Step | Refusal:
        itinerary = self._context.store.itineraries[flight.itinerary]
        # Its route was checked when it was sent, and removing the route since does not undo that.
        decision = self._dispatcher.authorise(replace(flight, routed=False), itinerary)
        if isinstance(decision, Refusal):
            return decision
        decision = replace(
            decision, runner=self._runner_health.choose(decision.runner.name) or decision.runner
        )
        sandboxed = decision.agent.sandbox + sum(run.agent.sandbox for run in self._live_runs)
        if not self._headroom.admits(alive=self._alive(), sandboxed=sandboxed):
            return _Step.ALL_WAIT
        if (fit := self.fitness(decision)) is not True:
            return fit or _Step.AGENT_WAITS
        if (ready := self._worktrees.readiness(flight.itinerary, decision.agent)) is not True:
            return ready or _Step.FLIGHT_WAITS
        self._launcher.launch(flight, decision)
        return _Step.STARTED

    def fitness(self, decision: Authorised) -> Refusal | bool:
        """False while the sandbox or the runner is being checked, which wakes the queue when it is done."""
        # First, so that nothing of the runner's is run on a machine that cannot confine it.
        if decision.agent.sandbox and (confinable := self._sandboxes.fitness()) is not True:
            return confinable
        environment = self._launcher.environment(decision.agent, decision.runner)
        return self._runner_health.is_vetted(decision.runner, environment)

    def _refuse(self, flight: Flight, refusal: Refusal) -> None:
        """Set the flight aside if the cause can pass, and otherwise drop it."""
        store = self._context.store
        if refusal.code in PASSING:
            self._fuel.review(flight.itinerary)
        elif refusal.code in _OF_THIS_ENGINE and flight.id in self._inherited:
            kept = replace(refusal, message=f"{refusal.message}. {flight.id} stays in the queue")
            self._itineraries.refuse(kept, flight.sender, flight.to, flight.itinerary)
            self._stranded.add(flight.id)
            store.flights.regroup(flight.id)
        else:
            with store.transaction():
                self._itineraries.refuse(refusal, flight.sender, flight.to, flight.itinerary, fatal=True)
                store.drop_flight(flight, refusal.code)
                self._itineraries.settle(flight.itinerary)
