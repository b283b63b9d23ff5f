"""Which of a factory's agents, runners and pipelines are needed at home, and which on a node."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from tower.factory.cluster import ANY_NODE, may_use
from tower.factory.model import Factory, Pipeline


def home_share(factory: Factory) -> Factory:
    """Return the factory without the agents and runners that only nodes use."""
    remote = [each for each in factory.pipelines.values() if each.nodes]
    if not remote:
        return factory
    local = [each for each in factory.pipelines.values() if not each.nodes]
    entries = [name for name, agent in factory.agents.items() if agent.entry]
    away = _reached(factory, remote) - _reached(factory, local) - factory.routes.reachable(entries, None)
    stay = factory.agents.keys() - away
    runners = factory.runners.keys() - (_runners(factory, away) - _runners(factory, stay))
    return _with_only(factory, stay, runners)


def node_share(factory: Factory, tags: Collection[str]) -> Factory:
    """Return the factory with only the pipelines that may use a node, and their agents and runners."""
    pipelines = {name: each for name, each in factory.pipelines.items() if may_use(each.nodes, tags)}
    agents = _reached(factory, pipelines.values())
    return replace(_with_only(factory, agents, _runners(factory, agents)), pipelines=pipelines)


def unserved(factory: Factory, tags_of_nodes: Collection[Collection[str]]) -> list[str]:
    """Return a line for each pipeline that no node could serve, with the fix."""
    lines = []
    for name, pipeline in factory.pipelines.items():
        if pipeline.nodes and not any(may_use(pipeline.nodes, tags) for tags in tags_of_nodes):
            tags = [] if ANY_NODE in pipeline.nodes else pipeline.nodes
            lacks = f"has the tag {' or '.join(tags)}" if tags else "has joined"
            command = f"tower cluster node --tag {tags[0]}" if tags else "tower cluster node"
            lines.append(f"No node {lacks}, so the work of {name} waits. Start one with `{command}`.")
    return lines


def _reached(factory: Factory, pipelines: Iterable[Pipeline]) -> set[str]:
    reached = (name for each in pipelines for name in factory.routes.reachable([each.entry], each.name))
    return factory.agents.keys() & reached


def _runners(factory: Factory, agents: Iterable[str]) -> set[str]:
    return {each.name for name in agents for each in factory.runner_chain(factory.agents[name].runner)}


def _with_only(factory: Factory, agents: Collection[str], runners: Collection[str]) -> Factory:
    return replace(
        factory,
        agents={name: each for name, each in factory.agents.items() if name in agents},
        runners={name: each for name, each in factory.runners.items() if name in runners},
    )
