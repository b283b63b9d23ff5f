"""The part of a node that starts, reads and signals the processes of runs, services and MCP servers.

A launch is one process tree and its private folder, and is named by a string that the engine chooses.
A command is started by `launch`. A run takes separate steps (`prepare`, `confine` if it is sandboxed, and
`start`), because the engine must label what the run will be given before it can read any of it.
Every launch is ended by `archive` or `discard`, however far it got.
"""

from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tower.factory.model import Runner, Tuning
from tower.factory.servers import McpServer
from tower.node.files.interface import Location
from tower.node.shortage import ShortageError
from tower.process.interface import Exit, Frozen
from tower.process.sandbox import Access
from tower.rules.briefing import Briefing
from tower.rules.calls import Verdict
from tower.rules.taint import Taint
from tower.runners.interface import Hook, Json, Needs, Observation, Prices

Cursor = Mapping[str, int]
"""How many bytes of each output file have been delivered. The engine may add keys of its own."""


class LaunchError(Exception):
    """A launch cannot go on. The message names the cause and the fix."""


class RunnerUnfit(LaunchError):
    """The cause lies in the runner's CLI or its settings."""


class ResourcesShort(LaunchError, ShortageError):
    """Descriptors, memory or processes are short. Nothing has started, and the launch can be tried again."""


@dataclass(frozen=True)
class Variables:
    """What a process gets on top of the node's own scrubbed environment."""

    inherited: Sequence[str] = ()
    """Names whose values come from the node's environment."""
    literal: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ServerSpec:
    """A stdio MCP server. Its `${NAME}` variables take the node's values, which never leave it."""

    declared: McpServer
    factory_dir: Path
    agent: str


@dataclass(frozen=True)
class CommandSpec:
    """A service or a stdio MCP server. Its output is delivered as raw lines."""

    name: str
    argv: tuple[str, ...]
    variables: Variables
    work_dir: str
    parent: str | None = None
    """The launch that this one serves. It is frozen and ended with its parent."""
    takes_input: bool = False
    """Whether `write` feeds its standard input."""
    server: ServerSpec | None = None
    """Gives `argv` and `variables`, and the working folder if it declares one."""


@dataclass(frozen=True)
class SessionSpec:
    """How to parse a run's output and hooks."""

    runner: Runner
    prices: Prices


@dataclass(frozen=True)
class RunSpec:
    name: str
    work_dir: str
    """As declared. The run in `briefing` holds the engine's guess at its `Location`."""
    checkout: Path
    """The agent's own `work_dir`, which a worktree stands in for."""
    session: SessionSpec
    briefing: Briefing
    """Its standard input. The node adds the project instructions that the CLI will not read by itself."""
    variables: Variables
    tuning: Tuning
    factory_dir: Path
    api_url: str
    token: str
    gate_timeout: float
    in_worktree: bool
    """If so, its working folder is made whenever it is missing. See `Launches.note_folders`."""


@dataclass(frozen=True)
class Prepared:
    """What the engine needs to label a run and to plan its sandbox."""

    instructed_by: tuple[str, ...]
    """The real paths of the project instructions, which reach the model without passing a hook."""
    prompt: str | None
    """The whole briefing, if the CLI reads the files that it mentions."""
    needs: Needs = field(default_factory=Needs)
    named_paths: tuple[str, ...] = ()
    """For a sandboxed run, the absolute paths in its command line and environment."""


@dataclass(frozen=True)
class Unresumable:
    """The conversation that a run was to resume is missing or damaged."""

    why: str


@dataclass(frozen=True)
class SandboxTerms:
    """What a sandbox was started with. They stay the same when another engine adopts it."""

    models: Sequence[tuple[str, int]]
    """The hosts and ports that it reaches without being judged."""
    proxy: int
    """The port of the web proxy on its own loopback."""
    ports: Sequence[int]
    """The other ports that lead to the same port outside."""
    hidden: Mapping[str, int | None]
    """See `MountPlan.hidden`."""


@dataclass(frozen=True)
class Inlet:
    """A port of the node's loopback that leads to the same port inside a sandbox."""

    port: int
    ready: str
    """If it is `port`, the port opens only once something listens inside."""


@dataclass(frozen=True)
class SandboxSpec:
    terms: SandboxTerms
    access: Mapping[str, Access]
    replaced: Mapping[str, bytes]
    """Files that the sandbox sees with other contents."""
    label: Taint | None = None
    """The highest label of a package cache that it may be given. With none, it gets an empty one."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """See `MountPlan.sources`."""
    inlet: Inlet | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    """See `MountPlan.links`."""


@dataclass(frozen=True)
class Adopted:
    alive: bool
    pid: int | None
    cursor: Cursor
    """The last that was saved, or else an empty one."""
    sandbox: SandboxTerms | None = None


@dataclass(frozen=True)
class Output:
    """One step of a launch's output."""

    cursor: Cursor
    position: int
    """How many bytes the stream has consumed, over all its files. See `Launches.catch_up`."""
    pid: int | None
    alive: bool
    """False once the processes have gone, though more output may follow."""
    observations: Sequence[Observation] = ()
    """For a run."""
    lines: Sequence[tuple[str, bytes]] = ()
    """For a command: `stdout` or `stderr`, and whole lines from it."""
    mid_block: bool = False
    """The step ended for lack of time, and the next one goes on with what was read together with it."""
    exit: Exit | None = None
    """Set on the last step only."""
    retryable: bool = False
    """The exit says that the program never started, for a reason that `ResourcesShort` covers."""


