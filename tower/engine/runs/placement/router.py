"""Decides on which node, and with which runner, a queued flight of a pipeline with `nodes` starts."""

from enum import Enum, auto
from typing import NamedTuple

from tower.engine.core.context import Context
from tower.engine.health.node_health import NodeHealth
from tower.engine.runs.launcher import Launcher
from tower.engine.runs.placement import lacks
from tower.engine.runs.placement.lacks import Lack
from tower.engine.runs.placement.node_checks import NodeChecks
from tower.engine.runs.placement.slots import Slots
from tower.engine.runs.runner_health import RunnerHealth
from tower.factory.model import Agent, Runner
from tower.node.cluster import NodeState
from tower.rules.flights.dispatch import is_for_a_node, node_variables
from tower.rules.health.node_health import SANDBOX, needs_from, needs_of_runner, variable_need
from tower.rules.records import Flight, Itinerary
from tower.rules.refusal import Refusal

_TIME_TO_JOIN = 3.0
"""Seconds for which a pipeline may have no node before the operator is told."""


class Lane(NamedTuple):
    """Flights that wait for the same things, so that if the first cannot start, none can."""

    agent: str
    is_remote: bool = False
    node: str = ""
    """Empty until the itinerary has a slot or a worktree there."""
    has_slot: bool = False
    pipeline: str = ""
    entry: str = ""


class Delay(Enum):
    FLIGHT = auto()
    LANE = auto()


