"""A loaded factory: defaults applied, paths absolute, prompts read and durations in seconds.

A cap of `None` is no cap. This module imports no parser, so that the rules can depend on it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, NoReturn

from tower.factory.clis import Cli
from tower.factory.cluster import ClusterSettings
from tower.factory.graph import RouteGraph
from tower.factory.servers import McpServer
from tower.factory.service_template import Template
from tower.factory.task_source import TaskSource

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Label(StrEnum):
    """How sensitive data is. Compare labels with `exceeds`, and combine them with `join`."""

    PUBLIC = "public"
    INTERNAL = "internal"
    PRIVATE = "private"

    def exceeds(self, clearance: "Label") -> bool:
        """Whether data with this label must not go where the clearance applies."""
        return _RANK[self] > _RANK[clearance]

    def join(self, other: "Label") -> "Label":  # type: ignore[override]
        """The label of data that is made from both."""
        return other if other.exceeds(self) else self

    def __lt__(self, other: object) -> NoReturn:
        raise TypeError("labels do not compare as strings; use `exceeds` or `join`")

    __le__ = __gt__ = __ge__ = __lt__


_RANK = {label: rank for rank, label in enumerate(Label)}


class ScentKind(StrEnum):
    CLAIMED = "claimed"
    STUCK = "stuck"
    DONE = "done"
    AVOID = "avoid"


HALF_LIVES: Mapping[ScentKind, float] = {
    ScentKind.CLAIMED: 10 * MINUTE,
    ScentKind.STUCK: 30 * MINUTE,
    ScentKind.DONE: HOUR,
    ScentKind.AVOID: HOUR,
}


@dataclass(frozen=True)
class Tuning:
    """Settings that are passed to an agent CLI unchanged."""

    model: str | None = None
    effort: str | None = None
    context: str | None = None
    args: tuple[str, ...] | None = None

    def over(self, base: "Tuning") -> "Tuning":
        return Tuning(
            self.model or base.model,
            self.effort or base.effort,
            self.context or base.context,
            base.args if self.args is None else self.args,
        )


@dataclass(frozen=True)
class McpFlag:
    """How a written-out command is told where its MCP configuration is."""

    flag: str
    format: Literal["claude_json", "codex_toml"] = "claude_json"
    prefix: str = ""


Extension = Literal["hooks", "mcp", "plugins", "env"]
"""What a CLI's settings can start outside the gate, and so is loaded only on request."""


@dataclass(frozen=True)
class Runner:
    """A preset for an agent CLI when `cli` is set, else the written-out `command`."""

    name: str
    cli: Cli | None = None
    program: str | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    env_from: tuple[str, ...] = ()
    mcp: McpFlag | None = None
    load: tuple[Extension, ...] = ()
    model: str | None = None
    fallback: str | None = None


@dataclass(frozen=True)
class Passage:
    """A section of a prompt, with the flag values that its enclosing includes require."""

    text: str
    when: tuple[tuple[str, bool], ...] = ()


@dataclass(frozen=True)
class Agent:
    name: str
    work_dir: Path
    description: str = ""
    purpose: str = ""
    prompt: tuple[Passage, ...] = ()
    entry: bool = False
    runner: str | None = None
    tuning: Tuning = Tuning()
    env: Mapping[str, str] = field(default_factory=dict)
    env_from: tuple[str, ...] = ()
    """The defaults' names and its own; those of its runner and servers stay with them."""
    fuel_usd: float | None = None
    """The fuel of an itinerary that starts here: `None` leaves it to the defaults, infinity lifts the cap."""
    timeout: float | None = None
    max_concurrent: int | None = None
    sandbox: bool = False
    writable: tuple[Path, ...] = ()
    loopback_ports: tuple[int, ...] = ()
    read_only: bool = False
    paths: tuple[str, ...] = ("**",)
    recovery: Literal["automatic", "manual", "never"] = "automatic"
    taint: Label = Label.PUBLIC
    clearance: Label = Label.PRIVATE
    trusted_only: bool = False
    deploy: tuple[str, ...] = ()
    call: tuple[str, ...] = ()
    adds_tasks: tuple[str, ...] = ()
    """The pipelines to which it may add tasks."""
    mcp: Mapping[str, McpServer] = field(default_factory=dict)

    def instructions(self, flags: Mapping[str, bool]) -> str:
        return "".join(
            passage.text
            for passage in self.prompt
            if all(flags.get(flag, False) == wanted for flag, wanted in passage.when)
        )


