"""Decides whether a flight may start."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from math import isinf

from tower.factory.graph import Edge
from tower.factory.model import Agent, Factory, Pipeline, Rails, Runner
from tower.rules.flights.fuel import shortage
from tower.rules.records import Flight, Itinerary
from tower.rules.refusal import GROUND_STOP, Refusal, listing, nearest, quoted

MAX_BODY = 4 * 1024 * 1024
MAX_QUEUED = 10_000

PASSING = frozenset({"ground_stop", "fuel_exhausted", "reserve_exhausted"})
"""Temporary refusals. A queued flight that gets one stays queued."""
RAILS = frozenset(
    {"hops_exhausted", "fuel_exhausted", "run_cap_reached", "reserve_exhausted", "generation_exhausted"}
)
"""Refusals for reaching a limit. An itinerary that gets one has failed."""


@dataclass(frozen=True)
class Conditions:
    """The state of the factory when a flight is checked."""

    stopped: bool = False
    others_pending: int = 0
    """Runs that the itinerary's other flights will start."""
    window_spent_usd: float = 0.0
    environment: Container[str] = ()


@dataclass(frozen=True)
class Authorised:
    agent: Agent
    runner: Runner
    edge: Edge | None
    hops_remaining: int
    """What the run that it starts will have, and that run's flights will carry."""


def authorise(
    factory: Factory, flight: Flight, itinerary: Itinerary, now: Conditions
) -> Authorised | Refusal:
    """Check whether a flight may start.

    Permanent refusals come before temporary ones, so that nobody retries what can never start.
    """
    if now.stopped:
        return GROUND_STOP
    peers = factory.routes.leaving(flight.sender, itinerary.pipeline) if flight.routed else None
    agent = factory.agents.get(flight.to)
    if agent is None:
        known = factory.agents if peers is None else peers
        hint = f"{quoted(flight.to)}{nearest(flight.to, known)}"
        return Refusal(
            "no_such_agent", f"there is no agent {hint}; {flight.sender} may reach: {listing(known)}"
        )
    if peers is not None and flight.to not in peers:
        return Refusal(
            "no_route", f"{flight.sender} has no route to {flight.to}; it may reach: {listing(peers)}"
        )
    edge = peers[flight.to] if peers else None
    # A spawn runs under the fresh limits of the itinerary that it opens.
    cut = _generation(factory, itinerary) if edge and edge.spawn else _rails(flight, itinerary, now)
    if cut is not None:
        return cut
    if shortage(itinerary, factory.reserve, now.window_spent_usd) == "reserve":
        return Refusal(
            "reserve_exhausted",
            f"the factory has spent its reserve of ${factory.reserve.fuel_usd:.2f}; "
            "wait for the window to move on, or raise `fuel_usd` under [reserve]",
        )
    if agent.runner is None:
        return Refusal("no_runner", f"{agent.name} has no runner; set `runner` on it or under [defaults]")
    runner = factory.runners.get(agent.runner)
    if runner is None:
        return Refusal(
            "no_such_runner", f"{agent.name} needs [runners.{agent.runner}], which is not declared"
        )
    needed = _engine_variables(agent) if is_for_a_node(factory, itinerary) else factory.env_names(agent)
    if unset := [name for name in needed if name not in now.environment]:
        return Refusal(
            "missing_env",
            f"{agent.name} needs {listing(unset)} in the engine's environment; set it and restart",
        )
    return Authorised(agent, runner, edge, flight.hops - 1)


def is_for_a_node(factory: Factory, itinerary: Itinerary) -> bool:
    """Whether an itinerary flies on a node of the cluster. An open worktree stays, whatever its pipeline now says."""
    if itinerary.repository and (itinerary.node or itinerary.set_up):
        return itinerary.node is not None
    pipeline = factory.pipelines.get(itinerary.pipeline or "")
    return bool(pipeline and pipeline.nodes)


def node_variables(factory: Factory, agent: Agent, pipeline: str, runner: Runner | None = None) -> list[str]:
    """Return the names that must be set on the node of a run: for the processes that start there."""
    declared = factory.pipelines.get(pipeline)
    names = (
        *agent.env_from,
        *(runner.env_from if runner else ()),
        *(name for server in agent.mcp.values() if not server.url for name in server.needs()),
        *(declared.env_from if declared and declared.setup else ()),
    )
    return list(dict.fromkeys(names))


def _engine_variables(agent: Agent) -> tuple[str, ...]:
    """The engine itself calls the servers that have a URL."""
    return tuple(
        dict.fromkeys(name for server in agent.mcp.values() if server.url for name in server.needs())
    )


