"""The queue: starts queued flights, oldest first, each as soon as nothing blocks it.

Queued flights are indexed by lane, which at home is their agent. Those that wait for fuel, for their worktree or
for the next engine are left out of the index. So a pass costs time for each lane and for each flight
that it acts on, and none for the flights that wait.
"""

import asyncio
import heapq
import time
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
from tower.engine.runs.placement.lacks import ALL_TAKEN, Lack
from tower.engine.runs.placement.router import Delay, Lane, Router
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.runs.sandboxes import Sandboxes
from tower.factory.model import Runner
from tower.rules.flights.dispatch import PASSING, Authorised, has_slot, is_for_a_node
from tower.rules.health.pauses import RunnerPause, why_held
from tower.rules.records import Flight, FlightState, Itinerary
from tower.rules.refusal import Refusal
from tower.store.opening import StoreError

_OF_THIS_ENGINE = frozenset({"missing_env", "sandbox_unavailable"})
"""These depend on this engine's environment, so inherited flights stay queued."""


class _Step(Enum):
    """What came of trying to start a flight."""

    STARTED = auto()
    REFUSED = auto()
    FLIGHT_WAITS = auto()
    """It has left its lane, for a step that wakes the queue."""
    LANE_WAITS = auto()
    HOME_WAITS = auto()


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
        router: Router,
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
        self._router = router
        self._due = False
        self._open = False
        store = context.store
        # With no operator, nobody would start the next engine, and `tower run` would wait for ever.
        self._inherited = {
            key for key, each in store.flights.live.items() if store.itineraries[each.itinerary].attended
        }
        self._stranded: set[str] = set()
        self._launching: str | None = None
        self._by_lane = store.flights.index(self._lane)
        self._unattended = store.flights.index(self._agent_if_unattended)
        fuel.needs_changed.connect(self.regroup)
        worktrees.closed.connect(self.regroup)
        router.slots.changed.connect(self.regroup)
        store.itineraries.listeners.append(self._itinerary_changed)
        context.signals.wake.connect(self._wake)
        context.signals.factory_changed.connect(self._regroup_all)

    def open(self) -> None:
        self._open = True
        self._router.slots.begin()
        self._wake()

    def close(self) -> None:
        self._open = False

    def admits_work(self) -> bool:
        return self._open and not self._itineraries.is_aborting and not self._ground_stop.is_engaged()

    def is_for_the_next_engine(self, flight: Flight) -> bool:
        """Whether a queued flight keeps its place without keeping this engine alive."""
        context, health = self._context, self._runner_health
        pauses = self._pauses_of(flight)
        is_held = pauses and all(
            not health.is_due(runner) and (pause.needs_operator or context.draining)
            for runner, pause in pauses.items()
        )
        is_set_aside = flight.id in self._stranded or self._fuel.has_parked(flight.itinerary)
        if context.stopped or is_set_aside or self._is_withheld(flight) or is_held:
            return True
        lack = self._router.lack(lane) if (lane := self._lane(flight)) else None
        return lack is not None and (lack.is_lasting or (lack.is_news and context.draining))

    def has_remote_work(self) -> bool:
        return any(lane.is_remote for lane in self._by_lane.groups())

    def waiting_for_nodes(self) -> Iterator[tuple[list[Flight], Lack]]:
        for lane in self._by_lane.groups():
            if self._has_room(lane) and (lack := self._router.lack(lane)):
                yield self._by_lane.members(lane), lack
        for key in self._router.slots.unanswered():
            yield self._context.store.pending(key), ALL_TAKEN

    def _pauses_of(self, flight: Flight) -> dict[str, RunnerPause]:
        context = self._context
        on_node = is_for_a_node(context.factory, context.store.itineraries[flight.itinerary])
        return self._runner_health.holding(self._runner_of(flight.to), on_node=on_node)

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
                if not self._pauses_of(flight):
                    continue
                asked_at = self._asked_at(flight)
                untried = [runner for runner, pause in pauses.items() if pause.failed_at < asked_at]
                for runner in untried:
                    self._runner_health.probe_soon(runner)
                if not untried:
                    self._refuse(flight, Refusal("runner_unfit", why_held(pauses)))

    def _refuse_unplaceable(self) -> None:
        """Nor does it wait for ever for a node."""
        for lane in self._by_lane.groups():
            if not (lane.is_remote and self._unattended.count(lane.agent) and self._has_room(lane)):
                continue
            if (lack := self._router.lack(lane)) and lack.is_lasting:
                for flight in filter(self._agent_if_unattended, self._by_lane.members(lane)):
                    if not self._is_of_the_backlog(flight):
                        self._refuse(flight, Refusal("no_node", self._context.secrets.blank(lack.why)))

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

    def _lane(self, flight: Flight) -> Lane | None:
        key = flight.itinerary
        if flight.state is not FlightState.QUEUED or flight.id in self._stranded or self._is_withheld(flight):
            return None
        if self._fuel.needs(key) or self._worktrees.is_busy(key):
            return None
        return self._router.lane(flight.to, self._context.store.itineraries[key])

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

    def _itinerary_changed(self, key: str) -> None:
        """A launch only counts its run, which moves none of the itinerary's other flights to another lane."""
        if key != self._launching:
            self.regroup(key)

    def _regroup_all(self) -> None:
        self._stranded.clear()
        for key in tuple(self._context.store.flights.live):
            self._context.store.flights.regroup(key)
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
        self._refuse_unplaceable()
        self._headroom.look_again()
        deadline = time.monotonic() + TIME_SLICE
        held = sum(run.stands_still for run in self._live_runs.at_home.values())
        blocked: set[Lane] = set()
        is_short = False
        for lane, flight in self._oldest_first(blocked):
            has_place = lane.is_remote or (
                not is_short and has_slot(self._context.factory, alive=self._alive(), held=held)
            )
            step = self._try(flight, lane) if has_place and self._has_room(lane) else _Step.LANE_WAITS
            is_short |= step is _Step.HOME_WAITS
            if step in (_Step.LANE_WAITS, _Step.HOME_WAITS):
                blocked.add(lane)
            # Only after progress, or the next pass could spend its time on the same flights.
            elif time.monotonic() > deadline:
                self._wake()
                return
        self._router.free_idle_slots()
        if not is_short:
            self._headroom.nothing_waits()

    def _oldest_first(self, blocked: set[Lane]) -> Iterator[tuple[Lane, Flight]]:
        """Merge the lanes. The caller may change flights, and add lanes to `blocked`, as it goes."""
        index = self._by_lane
        cursors = sorted((-1, lane) for lane in index.groups())
        while cursors:
            position, lane = heapq.heappop(cursors)
            if lane in blocked or (found := index.next_after(lane, position - 1)) is None:
                continue
            if found[0] == position:
                yield lane, found[1]
            heapq.heappush(cursors, (max(found[0], position + 1), lane))

    def _alive(self) -> int:
        return len(self._live_runs.at_home) + self._worktrees.preparing

    def _has_room(self, lane: Lane) -> bool:
        """Whether the lane's agent and its runner admit another run."""
        agent, health = self._context.factory.agents.get(lane.agent), self._runner_health
        if agent is None:
            return True  # Its flights are refused.
        if agent.max_concurrent is not None and self._live_runs.by_agent[agent.name] >= agent.max_concurrent:
            return False
        return agent.runner not in health.pauses or bool(health.choose(agent.runner, on_node=lane.is_remote))

    def _try(self, flight: Flight, lane: Lane) -> _Step:
        if self._lane(flight) != lane:
            self.regroup(flight.itinerary)
            self._wake()
            return _Step.FLIGHT_WAITS
        try:
            outcome = self._depart(flight, lane)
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

    def _depart(self, flight: Flight, lane: Lane) -> _Step | Refusal:
        itinerary = self._context.store.itineraries[flight.itinerary]
        # Its route was checked when it was sent, and removing the route since does not undo that.
        decision = self._dispatcher.authorise(replace(flight, routed=False), itinerary)
        if isinstance(decision, Refusal):
            return decision
        runner = (
            self._on_node(flight, lane, decision) if lane.is_remote else self._at_home(itinerary, decision)
        )
        if not isinstance(runner, Runner):
            return runner
        if (ready := self._worktrees.readiness(flight.itinerary, decision.agent)) is not True:
            self.regroup(flight.itinerary)
            return ready or _Step.FLIGHT_WAITS
        self._launching = flight.itinerary
        try:
            self._launcher.launch(flight, replace(decision, runner=runner))
        finally:
            self._launching = None
        return _Step.STARTED

    def _on_node(self, flight: Flight, lane: Lane, decision: Authorised) -> Runner | _Step | Refusal:
        found = self._router.route(flight, lane, decision.agent)
        if not isinstance(found, Delay):
            return found
        self.regroup(flight.itinerary)
        return _Step.LANE_WAITS if found is Delay.LANE else _Step.FLIGHT_WAITS

    def _at_home(self, itinerary: Itinerary, decision: Authorised) -> Runner | _Step | Refusal:
        runner = self._runner_health.choose(decision.runner.name) or decision.runner
        sandboxed = decision.agent.sandbox + sum(
            run.agent.sandbox for run in self._live_runs.at_home.values()
        )
        if not self._headroom.admits(alive=self._alive(), sandboxed=sandboxed):
            return _Step.HOME_WAITS
        if (fit := self.fitness(replace(decision, runner=runner))) is not True:
            return fit or _Step.LANE_WAITS
        if itinerary.node is not None:  # Its pipeline no longer has `nodes`.
            with self._context.store.transaction():
                self._context.store.itineraries.put(replace(itinerary, node=None))
        return runner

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
