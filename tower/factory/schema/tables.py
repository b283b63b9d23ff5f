"""Every table and key of the factory file, as it is written. Defaults come from `model.py`."""

from typing import Literal

from pydantic import (
    ConfigDict,
)

from tower.durations import brief
from tower.factory.clis import Cli
from tower.factory.cluster import ClusterSettings
from tower.factory.model import (
    HALF_LIVES,
    Agent,
    AllowRule,
    Extension,
    Factory,
    McpFlag,
    Pipeline,
    Rails,
    Rate,
    Reserve,
    ScentKind,
    TaintPolicy,
    Trigger,
)
from tower.factory.schema import values as v
from tower.factory.schema.toml_table import TomlTable, key
from tower.factory.servers import McpServer, Transport
from tower.factory.service_template import Template
from tower.factory.task_source import TaskSource


class _Forwarding(TomlTable):
    env_from: list[v.EnvName] = key("Names of variables to pass on from the engine's environment.", [])


class EnvironmentTable(_Forwarding):
    env: dict[v.EnvName, v.Text] = key("Variables with literal values; never credentials.", {})


class _Model(TomlTable):
    model: v.Text | None = key("The model, passed to the CLI as written.")
    effort: v.Text | None = key("The reasoning effort, passed to the CLI as written.")
    context: v.Text | None = key("Copilot's context tier, passed as written.")


class TuningTable(_Model):
    args: list[v.Text] | None = key("Arguments that follow the runner's; a pipeline's follow the agent's.")


class _Confinement(TomlTable):
    sandbox: bool | None = key("Whether runs are confined by bubblewrap. Off unless set.")
    writable: list[v.Word] = key("More folders that a run may write in a sandbox, Tower's or Codex's.", [])
    loopback_ports: list[v.Port] = key("Local ports that a sandboxed run may reach.", [])


class TowerTable(TomlTable):
    name: v.Word | None = key("The factory's name; that of its folder unless set.")
    work_dir: v.Word = key(
        "Where runs work. It is made if missing, unless Tower has seen it exist: then the run fails and names it.",
        ".",
    )
    prompt_dir: v.Word = key("The folder that holds prompt files.", "prompts")
    notify: v.Command | None = key("Run, with one line as its last argument, when the operator is needed.")
    unanswered: Literal["deny", "park"] = key(
        "What becomes of a held call, a question or spent fuel that nobody answers.", "deny"
    )
    park_after: v.Duration = key(
        'How long a run waits for an answer before it is parked, with `unanswered = "park"`.',
        brief(Factory.park_after),
    )


class DefaultsTable(_Model, _Forwarding, _Confinement):
    runner: v.Word | None = key("The runner of each agent that names none.")
    max_hops: v.Limit = key("The depth of an itinerary, in runs.", Rails.max_hops)
    fuel_usd: v.Fuel = key("The dollars that the runs of one itinerary share.", Rails.fuel_usd)
    max_runs: v.Limit = key(
        "The most runs in one itinerary; holds when a runner reports no cost.", Rails.max_runs
    )
    max_tokens: v.Tokens = key("The tokens that the runs of one itinerary share.", "none")
    timeout: v.Duration = key(
        "The longest run, not counting time frozen, held or waiting.", brief(Factory.timeout)
    )
    silent_after: v.Duration = key(
        "A run with no output or tool call for this long is flagged.", brief(Factory.silent_after)
    )
    max_concurrent_runs: v.Limit = key(
        "The most runs alive at once; further flights queue.", Factory.max_concurrent_runs
    )
    max_spawn_generations: v.Count = key(
        "How many spawns may lie between a trigger and a run.", Factory.max_spawn_generations
    )
    max_recovery_attempts: v.Count = key(
        "How often an interrupted flight may be retried.", Factory.max_recovery_attempts
    )


class ReserveTable(TomlTable):
    fuel_usd: v.ReserveFuel = key(
        "The dollars that the whole factory may spend; 0 is no cap.", Reserve.fuel_usd
    )
    window: v.Duration = key("The rolling time over which spending counts.", brief(Reserve.window))


class RateTable(TomlTable):
    input_usd: v.Price = key("Dollars for a million input tokens.", Rate.input_usd)
    output_usd: v.Price = key("Dollars for a million output tokens.", Rate.output_usd)
    cache_read_usd: v.Price | None = key("Dollars for a million read from the cache; else `input_usd`.")
    cache_write_usd: v.Price | None = key("Dollars for a million written to the cache; else `input_usd`.")


class CopilotTable(TomlTable):
    usd_per_credit: v.Price = key("What one of Copilot's credits costs.", Factory.usd_per_credit)


