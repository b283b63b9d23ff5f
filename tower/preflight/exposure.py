"""Finds the agents in which untrusted text, private data and a way out meet."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tower.factory.model import Agent, Factory, Label, Pipeline
from tower.preflight.leaks import READS_A_FILE, Leaks, Outlet
from tower.rules.calls import NET, SHELL, WEB
from tower.rules.gate import Passed, Use, judge, tool_terms
from tower.rules.policy import deny
from tower.rules.trust import brings_untrusted

_A_STRANGERS_HOST = "stranger.invalid"


@dataclass(frozen=True)
class Exposure:
    agent: str
    untrusted: str
    private: str
    """How each reaches the agent."""
    exits: tuple[Outlet, ...]
    """The outcome at each outbound tool, for a run that has both."""


def exposures(
    factory: Factory, receivers: Mapping[str, Sequence[str]], pipelines: Sequence[Pipeline]
) -> tuple[Exposure, ...]:
    """`receivers` has the agents that some pipelines reach, and those to which each can send."""
    leaks, agents = Leaks(factory, untrusted=True), [factory.agents[name] for name in receivers]

    def spread(origins: Mapping[str, str], label: Label, *, untrusted: bool) -> dict[str, str]:
        def passes(sender: str, to: str) -> bool:
            flight = Use.flight_to(factory.agents[to])
            return isinstance(judge(factory.taint, sender, label, [flight], untrusted=untrusted), Passed)

        return _spread(origins, receivers, passes)

    sourced = {
        each.entry: way
        for each in pipelines
        if (way := _way_in(each)) and not factory.agents[each.entry].trusted_only
    }
    fetched = {agent.name: ", ".join(tools) for agent in agents if (tools := [*_fetchers(factory, agent)])}
    # What comes with every task says more than what an agent might fetch.
    untrusted = spread(fetched, Label.PUBLIC, untrusted=True) | spread(sourced, Label.PUBLIC, untrusted=True)
    declared = leaks.origins(agents, pipelines)
    readers = {
        each.name: declared[each.name] or READS_A_FILE
        for each in agents
        if declared[each.name] or not each.sandbox
    }
    private = spread(readers, Label.PRIVATE, untrusted=False)
    return tuple(
        Exposure(name, untrusted[name], private[name], exits)
        for name in receivers
        if name in untrusted and name in private and (exits := leaks.exits(name))
    )


def _way_in(pipeline: Pipeline) -> str | None:
    """How a stranger's text comes with the pipeline's tasks, if it does."""
    if pipeline.source:
        return None if pipeline.source.trusted else f"the source of {pipeline.name}"
    return f"reviews of the pull requests of {pipeline.name}" if pipeline.pushes_to else None


def _fetchers(factory: Factory, agent: Agent) -> Iterator[str]:
    """The agent's tools whose results can mark a run."""
    policy, rules = factory.taint, deny.rules_for(factory.taint.deny, agent.name)
    refused = {rule.tool for rule in rules if not (rule.to or rule.programs)}
    own = (Use(tool, _A_STRANGERS_HOST, fetches=True) for tool in (WEB, NET if agent.sandbox else SHELL))
    for use in (*own, *(Use(f"{server}.*") for server in agent.mcp)):
        if use.tool not in refused and brings_untrusted(policy, agent, use, tool_terms(policy, use.tool)):
            yield use.tool


def _spread(
    origins: Mapping[str, str], receivers: Mapping[str, Sequence[str]], passes: Callable[[str, str], bool]
) -> dict[str, str]:
    """Add each agent that the data can reach by flights that the gate does not hold."""
    found, queue = dict(origins), deque((name, name) for name in origins)
    while queue:
        sender, first = queue.popleft()
        for to in receivers[sender]:
            if to not in found and passes(sender, to):
                found[to] = f"through {first}: {origins[first]}"
                queue.append((to, first))
    return found