def _rails(flight: Flight, itinerary: Itinerary, now: Conditions) -> Refusal | None:
    rails = itinerary.rails
    if flight.hops <= 0:
        return Refusal(
            "hops_exhausted",
            f"the itinerary is {rails.max_hops} runs deep, its `max_hops`; finish and report",
        )
    if spent := shortage(itinerary):
        cap = f"fuel of ${rails.fuel_usd:.2f}" if spent == "fuel" else f"{rails.max_tokens:,} tokens"
        return Refusal(
            "fuel_exhausted", f"the itinerary has spent its {cap}; only the operator can refuel it"
        )
    if itinerary.runs - itinerary.spared + now.others_pending >= rails.max_runs:
        return Refusal(
            "run_cap_reached", f"the itinerary has its `max_runs` of {rails.max_runs} runs; finish and report"
        )
    return None


def _generation(factory: Factory, itinerary: Itinerary) -> Refusal | None:
    if itinerary.generation < factory.max_spawn_generations:
        return None
    return Refusal(
        "generation_exhausted",
        f"spawns may go {factory.max_spawn_generations} deep (`max_spawn_generations`); do the work here",
    )


def planned_runs(pending: Iterable[Flight], *, besides: Flight | None = None) -> int:
    """Count the runs that the pending flights will start. All flights to one join start a single run."""
    planned = {flight.join or flight.id for flight in pending}
    return len(planned - {besides.join or besides.id} if besides else planned)


def runs_remaining(itinerary: Itinerary, pending: Iterable[Flight]) -> int:
    return max(0, itinerary.rails.max_runs + itinerary.spared - itinerary.runs - planned_runs(pending))


def within_limits(body: str, queued: int) -> Refusal | None:
    if len(body.encode()) > MAX_BODY:
        return Refusal("too_large", "a flight's body is at most 4 MB; write it to a file and send the path")
    if queued >= MAX_QUEUED:
        return Refusal(
            "queue_full", f"{MAX_QUEUED:,} flights are waiting already; send it once some have started"
        )
    return None


def may_defer(itinerary: Itinerary) -> Refusal | None:
    """Check whether more work may be deferred.

    Each deferral opens an itinerary with fresh limits, so all deferrals from one trigger count together.
    """
    if itinerary.deferrals < itinerary.rails.max_runs:
        return None
    return Refusal(
        "run_cap_reached",
        f"this work has been deferred {itinerary.deferrals} times, its `max_runs`; finish and report",
    )


@dataclass(frozen=True)
class WayIn:
    entry: str
    pipeline: Pipeline | None
    rails: Rails
    flags: Mapping[str, bool]


def way_in(factory: Factory, target: str, flags: Mapping[str, bool], *, stopped: bool) -> WayIn | Refusal:
    """Resolve the target of a flight from the operator or a trigger.

    It needs an entry point, but no route.
    """
    if stopped:
        return GROUND_STOP
    pipeline = factory.pipelines.get(target)
    if pipeline is None and not (target in factory.agents and factory.agents[target].entry):
        ways = [*factory.pipelines, *(name for name, agent in factory.agents.items() if agent.entry)]
        if target in factory.resumers:
            message = f"{target} has no `entry`, and only picks up deferred work"
            return Refusal("not_an_entry", f"{message}; the entry points are: {listing(ways)}")
        if target in factory.agents:
            return Refusal(
                "not_an_entry", f"{target} lacks `entry = true`; the entry points are: {listing(ways)}"
            )
        hint = f"{quoted(target)}{nearest(target, ways)}"
        return Refusal(
            "no_such_agent", f"there is no pipeline or agent {hint}; the entry points are: {listing(ways)}"
        )
    declared = pipeline.flags if pipeline else factory.flags
    if unknown := next((name for name in flags if name not in declared), None):
        hint = f"{quoted(unknown)}{nearest(unknown, declared)}"
        return Refusal("bad_request", f"{target} has no flag {hint}; its flags are: {listing(declared)}")
    values = {name: flags.get(name, flag.default) for name, flag in declared.items()}
    entry = pipeline.entry if pipeline else target
    return WayIn(entry, pipeline, fresh_rails(factory, pipeline.name if pipeline else None, entry), values)


def fresh_rails(factory: Factory, pipeline: str | None, entry: str) -> Rails:
    """Return the limits of an itinerary that starts at `entry`.

    Only the agent's own pipeline overrides the agent's fuel.
    """
    declared = factory.pipelines.get(pipeline or "")
    rails = declared.rails if declared else factory.rails
    agent = factory.agents.get(entry)
    if agent is None or agent.fuel_usd is None or (declared and declared.entry == entry):
        return rails
    return replace(rails, fuel_usd=None if isinf(agent.fuel_usd) else agent.fuel_usd)


def has_slot(factory: Factory, *, alive: int, held: int) -> bool:
    """Whether another run may start.

    A held run does not count toward the limit, up to twice the limit in all.
    """
    return alive - held < factory.max_concurrent_runs and alive < 2 * factory.max_concurrent_runs