class McpFlagTable(TomlTable):
    flag: v.Word = key("The option that takes the path of the MCP configuration.", ...)
    format: Literal["claude_json", "codex_toml"] = key("The dialect of that file.", McpFlag.format)
    prefix: v.Text = key("Put before the path, such as `@`.", "")


class RunnerTable(EnvironmentTable):
    cli: Literal[Cli, "none"] | None = key("The agent CLI to drive; `none` runs `command` as written.")
    program: v.Word | None = key("Where the CLI is, when it is not on PATH.")
    command: v.Command | None = key("A program and its arguments, in place of `cli`.")
    args: list[v.Text] = key("Arguments that follow those of the preset or command.", [])
    model: v.Word | None = key("Its model as a fallback, and for an agent that names none.")
    fallback: v.Word | None = key("The runner on which its flights fly while it is paused.")
    mcp: McpFlagTable | None = key("How `command` is told where its MCP configuration is.")
    load: list[Extension] = key(
        "What to load from the CLI's own settings, though it runs outside the gate.", []
    )


class OAuthTable(TomlTable):
    client_id: v.Word | None = key("A client that you registered; else Tower registers itself.")
    client_secret: v.Word | None = key("That client's secret, as `${NAME}`.")
    scopes: v.Scopes = key("The scopes to ask for; else those that the server suggests.", [])
    redirect_uri: v.Redirect | None = key("The loopback address that the client was registered with.")


class ServerTable(EnvironmentTable):
    command: v.ProgramOrCommand | None = key("Starts a server that speaks over standard input and output.")
    args: list[v.Text] = key("Arguments that follow `command`.", [])
    cwd: v.Word | None = key("Where `command` runs; else in the run's folder.")
    url: v.Url | None = key("The address of a server that speaks streamable HTTP or SSE.")
    type: Transport | None = key("The transport; found by trying, unless set.")
    headers: dict[v.Word, v.Text] = key("Sent to `url`. `${NAME}` is a variable.", {})
    oauth: OAuthTable = key("Settings for `tower mcp login`.", {})
    tools: v.Matches = key("The tools that the agent may use, as globs.", list(McpServer.tools))
    disabled_tools: v.Matches = key("Tools that it may not use, as globs.", [])
    start_timeout: v.Duration = key("How long it may take to start.", brief(McpServer.start_timeout))
    call_timeout: v.Duration | None = key("How long a call may take; no limit unless set.")
    required: bool = key("Whether a run fails if the server cannot list its tools.", False)
    enabled: bool = key("Whether the agent gets this server.", True)


class AgentTable(TuningTable, EnvironmentTable, _Confinement):
    description: v.Text = key("One line, shown to its peers.", "")
    purpose: v.Text = key("At more length, what it is for.", "")
    prompt: v.Text | None = key("Its instructions.")
    prompt_file: v.Word | None = key("A file in `prompt_dir` that holds its instructions.")
    entry: bool = key("Whether the operator may send straight to it.", False)
    runner: v.Word | None = key("The runner that runs it.")
    work_dir: v.Word | None = key("Where it works, in place of the factory's `work_dir`.")
    fuel_usd: v.Fuel | None = key("The fuel of an itinerary that starts here.")
    timeout: v.Duration | None = key("Its longest run.")
    max_concurrent: v.Limit | None = key("The most of its runs alive at once.")
    access: Literal["read-write", "read-only"] = key("Whether it may edit and claim.", "read-write")
    paths: list[v.Glob] = key("Globs of what it may edit and claim.", list(Agent.paths))
    recovery: Literal["automatic", "manual", "never"] = key("How a cut-off run is retried.", Agent.recovery)
    taint: v.LabelName = key("The lowest label that its runs start with.", Agent.taint.value)
    clearance: v.LabelName = key("The highest label that may be sent to it unasked.", Agent.clearance.value)
    trusted_only: bool = key("Whether untrusted text needs your approval to be sent to it.", False)
    deploy: v.Matches = key("Templates whose services it may register, start, stop and retire.", [])
    call: v.Matches = key("Templates whose services it may see and use.", [])
    adds_tasks: v.Matches = key("Pipelines to which it may add tasks.", [])
    mcp: dict[str, ServerTable] = key("The MCP servers that Tower proxies for it, by name.", {})


class FlagTable(TomlTable):
    default: bool = key("Its value when the sender does not set it.", False)
    description: v.Text = key("What turning it on does.", "")


class SourceTable(EnvironmentTable):
    command: v.Command = key("Prints the tasks, as JSON or Markdown.", ...)
    every: v.Duration = key("The time between its runs.", brief(TaskSource.every))
    timeout: v.Duration = key("It has failed after this long.", brief(TaskSource.timeout))
    trusted: bool = key("Whether no stranger can write what it prints.", TaskSource.trusted)


