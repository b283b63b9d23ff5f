"""The pre-flight report: what a factory can cost, where work can loop, and where private data can get out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, get_args

from tower.factory.checks.reach import EntryPoint, fed_pipelines, ways_in
from tower.factory.clis import GateStrength, capabilities
from tower.factory.cycles import Chain, cycles
from tower.factory.model import Agent, Factory, Pipeline, Resumer, Trigger
from tower.preflight.bounds import Bounds, bounds
from tower.preflight.exposure import Exposure, exposures
from tower.preflight.leaks import Leak, Leaks
from tower.preflight.vendors import Vendor, vendors

MOST_CYCLES = 20
MOST_LEAKS = 1000


@dataclass(frozen=True)
class Start:
    """An entry point, and the work that can follow from it."""

    kind: Literal["pipeline", "agent"]
    name: str
    trigger: Trigger
    bounds: Bounds
    source_every: float | None = None
    """The seconds between polls of its source, if it has one."""
    nodes: tuple[str, ...] = ()
    lease: float | None = None
    """With `nodes`: the seconds for which a run may spend unseen, once its node is cut off."""


@dataclass(frozen=True)
class Section:
    """One pipeline, or all the entry agents together, since they share their routes."""

    starts: tuple[Start, ...]
    cycles: tuple[Chain, ...]
    more_cycles: bool
    leaks: tuple[Leak, ...]
    """Those that pass unasked come first."""
    more_leaks: bool
    exposures: tuple[Exposure, ...]


@dataclass(frozen=True)
class Gating:
    agent: str
    hooks: GateStrength
    proxied: tuple[str, ...]
    sandbox: bool
    vendors: tuple[Vendor, ...]


@dataclass(frozen=True)
class PreflightReport:
    sections: tuple[Section, ...]
    agents: tuple[Gating, ...]
    taint_enabled: bool
    resumers: tuple[Resumer, ...]


def preflight(factory: Factory) -> PreflightReport:
    by_scope: dict[str | None, list[EntryPoint]] = {}
    for way in ways_in(factory):
        by_scope.setdefault(way.scope, []).append(way)
    leaks = Leaks(factory)
    return PreflightReport(
        tuple(_section(factory, scope, ways, leaks) for scope, ways in by_scope.items()),
        tuple(_gating(factory, agent) for agent in factory.agents.values()),
        factory.taint.enabled,
        tuple(factory.resumers.values()),
    )


def _section(factory: Factory, scope: str | None, ways: Sequence[EntryPoint], leaks: Leaks) -> Section:
    receivers = _receivers(factory, (way.entry for way in ways), scope)
    loops = tuple(islice(cycles(receivers), MOST_CYCLES + 1))
    fed = fed_pipelines(factory, ways)
    pipelines = [*filter(None, (way.pipeline for way in ways)), *fed]
    reached = _with_tasks(factory, receivers, fed)
    paths = leaks.worst_among(reached, pipelines, MOST_LEAKS + 1)
    starts = (
        Start(
            "pipeline",
            way.pipeline.name,
            way.pipeline.trigger,
            bounds(factory, way),
            _poll_period(way.pipeline),
            way.pipeline.nodes,
            factory.cluster.lease if factory.cluster and way.pipeline.nodes else None,
        )
        if way.pipeline
        else Start("agent", way.entry, Trigger(), bounds(factory, way))
        for way in ways
    )
    return Section(
        tuple(starts),
        loops[:MOST_CYCLES],
        len(loops) > MOST_CYCLES,
        paths[:MOST_LEAKS],
        len(paths) > MOST_LEAKS,
        exposures(factory, reached, pipelines),
    )


def _receivers(factory: Factory, entries: Iterable[str], scope: str | None) -> dict[str, list[str]]:
    reached = factory.routes.reachable(entries, scope)
    return {name: [*factory.routes.leaving(name, scope)] for name in factory.agents if name in reached}


def _with_tasks(
    factory: Factory, receivers: Mapping[str, Sequence[str]], fed: Sequence[Pipeline]
) -> dict[str, list[str]]:
    """Add the routes of the pipelines that get tasks. To the gate, a task is a flight to the entry agent."""
    joined: dict[str, list[str]] = {}
    for routes in (receivers, *(_receivers(factory, [each.entry], each.name) for each in fed)):
        for sender, reached in routes.items():
            entries = (factory.pipelines[name].entry for name in factory.agents[sender].adds_tasks)
            joined[sender] = list(dict.fromkeys((*joined.get(sender, ()), *reached, *entries)))
    return joined


def _gating(factory: Factory, agent: Agent) -> Gating:
    strengths = (capabilities(runner.cli).gate for runner in factory.runner_chain(agent.runner))
    weakest = max(strengths, key=get_args(GateStrength).index)
    return Gating(agent.name, weakest, tuple(agent.mcp), agent.sandbox, vendors(factory, agent))


def _poll_period(pipeline: Pipeline) -> float | None:
    return pipeline.source.every if pipeline.source else None