@dataclass(frozen=True)
class Rails:
    """The limits of one itinerary."""

    max_hops: int = 24
    fuel_usd: float | None = 20.0
    max_runs: int = 64
    max_tokens: int | None = None


@dataclass(frozen=True)
class Flag:
    default: bool = False
    description: str = ""


@dataclass(frozen=True)
class Trigger:
    kind: Literal["manual", "start", "every", "cron"] = "manual"
    every: float = 0.0
    cron: str = ""


@dataclass(frozen=True)
class Pipeline:
    name: str
    entry: str
    description: str = ""
    trigger: Trigger = Trigger()
    message: str = ""
    per_itinerary: bool = False
    nodes: tuple[str, ...] = ()
    """Tags of the nodes on which it runs, or `*` for any. Empty for this machine."""
    resumes: bool = False
    overlap: Literal["skip", "allow"] = "skip"
    setup: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    env_from: tuple[str, ...] = ()
    """With `env`, the variables of `setup` and `verify`. The pipeline's agents get neither."""
    copy: tuple[str, ...] = ()
    verify: tuple[tuple[str, ...], ...] = ()
    verify_timeout: float = 1800.0
    source: TaskSource | None = None
    merge: Literal["none", "review", "auto", "pull-request"] = "none"
    remote: str = "origin"
    into: str | None = None
    max_attempts: int = 3
    max_tasks: int | None = None
    """`None` for the factory's `max_concurrent_runs`."""
    protected: tuple[str, ...] = ()
    ends_at: tuple[str, ...] = ()
    rails: Rails = Rails()
    """Its limits: its own settings override its entry agent's fuel, which overrides the defaults."""
    timeout: float | None = None
    flags: Mapping[str, Flag] = field(default_factory=dict)
    """The factory's flags and its own."""
    tunings: Mapping[str, Tuning] = field(default_factory=dict)

    @property
    def pushes_to(self) -> str | None:
        """The remote on which it opens pull requests, if it does."""
        return self.remote if self.merge == "pull-request" else None

    @property
    def checks_work(self) -> bool:
        """Whether Tower verifies or merges what its itineraries make."""
        return bool(self.verify) or self.merge != "none"


@dataclass(frozen=True)
class Resumer:
    """A pipeline with no entry. Its trigger only picks up deferred work that is due."""

    name: str
    trigger: Trigger = Trigger()


@dataclass(frozen=True)
class Rate:
    """Dollars for a million tokens. A missing cache price is the input price."""

    input_usd: float = 0.0
    output_usd: float = 0.0
    cache_read_usd: float | None = None
    cache_write_usd: float | None = None


@dataclass(frozen=True)
class Reserve:
    fuel_usd: float | None = 100.0
    window: float = DAY


@dataclass(frozen=True)
class ToolPolicy:
    """What `[taint.tools]` says of a tool name or glob; `None` leaves the built-in value."""

    outbound: bool | None = None
    result: Label | None = None
    clearance: Label | None = None
    trusted: bool | None = None


@dataclass(frozen=True)
class DenyRule:
    """One `[[taint.deny]]`. An empty list matches everything."""

    tool: str
    to: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    why: str = ""

    def describe(self) -> str:
        return (
            self.tool
            + (f" ({', '.join(self.programs)})" if self.programs else "")
            + (f" to {', '.join(self.to)}" if self.to else "")
            + (f" for {', '.join(self.agents)}" if self.agents else "")
        )


@dataclass(frozen=True)
class AllowRule:
    """One `[[taint.allow]]`. An empty list matches everything."""

    tool: str
    to: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    """For the shell: the programs that the rule covers."""
    up_to: Label = Label.INTERNAL
    trusted_only: bool = False