class PipelineTable(EnvironmentTable):
    entry: v.Word | None = key("The agent that gets the first flight; required, unless `resumes` is set.")
    description: v.Text = key("One line that says what it is for.", "")
    trigger: v.When = key("What starts it.", Trigger.kind)
    message: v.Text = key("The body of a flight that its trigger makes.", "")
    workspace: Literal["shared", "per-itinerary"] = key("`per-itinerary` is a git worktree each.", "shared")
    nodes: v.Tags = key("Tags of the nodes on which it runs, or `*` for any; else this machine.", [])
    resumes: bool = key("Whether it fires only to pick up deferred work that is due.", False)
    overlap: Literal["skip", "allow"] = key(
        "Whether a tick fires while the last one's itinerary is running.", Pipeline.overlap
    )
    routes_from: v.Matches = key("Pipelines whose routes it may use too, with those that they take.", [])
    setup: v.Command | None = key("Run once in a new worktree, before its first run.")
    copied: list[v.InnerPath] = key(
        "Ignored files to copy into each worktree, from the repository's root.", [], alias="copy"
    )
    verify: v.Commands | None = key("A command, or a list of commands, that must exit 0.")
    verify_timeout: v.Duration = key("Verification fails after this long.", brief(Pipeline.verify_timeout))
    merge: Literal["none", "review", "auto", "pull-request"] = key(
        "Whether work is merged when the operator approves, by itself, or by pull request.", Pipeline.merge
    )
    remote: v.Branch = key("The git remote on which pull requests are opened.", Pipeline.remote)
    into: v.Branch | None = key("The target; the branch checked out when a task is added, unless set.")
    source: SourceTable | None = key("A command that prints its tasks, run on a schedule.")
    max_attempts: v.Limit = key("The itineraries that Tower starts for one task.", Pipeline.max_attempts)
    max_tasks: v.Limit | None = key(
        "The most tasks being worked at once; else `max_concurrent_runs`, or its slots."
    )
    protected: list[v.Glob] = key("Globs whose change always needs review, beside the built-in ones.", [])
    ends_at: v.Matches = key("An itinerary that ends with no run of one of these agents has stalled.", [])
    max_hops: v.Limit | None = key("The depth of its itineraries, in runs.")
    fuel_usd: v.Fuel | None = key("The dollars for each of its itineraries.")
    max_runs: v.Limit | None = key("The most runs in each of its itineraries.")
    max_tokens: v.Tokens | None = key("The tokens for each of its itineraries.")
    timeout: v.Duration | None = key("The longest run of an agent that sets no `timeout`.")
    flags: dict[str, FlagTable] = key("Switches for the includes in prompts, by name.", {})
    agents: dict[str, TuningTable] = key("Settings of agents that hold in this pipeline alone.", {})


class RouteTable(TomlTable):
    senders: v.Names = key("The agent or agents that may send.", ..., alias="from")
    to: v.Names = key("The agent or agents that they may send to.", ...)
    mode: Literal["async", "spawn"] = key("`spawn` opens a new itinerary for each flight.", "async")
    depart: Literal["after", "now"] = key("Whether a flight waits for its sender to end.", "after")
    join: Literal["all", "any"] | None = key("Wakes the receiver once, when all or any have sent.")
    timeout: v.Duration | None = key("How long the join waits before it is given up.")
    pipelines: v.Names | None = key("The pipelines that may use it; every itinerary unless set.")


def _half_life(kind: ScentKind) -> str:
    return brief(HALF_LIVES[kind])


class HalfLivesTable(TomlTable):
    claimed: v.Duration = key("The half-life of a claim.", _half_life(ScentKind.CLAIMED))
    stuck: v.Duration = key("The half-life of a `stuck` scent.", _half_life(ScentKind.STUCK))
    done: v.Duration = key("The half-life of a `done` scent.", _half_life(ScentKind.DONE))
    avoid: v.Duration = key("The half-life of an `avoid` scent.", _half_life(ScentKind.AVOID))


class ScentTable(TomlTable):
    on_conflict: Literal["refuse", "warn"] = key("What meets an edit of another's claim.", "refuse")
    half_life: HalfLivesTable = key("How fast each kind of scent fades.", {})


class ToolPolicyTable(TomlTable):
    outbound: bool | None = key("Whether the tool can carry data out.")
    result: v.LabelName | None = key("The label of what it returns.")
    clearance: v.LabelName | None = key("The highest label that may use it unasked.")
    trusted: bool | None = key("Whether no stranger can write what it returns.")


class RuleTable(TomlTable):
    tool: v.Word = key("A tool's name, or a glob.", ...)
    to: v.Matches = key("Destinations, as globs; any unless set.", [])
    agents: v.Matches = key("The agents that it covers; all unless set.", [])
    programs: v.Matches = key("For the shell, the programs that it covers; any unless set.", [])


