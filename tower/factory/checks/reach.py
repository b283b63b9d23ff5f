"""Reachability checks: from each entry point, along the routes, to each agent."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

from tower.factory.cycles import Chain, shortest_chains
from tower.factory.model import Agent, Factory, Pipeline
from tower.factory.problems import Finding, Problem, listed, quoted, suggest, warning
from tower.factory.schema import tables
from tower.factory.schema.build import users_of
from tower.factory.schema.prompts import PromptText


@dataclass(frozen=True)
class EntryPoint:
    """A pipeline, or an agent that the operator may send straight to."""

    entry: str
    pipeline: Pipeline | None = None

    @property
    def scope(self) -> str | None:
        return self.pipeline.name if self.pipeline else None

    def __str__(self) -> str:
        return f"pipeline {quoted(self.scope)}" if self.pipeline else f"entry agent {quoted(self.entry)}"


def ways_in(factory: Factory) -> list[EntryPoint]:
    pipelines = [EntryPoint(each.entry, each) for each in factory.pipelines.values()]
    return pipelines + [EntryPoint(name) for name, agent in factory.agents.items() if agent.entry]


def fed_pipelines(factory: Factory, ways: Iterable[EntryPoint]) -> list[Pipeline]:
    """Return the pipelines that can get a task from work that starts here, or from the tasks that it adds."""
    if not any(agent.adds_tasks for agent in factory.agents.values()):
        return []
    fed: dict[str, Pipeline] = {}
    for way in (frontier := list(ways)):
        for agent in sorted(factory.routes.reachable([way.entry], way.scope)):
            for name in factory.agents[agent].adds_tasks:
                if name not in fed:
                    fed[name] = pipeline = factory.pipelines[name]
                    frontier.append(EntryPoint(pipeline.entry, pipeline))
    return list(fed.values())


def _within_itinerary(factory: Factory, way: EntryPoint) -> dict[str, Chain]:
    def receivers(sender: str) -> Iterator[str]:
        return (to for to, edge in factory.routes.leaving(sender, way.scope).items() if not edge.spawn)

    return shortest_chains(way.entry, receivers)


def _reached(factory: Factory) -> dict[str | None, set[str]]:
    """Return the agents that each pipeline can reach, and under `None` those that entry agents can."""
    starts: dict[str | None, list[str]] = {}
    for way in ways_in(factory):
        starts.setdefault(way.scope, []).append(way.entry)
    return {scope: factory.routes.reachable(entries, scope) for scope, entries in starts.items()}


def check_flags(factory: Factory, prompts: Mapping[str, PromptText]) -> Iterator[Finding | Problem]:
    uses = [(agent, flag, blame) for agent, each in prompts.items() for flag, blame in each.flags.items()]
    if not uses:
        return
    reached = _reached(factory)
    declared = {*factory.flags, *(flag for each in factory.pipelines.values() for flag in each.flags)}
    for agent, flag, blame in uses:
        pipelines = factory.pipelines.values()
        lacking = [each.name for each in pipelines if agent in reached[each.name] and flag not in each.flags]
        fix = "declare it under [flags], or in the `flags` of each pipeline that reaches this prompt"
        if flag not in declared:
            yield blame("error", f"no flag is named {quoted(flag)}", suggest(flag, declared, fix))
        elif lacking:
            message = (
                f"flag {quoted(flag)} is not declared by {listed(lacking)}, which can reach {quoted(agent)}"
            )
            yield blame("error", message, fix)


def check_routes(factory: Factory, document: tables.DocumentTable) -> Iterator[Finding]:
    if not (reached := _reached(factory)):
        fix = "set `entry = true` on an agent, or declare a pipeline"
        yield Finding(("agents",), "the factory has no entry point", fix)
        return
    woken = set().union(*reached.values())
    for name in factory.agents:
        if name not in woken:
            fix = "add a route to it, or set `entry = true`"
            yield warning(("agents", name), f"no flight can reach agent {quoted(name)}", fix)
    for name, pipeline in factory.pipelines.items():
        if pipeline.ends_at and reached[name].isdisjoint(pipeline.ends_at):
            message = (
                f"pipeline {quoted(name)} cannot reach {listed(pipeline.ends_at, 'or')}, so it always stalls"
            )
            yield warning(("pipelines", name, "ends_at"), message, "add a route, or change `ends_at`")
    yield from _joins(factory, document)
    for index, route in enumerate(document.routes):
        yield from _writers(factory, index, route)


def _joins(factory: Factory, document: tables.DocumentTable) -> Iterator[Finding]:
    joins = {index: route for index, route in enumerate(document.routes) if route.join}
    for way in ways_in(factory):
        if not joins:
            return
        max_hops = (way.pipeline or factory).rails.max_hops
        near = _within_itinerary(factory, way)
        for index, route in list(joins.items()):
            found = [len(near[sender]) for sender in route.senders if sender in near]
            if not found or (route.pipelines and way.scope not in (users_of(route, document) or ())):
                continue
            needed = 1 + (max(found) if route.join == "all" else min(found))
            if needed > max_hops:
                del joins[index]
                message = f"from {way} this join needs {needed} hops, and `max_hops` is {max_hops}"
                yield warning(("routes", index, "join"), message, f"raise `max_hops` to {needed} or more")


def _writers(factory: Factory, index: int, route: tables.RouteTable) -> Iterator[Finding]:
    if route.mode == "spawn" or (factory.max_concurrent_runs == 1 and not factory.cluster):
        return
    receivers = (factory.agents[name] for name in dict.fromkeys(route.to))
    writers = [agent for agent in receivers if not agent.read_only]
    if pair := next((pair for pair in combinations(writers, 2) if _may_collide(*pair)), None):
        message = f"{listed(agent.name for agent in pair)} are fanned out to write in one workspace"
        fix = 'set `access = "read-only"` on one, or give each its own `paths` or `work_dir`'
        yield warning(("routes", index, "to"), message, fix)


def _may_collide(one: Agent, other: Agent) -> bool:
    """Whether two writers may conflict.

    Different `paths` count as separate, unless either may write anywhere.
    """
    if one.work_dir != other.work_dir or not (one.paths and other.paths):
        return False
    return "**" in (*one.paths, *other.paths) or not set(one.paths).isdisjoint(other.paths)