@dataclass(frozen=True)
class ProgramLists:
    """`[taint.programs]`: globs of programs, as a prompt names them, by how far each can carry data."""

    local: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    outbound: tuple[str, ...] = ()


@dataclass(frozen=True)
class TaintPolicy:
    enabled: bool = True
    workspace: Label = Label.INTERNAL
    private: tuple[str, ...] = ()
    public: tuple[str, ...] = ()
    timeout: float = HOUR
    tools: Mapping[str, ToolPolicy] = field(default_factory=dict)
    allow: tuple[AllowRule, ...] = ()
    deny: tuple[DenyRule, ...] = ()
    unknown_programs: Literal["ask", "build"] = "ask"
    programs: ProgramLists = ProgramLists()
    trusted_hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Factory:
    path: Path
    name: str
    prompt_dir: Path
    notify: tuple[str, ...] = ()
    parks: bool = False
    park_after: float = 10 * MINUTE
    rails: Rails = Rails()
    timeout: float = HOUR
    silent_after: float = 2 * MINUTE
    max_concurrent_runs: int = 4
    max_spawn_generations: int = 1
    max_recovery_attempts: int = 2
    reserve: Reserve = Reserve()
    rates: Mapping[str, Rate] = field(default_factory=dict)
    usd_per_credit: float = 0.01
    flags: Mapping[str, Flag] = field(default_factory=dict)
    runners: Mapping[str, Runner] = field(default_factory=dict)
    agents: Mapping[str, Agent] = field(default_factory=dict)
    pipelines: Mapping[str, Pipeline] = field(default_factory=dict)
    resumers: Mapping[str, Resumer] = field(default_factory=dict)
    routes: RouteGraph = field(default_factory=RouteGraph)
    warn_on_conflict: bool = False
    half_lives: Mapping[ScentKind, float] = field(default_factory=lambda: dict(HALF_LIVES))
    taint: TaintPolicy = TaintPolicy()
    templates: Mapping[str, Template] = field(default_factory=dict)
    cluster: ClusterSettings | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent

    def runner_chain(self, name: str | None) -> list[Runner]:
        """Return a runner and then its fallbacks, in the order in which they are tried."""
        chain: dict[str, Runner] = {}
        while name and name in self.runners and name not in chain:
            chain[name] = self.runners[name]
            name = chain[name].fallback
        return list(chain.values())

    def tuning(self, agent: Agent, pipeline: str | None, runner: Runner | None = None) -> Tuning:
        """A fallback has its own model, and gets the agent's `args` only if it drives the same CLI."""
        declared = self.pipelines.get(pipeline or "")
        override = declared.tunings.get(agent.name) if declared else None
        tuning = override.over(agent.tuning) if override else agent.tuning
        own = self.runners.get(agent.runner or "")
        if own and runner and runner.name != own.name:
            return Tuning(runner.model, args=tuning.args if runner.cli == own.cli else None)
        return tuning.over(Tuning(own.model if own else None))

    def run_timeout(self, agent: Agent, pipeline: str | None) -> float:
        declared = self.pipelines.get(pipeline or "")
        return agent.timeout or (declared.timeout if declared else None) or self.timeout

    def max_tasks(self, pipeline: Pipeline) -> int:
        return pipeline.max_tasks or self.max_concurrent_runs

    def literal_env(self, agent: Agent, runner: Runner) -> dict[str, str]:
        """The agent's values override its own runner's, but not a fallback's, which may choose its provider."""
        return {**runner.env, **agent.env} if runner.name == agent.runner else {**agent.env, **runner.env}

    def own_env_names(self, agent: Agent, runner: Runner | None = None) -> tuple[str, ...]:
        """Return the names from the engine's environment that the agent's own process is given."""
        runner = runner or self.runners.get(agent.runner or "")
        return tuple(dict.fromkeys((*agent.env_from, *(runner.env_from if runner else ()))))

    def env_names(self, agent: Agent) -> tuple[str, ...]:
        """Return every name that must be set for the agent to run, those of its servers included."""
        of_servers = (name for server in agent.mcp.values() for name in server.needs())
        return tuple(dict.fromkeys((*self.own_env_names(agent), *of_servers)))