class Router:
    def __init__(
        self,
        context: Context,
        slots: Slots,
        *,
        node_health: NodeHealth,
        runner_health: RunnerHealth,
        launcher: Launcher,
    ) -> None:
        self.slots = slots
        self._context = context
        self._node_health = node_health
        self._runner_health = runner_health
        self._launcher = launcher
        self._checks = NodeChecks(context, node_health)
        self._lacking_since: dict[str, float] = {}
        """By pipeline: since when no node has been able to take its work."""
        node_health.changed.connect(slots.ask_again)
        context.signals.factory_changed.connect(slots.ask_again)
        context.signals.factory_changed.connect(self._lacking_since.clear)

    def lane(self, agent: str, itinerary: Itinerary) -> Lane | None:
        """Return `None` while the itinerary is on its way to a node, or off one."""
        if self.slots.has_asked(itinerary.id) or self._node_health.is_moving(itinerary.id):
            return None
        if not is_for_a_node(self._context.factory, itinerary):
            return Lane(agent)
        has_slot = self.slots.has(itinerary.id)
        node = itinerary.node if has_slot or itinerary.repository else None
        return Lane(agent, True, node or "", has_slot, itinerary.pipeline or "", itinerary.entry)

    def route(self, flight: Flight, lane: Lane, agent: Agent) -> Runner | Refusal | Delay:
        """Return the runner for a flight whose itinerary has a slot on a node that is fit for it."""
        if not lane.node:
            if not self.slots.has_room(nodes := self._candidates(lane)):
                return Delay.LANE
            self._lacking_since.pop(lane.pipeline, None)
            self.slots.ask(flight.itinerary, self._tags(lane), nodes, self._node_of_conversation(flight))
            return Delay.FLIGHT
        if not lane.has_slot:
            if not self.slots.has_room(frozenset([lane.node])):
                return Delay.LANE
            self.slots.take(flight.itinerary, lane.node)
        if not isinstance(runner := self._runner_there(flight, lane, agent), Runner):
            return runner
        names = node_variables(self._context.factory, agent, lane.pipeline, runner)
        variables = self._launcher.environment(agent, runner)
        # A CLI that is given by a path may be in the repository, which reaches the node with the first worktree.
        may_be_cloned = "/" in str(runner.program or "") or "PATH" in variables.literal
        is_early = may_be_cloned and not self._context.store.itineraries[flight.itinerary].set_up
        is_fit = self._checks.has_variables(lane.node, names) and (
            # Before the CLI, so that nothing of the runner's is run on a machine that cannot confine it.
            (not agent.sandbox or self._checks.has_sandbox(lane.node))
            and (is_early or self._checks.has_cli(lane.node, runner, variables))
        )
        return runner if is_fit else Delay.LANE

    def free_idle_slots(self) -> None:
        self.slots.review(self._checks.is_checking)

    def lack(self, lane: Lane) -> Lack | None:
        """Say why a lane's flights have no slot."""
        context, status = self._context, self._context.nodes.status()
        if lane.has_slot or not lane.is_remote:
            return None
        if lane.node:
            is_free = self.slots.has_room(frozenset([lane.node]))
            return (
                None if is_free else lacks.why_not_there(lane.node, status, self.slots.nodes.get(lane.node))
            )
        if nodes := self._candidates(lane):
            self._lacking_since.pop(lane.pipeline, None)
            return None if self.slots.has_room(nodes) else lacks.ALL_TAKEN
        matching, health = self.slots.matching(self._tags(lane)), self._node_health
        why = lacks.why_none(self._tags(lane), status, matching, lambda name: health.of(name).why)
        are_unfit = bool(matching) and all(
            node.state is NodeState.REFUSED or health.of(node.name).is_unfit for node in matching
        )
        patience = context.factory.cluster.give_up_after if context.factory.cluster else 0.0
        if (since := self._lacking_since.get(lane.pipeline)) is None:
            since = self._lacking_since[lane.pipeline] = context.clock.now()
            for delay in (_TIME_TO_JOIN, patience):
                context.clock.at(since + delay, context.signals.wake)
        now = context.clock.now()
        is_lasting = are_unfit or now >= since + patience
        is_joining = status.is_connecting or any(node.is_joining for node in matching)
        return Lack(why, is_lasting or (now >= since + _TIME_TO_JOIN and not is_joining), is_lasting)

    def _candidates(self, lane: Lane) -> frozenset[str]:
        """Return the nodes that are fit for all of an itinerary; or, if there are none, for its next run."""
        factory, health = self._context.factory, self._node_health
        matching = self.slots.matching(self._tags(lane)) if self.slots.has_scheduler else []
        up = frozenset(node.name for node in matching if node.state is NodeState.UP and node.slots)
        if not health.conditions or (agent := factory.agents.get(lane.agent)) is None:
            return up
        usable = up - health.unusable(*self._needs(lane, agent))
        able = frozenset(node for node in usable if self._runner_on(node, agent))
        return able - health.unusable(*needs_from(factory, lane.entry, lane.pipeline)) or able

    def _runner_there(self, flight: Flight, lane: Lane, agent: Agent) -> Runner | Refusal | Delay:
        """Choose a runner, unless the itinerary should leave its node. It prefers another node to a fallback."""
        health, key, node = self._node_health, flight.itinerary, lane.node
        if (best := self._runner_health.choose(agent.runner, on_node=True)) is None:
            return Delay.LANE
        lacking = health.lacks(node, self._needs(lane, agent))
        runner = None if lacking else self._runner_on(node, agent)
        if (need := lacking or health.lacks(node, needs_of_runner(best))) is None:
            return best
        if runner and not any(self._runner_on(other, agent) == best for other in self._candidates(lane)):
            return runner
        if self._context.store.itineraries[key].repository is None:
            self.slots.release(key)
            return Delay.FLIGHT
        why = health.of(node).unfit[need].why
        if health.displace(key, why, need):
            return Delay.FLIGHT
        return runner or Refusal("runner_unfit", f"its node {node} is unfit. {why}")

    def _runner_on(self, node: str, agent: Agent) -> Runner | None:
        admitted = self._runner_health.admitted(agent.runner, on_node=True)
        return next((it for it in admitted if not self._node_health.lacks(node, needs_of_runner(it))), None)

    def _needs(self, lane: Lane, agent: Agent) -> list[str]:
        """Return what a run needs of its node, whatever its runner."""
        names = node_variables(self._context.factory, agent, lane.pipeline)
        return [*map(variable_need, names), *([SANDBOX] if agent.sandbox else [])]

    def _tags(self, lane: Lane) -> tuple[str, ...]:
        pipeline = self._context.factory.pipelines.get(lane.pipeline)
        return pipeline.nodes if pipeline else ()

    def _node_of_conversation(self, flight: Flight) -> str | None:
        earlier = self._context.store.runs.get(flight.resumes) if flight.resumes else None
        return earlier.node if earlier else self._context.nodes.name_of(flight.itinerary)