class Launches(Protocol):
    """The methods that signal, wait or remove accept the name of a launch that does not exist."""

    async def vet(self, runner: Runner, variables: Variables) -> None:
        """Check that a runner's CLI is installed and can be gated, or raise `LaunchError`."""

    async def unset(self, names: Sequence[str]) -> list[str]:
        """Return the names that are not in the node's environment."""

    async def probe_sandbox(self) -> str | None:
        """Return why no sandbox can start on this node, with the fix, or `None` if one can."""

    async def probe_disk(self) -> str | None:
        """Return why the disk has no room for work, with the fix, or `None` if it has."""

    async def note_folders(self, folders: Collection[str], *, existed: Collection[str] = ()) -> None:
        """Remember which working folders exist now, and which are known to have `existed`.

        A launch makes its working folder only if that was never seen. One that has gone is an error.
        """

    async def launch(self, spec: CommandSpec) -> None:
        """Start a command, replacing any failed attempt of the same name."""

    async def prepare_command(self, spec: CommandSpec) -> tuple[str, ...]:
        """Write the folder of a command that is to be confined and started. Returns its `named_paths`."""

    async def prepare(self, spec: RunSpec) -> Prepared | Location | Unresumable:
        """Write a run's folder, replacing any failed attempt. A CLI that has changed is vetted again.

        If the run's location was guessed wrongly, write nothing and return the right one. A right guess
        saves a round trip between one run and the next.
        """

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        """Make a prepared run start inside a sandbox, whose connections wait for `Network.exits`."""

    async def start(self, name: str) -> None:
        """Start a prepared run. Waits while the run is frozen by name."""

    async def names(self) -> list[str]:
        """List the launches that have a folder, including those of earlier engines."""

    async def adopt(self, name: str, session: SessionSpec | None = None) -> Adopted | None:
        """Take over an earlier engine's launch, frozen until `thaw_all`. `None` if it never started."""

    def output(self, name: str, cursor: Cursor) -> AsyncGenerator[Output, None]:
        """Stream a started launch's output from a cursor, with secrets blanked, until its exit.

        A run's files are always parsed from their start. Of what lies before the cursor, only the
        observations that describe the run's state are delivered again. A launch has one reader at a time.
        """

    async def save_cursor(self, name: str, cursor: Cursor) -> None:
        """Keep a cursor for `adopt`. A full disk loses it silently."""

    async def catch_up(self, name: str) -> int:
        """Return the `Output.position` that covers what the launch has written so far, up to one block."""

    async def hook(self, name: str, payload: Json) -> tuple[Hook, int]:
        """Translate a CLI's hook request, and `catch_up`. Any exception denies the call."""

    async def answer(self, name: str, payload: Json, verdict: Verdict) -> Json:
        """Translate the verdict on a hook request into the CLI's dialect."""

    async def carry(self, name: str, payload: Json, reply: Json, words: str) -> Json | None:
        """Add words for the model to the reply to a hook request. `None` if this reply cannot take any."""

    async def unrecorded(self, name: str, phrases: Sequence[str]) -> list[str]:
        """Return the phrases that are not in a CLI's own record of the run's conversation."""

    async def write(self, name: str, data: bytes) -> None:
        """Write to a command's standard input, waiting while it is full."""

    async def briefing(self, name: str, limit: int) -> bytes:
        """Return the start of a run's standard input, whether it is live or archived."""

    async def last_lines(self, name: str, sources: Sequence[str] = ("stderr", "stdout")) -> str:
        """Return the end of the first of these files that holds anything, to say why a launch failed."""

    async def freeze(self, names: Collection[str]) -> None:
        """Freeze launches until `thaw`, whatever `thaw_all` does meanwhile. They need not have started."""

    async def thaw(self, names: Collection[str]) -> None: ...

    async def freeze_all(self) -> Frozen:
        """Freeze every process of the node, jobs included. No program is executed until `thaw_all`."""

    async def thaw_all(self) -> None: ...

    async def end(self, name: str, grace: float = 0.0) -> None:
        """Begin to end a launch, frozen or not: SIGTERM and `grace` seconds if any, then SIGKILL."""

    async def wait(self, name: str) -> Exit:
        """Wait until no process of a launch is left. One that never started has no exit code."""

    async def wait_until_idle(self) -> None:
        """Wait until no launch has a process left."""

    async def owner(self, pid: int) -> str | None:
        """Return the name of the launch or job that a process belongs to.

        While the node has any process, a pid that has gone belongs to "unknown".
        """

    async def archive(self, name: str, token: str, conversation: str, label: Taint | None = None) -> None:
        """Kill what is left of a run, keep its input and output with secrets blanked, and delete the rest.

        They are also blanked in the folder of `conversation`, which is the id of that conversation's first run.
        Its sandbox's package cache is kept for later ones, if `label` says what the run may have put there.
        """

    async def prune_caches(self) -> None:
        """Delete the sandboxes' package caches that are stale, or over the limit on their size."""

    async def discard(self, name: str) -> None:
        """Kill what is left of a launch, adopted or not, and delete its folder and its archive.

        The folder of the conversation that it began goes too.
        """