class DenyTable(RuleTable):
    why: v.Text | None = key("The reason, which the agent is told and the audit records.")


class AllowTable(RuleTable):
    up_to: v.LabelName = key("The highest label that it lets through.", AllowRule.up_to.value)
    trusted_only: bool = key("Whether it leaves out runs that have seen untrusted text.", False)


class ProgramsTable(TomlTable):
    local: list[v.Word] = key("Programs that send nothing and run none of the project's code.", [])
    build: list[v.Word] = key("Programs that count as `shell.build`.", [])
    outbound: list[v.Word] = key("Programs that can send data out, whatever their arguments.", [])


class TaintTable(TomlTable):
    enabled: bool = key("Whether the gate holds calls at all.", TaintPolicy.enabled)
    workspace: v.LabelName = key("The label of ordinary files in the workspace.", TaintPolicy.workspace.value)
    private: list[v.Glob] = key("Globs of private files, beside the built-in ones.", [])
    public: list[v.Glob] = key("Globs of public files.", [])
    trusted_hosts: list[v.HostGlob] = key("Globs of hosts whose text does not mark a run untrusted.", [])
    timeout: v.Duration = key("A prompt unanswered for this long is denied.", brief(TaintPolicy.timeout))
    tools: dict[v.Word, ToolPolicyTable] = key(
        "Terms for a tool's name or a glob; the most specific wins.", {}
    )
    allow: list[AllowTable] = key("Calls that pass without a prompt.", [])
    deny: list[DenyTable] = key("Calls that are refused, whatever else allows them.", [])
    unknown_programs: Literal["ask", "build"] = key(
        "With `build`, an unknown program that is given no host, URL or remote counts as `shell.build`.",
        TaintPolicy.unknown_programs,
    )
    programs: ProgramsTable = key("The project's own tools, by how far each can carry data.", {})


class TemplateTable(EnvironmentTable):
    command: v.Command = key("Starts the service; `{port}` is a free loopback port.", ...)
    subject: v.Word | None = key("What its services serve; the template's name unless set.")
    ready: Literal["register", "port"] = key(
        "Live on calling `ready`, or when its port opens.", Template.ready
    )
    ready_timeout: v.Duration = key("How long it may take to be ready.", brief(Template.ready_timeout))
    stop_timeout: v.Duration = key("The time between SIGTERM and SIGKILL.", brief(Template.stop_timeout))
    work_dir: v.Word | None = key("Where it runs, in place of the factory's `work_dir`.")
    workspace: Literal["shared", "caller"] = key(
        "`caller` serves the worktree of the run that starts it, and stops with that worktree.", "shared"
    )
    sandbox: bool = key("Confine it with bubblewrap; `[defaults]` does not set this.", False)
    writable: list[v.Word] = key("More folders that it may write in its sandbox.", [])
    loopback_ports: list[v.Port] = key("Local ports that it may reach from its sandbox.", [])


class ClusterTable(TomlTable):
    address: v.Scheduler = key("The scheduler, as `tls://HOST:PORT`.", ...)
    keys: v.Word = key("The folder that `tower cluster keys` made.", ...)
    lease: v.Duration = key("A node freezes its runs after this silence.", brief(ClusterSettings.lease))
    give_up_after: v.Duration = key(
        "A silent node's work flies elsewhere after this long.", brief(ClusterSettings.give_up_after)
    )


class DocumentTable(TomlTable):
    """A Tower factory: its agents, the routes between them, and the rails on their work."""

    model_config = ConfigDict(title="Tower factory")

    tower: TowerTable = key("The factory as a whole.", {})
    defaults: DefaultsTable = key("What holds wherever an agent or pipeline says nothing.", {})
    reserve: ReserveTable = key("The cap on the whole factory's spending.", {})
    rates: dict[str, RateTable] = key("Prices by model, in place of the built-in ones.", {})
    copilot: CopilotTable = key("The price of Copilot's credits.", {})
    runners: dict[str, RunnerTable] = key("How runs are started, by name.", {})
    agents: dict[str, AgentTable] = key("The agents, by name.", {})
    pipelines: dict[str, PipelineTable] = key("The ways in, by name.", {})
    flags: dict[str, FlagTable] = key("Switches for the includes in prompts, for every itinerary.", {})
    routes: list[RouteTable] = key("Who may send to whom.", [])
    scent: ScentTable = key("How agents keep out of each other's way.", {})
    taint: TaintTable = key("The labels on data, and the gate.", {})
    templates: dict[str, TemplateTable] = key("The services that may be started, by name.", {})
    cluster: ClusterTable | None = key("The Dask cluster whose nodes serve the pipelines that have `nodes`.")
