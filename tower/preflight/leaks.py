"""Finds the paths by which private data can reach an outbound tool, using the gate's own rule."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import pairwise, product
from typing import Literal

from tower.factory.clis import capabilities
from tower.factory.cycles import Chain, shortest_chains
from tower.factory.model import Agent, AllowRule, Factory, Label, Pipeline
from tower.rules.calls import BUILD, EDIT, LOCAL_SHELL, NET, READ, SEND, SHELL, WEB
from tower.rules.files.path_labels import has_private_name
from tower.rules.files.paths import globs
from tower.rules.gate import Held, Use, judge, tool_terms

Fate = Literal["disabled", "ungated", "clearance", "rule", "held"]
"""Why a call passes without a prompt, or `held`. `ungated` is a script's own call, seen only if it asks."""

READS_A_FILE = "reads a private file"
_WILDCARD = re.compile(r"\[!?\]?[^]]*\]|[*?]")


@dataclass(frozen=True)
class Outlet:
    tool: str
    fate: Fate
    only: str = ""
    """The programs and destinations that a rule narrows it to."""


@dataclass(frozen=True)
class Leak:
    origin: str
    """How the first agent of the path obtains private data."""
    path: Chain
    held_at: tuple[str, str] | None
    """The flight at which the gate holds the data, if every path has such a flight."""
    exits: tuple[Outlet, ...]
    """The outcome at each outbound tool of the last agent."""

    @property
    def unasked(self) -> bool:
        return self.held_at is None and any(each.fate != "held" for each in self.exits)


class Leaks:
    def __init__(self, factory: Factory, *, untrusted: bool = False) -> None:
        """With `untrusted`, the calls are those of runs that have seen untrusted text."""
        self._factory = factory
        self._judge = partial(judge, untrusted=untrusted)
        self.exits = cache(self._exits_of)
        self._holds = cache(self._holds_flight)

    def worst_among(
        self, receivers: Mapping[str, Sequence[str]], pipelines: Sequence[Pipeline], most: int
    ) -> tuple[Leak, ...]:
        """Return the worst leaks, with unprompted ones first so that truncation never hides one behind held paths."""
        unasked: list[Leak] = []
        held: list[Leak] = []
        for leak in self._among(receivers, pipelines):
            if len(kind := unasked if leak.unasked else held) < most:
                kind.append(leak)
            if len(unasked) == most:
                break
        return (*unasked, *held)[:most]

    def origins(self, agents: Sequence[Agent], pipelines: Sequence[Pipeline]) -> dict[str, str | None]:
        """Say how the factory itself gives each agent private data, if it does."""
        origins = {agent.name: self._declared_origin(agent) for agent in agents}
        for pipeline in pipelines:
            origins[pipeline.entry] = origins[pipeline.entry] or self._origin_in_checks(pipeline)
        return origins

    def _among(self, receivers: Mapping[str, Sequence[str]], pipelines: Sequence[Pipeline]) -> Iterator[Leak]:
        """Find the shortest path that the gate allows from each source to each agent that it can reach."""
        agents = [self._factory.agents[name] for name in receivers]
        origins = self.origins(agents, pipelines)
        # The sandbox hides private files, so these agents get such data only in a flight.
        blind = {agent.name for agent in agents if agent.sandbox and not origins[agent.name]}
        plain = {name for name, origin in origins.items() if not origin}

        def unheld(sender: str) -> Iterator[str]:
            return (to for to in receivers[sender] if not self._holds(sender, to))

        for source, origin in origins.items():
            if source in blind:
                continue
            if exits := self.exits(source):
                yield Leak(origin or READS_A_FILE, (source,), None, exits)
            # A path adds nothing if its last agent has an equally certain source of its own.
            if not (ends := plain if origin else blind):
                continue
            free = shortest_chains(source, unheld)
            for last, path in (shortest_chains(source, receivers.__getitem__) | free).items():
                if last in ends and (exits := self.exits(last)):
                    held = () if last in free else (each for each in pairwise(path) if self._holds(*each))
                    yield Leak(origin or READS_A_FILE, path, next(iter(held), None), exits)

    def _declared_origin(self, agent: Agent) -> str | None:
        policy = self._factory.taint
        if agent.taint is Label.PRIVATE:
            return "starts private"
        for tool in self._tools(agent):
            if tool_terms(policy, tool).result is Label.PRIVATE:
                return f"calls {tool}"
        return "reads the private workspace" if policy.workspace is Label.PRIVATE else None

    def _origin_in_checks(self, pipeline: Pipeline) -> str | None:
        private = globs(self._factory.taint.private)
        copied = next(
            (path for path in pipeline.copy if has_private_name(path) or private.match_file(path)), None
        )
        return f"is told the output of a check that can read {copied}" if copied and pipeline.verify else None

    def _holds_flight(self, sender: str, to: str) -> bool:
        use = Use.flight_to(self._factory.agents[to])
        return isinstance(self._judge(self._factory.taint, sender, Label.PRIVATE, [use]), Held)

    def _tools(self, agent: Agent) -> list[str]:
        """List an agent's built-in and MCP tools, including each that the policy names."""
        policy = self._factory.taint
        named = [*policy.tools, *(rule.tool for rule in policy.allow)]
        judged_by_text = (SHELL, BUILD, LOCAL_SHELL)
        tools = [*((NET,) if agent.sandbox else judged_by_text), WEB, READ, EDIT]
        for server in agent.mcp:
            tools.append(f"{server}.*")
            for prefix, dot, tool in (pattern.partition(".") for pattern in named):
                if dot and fnmatchcase(server, prefix):
                    tools.append(f"{server}.{tool}")
        others = [tool for tool in named if "." not in tool and tool not in (SEND, NET, SHELL, "*")]
        return list(dict.fromkeys((*tools, *others)))

    def _exits_of(self, name: str) -> tuple[Outlet, ...]:
        agent, policy = self._factory.agents[name], self._factory.taint
        has_hooks = all(capabilities(each.cli).has_hooks for each in self._factory.runner_chain(agent.runner))
        exits = []
        for tool in self._tools(agent):
            if not tool_terms(policy, tool).outbound:
                continue
            fate = self._fate(name, Use(tool))
            proxied = tool.partition(".")[0] in agent.mcp
            if fate == "held" and not (has_hooks or agent.sandbox or proxied):
                fate = "ungated"
            exits.append(Outlet(tool, fate))
            if fate == "held":
                covering = (rule for rule in policy.allow if self._lets_through(rule, name, tool))
                exits += (Outlet(tool, "rule", _narrowing(rule)) for rule in covering)
        return tuple(dict.fromkeys(exits))

    def _fate(self, agent: str, use: Use) -> Fate:
        verdict = self._judge(self._factory.taint, agent, Label.PRIVATE, [use])
        if isinstance(verdict, Held):
            return "held"
        if not verdict.outbound:
            return "disabled"
        return "clearance" if verdict.outbound[0][2] == "clearance" else "rule"

    def _lets_through(self, rule: AllowRule, agent: str, tool: str) -> bool:
        """Test one rule in isolation, on calls that are built to match it."""
        alone = replace(self._factory.taint, allow=(rule,))
        uses = (
            Use(tool, _example(to), _example(program))
            for to, program in product(rule.to or "*", rule.programs or "*")
        )
        return any(not isinstance(self._judge(alone, agent, Label.PRIVATE, [use]), Held) for use in uses)


def _example(glob: str) -> str:
    """Return a name that the glob matches."""
    return _WILDCARD.sub(
        lambda match: next((each for each in f"x0{match[0]}" if fnmatchcase(each, match[0])), "x"), glob
    )


def _narrowing(rule: AllowRule) -> str:
    programs, to = ", ".join(rule.programs), ", ".join(rule.to)
    return " ".join(filter(None, (programs, to and f"to {to}")))
