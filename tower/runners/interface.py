"""What the engine needs from a runner. Each agent CLI, and the written-out command, implements it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tower.factory.clis import Capabilities, capabilities
from tower.factory.model import Factory, Rate, Runner, TaintPolicy, Tuning
from tower.rules.calls import Call, Verdict
from tower.rules.health.blame import Failure
from tower.runners.differences import Difference

Json = Mapping[str, Any]
LineKind = Literal["output", "stderr", "message", "call", "result", "error", "note"]


class Unfit(Exception):
    """The runner cannot be used safely, so it pauses. The message names the cause and the fix."""


@dataclass(frozen=True)
class Conversation:
    folder: Path
    """A private folder that every run of the conversation gets. The preset creates it if it needs it."""
    resume: str | None = None
    """The CLI's id for it, if this run resumes it."""


@dataclass(frozen=True)
class Plan:
    """Everything that one run's command line is made from."""

    runner: Runner
    agent: str
    tuning: Tuning
    factory_dir: Path
    work_dir: Path
    checkout: Path
    """The same folder in the user's checkout, which has their ignored settings and their trust.

    It is `work_dir`, unless that is in one of Tower's worktrees.
    """
    folder: Path
    """An empty private folder for the CLI's configuration and side files."""
    instructions: Path
    """A file that holds the agent's instructions."""
    env: Mapping[str, str]
    api_url: str
    """`http://127.0.0.1:PORT`. Hooks post to `/hook`; tools are at `/mcp`, a server's at `/mcp/NAME`."""
    token: str
    servers: tuple[str, ...] = ()
    gate_timeout: float = TaintPolicy.timeout
    sandboxed: bool = False
    writable: tuple[Path, ...] = ()
    """The agent's extra folders, for a CLI that has a sandbox of its own."""
    keep_out: Callable[[Collection[str]], None] = lambda _names: None
    """Keeps files that a preset is about to copy into a worktree out of its commits. Paths are from `work_dir`."""
    conversation: Conversation | None = None


@dataclass(frozen=True)
class Invocation:
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    """Overrides for the run's environment."""
    instructed_by: tuple[str, ...] = ()
    """The real paths of the project instructions and their imports, which reach the model past any hook."""


@dataclass(frozen=True)
class Needs:
    """What a runner must have inside a sandbox."""

    models: tuple[str, ...] = ()
    """The addresses of its model and of its log-in, as URLs or hosts; a host may be a glob."""
    log_in: tuple[Path, ...] = ()
    """Private files that are its own, and so are not hidden."""
    writable: tuple[Path, ...] = ()
    settings: tuple[Path, ...] = ()
    """The paths within those that it must not change, since the operator's own use of the CLI would load them."""
    shown: tuple[Path, ...] = ()
    """A cloud's credentials and ssh-agent's socket, which it can read even inside a hidden folder."""


@dataclass(frozen=True)
class LeftOut:
    """A setting in this file does not take effect under Tower."""

    difference: Difference
    file: Path
    names: tuple[str, ...] = ()
    """Which ones are left out, if others of their kind are not."""


@dataclass(frozen=True)
class Obstacle:
    """Something that keeps runs from starting, such as an unreadable settings file or a managed policy."""

    cause: str
    fix: str


Remark = LeftOut | Obstacle


@dataclass(frozen=True)
class Prices:
    rates: Mapping[str, Rate] = field(default_factory=dict)
    usd_per_credit: float = Factory.usd_per_credit
    model: str | None = None
    """The model that was asked for, to price a stream that does not name one."""


class Line(NamedTuple):
    """Readable text for the transcript; it may hold several lines. A tuple, since those are the quickest to make."""

    kind: LineKind
    text: str
    call: str = ""
    """The CLI's id for the tool call that this is, or is the result of."""
    parent: str = ""
    """If it is a subagent's, the id of the call that started the subagent."""


class Spent(NamedTuple):
    """The run's whole usage so far. `None` is unknown."""

    usd: float | None
    tokens: int | None = None
    estimated: bool = False


@dataclass(frozen=True)
class EditFailed:
    path: str


@dataclass(frozen=True)
class Conversing:
    """The CLI has given the id by which its conversation can be resumed."""

    id: str


@dataclass(frozen=True)
class UnderWay:
    """The model has been called. A CLI calls its first hook before that, so one must have arrived."""


@dataclass(frozen=True)
class Finished:
    """The CLI has given its final result, and has only to exit."""

    ok: bool
    detail: str = ""
    may_resume_for: float = 0.0
    """Seconds that it may wait for background work, whose end would start another turn."""
    still_running: str = ""
    """That work, in the agent's words."""


@dataclass(frozen=True)
class Fault:
    """The run must not go on, because its tools or its gate are not wired."""

    detail: str


Observation = Line | Spent | EditFailed | Conversing | UnderWay | Finished | Failure | Fault


@dataclass(frozen=True)
class Hook:
    """One request from a CLI's hook. Any hook that arrives proves that the hooks are wired."""

    before: Call | None = None
    after: Call | None = None
    result: str = ""
    """What the call in `after` gave the model."""
    observations: tuple[Observation, ...] = ()


class Session(ABC):
    """Reads one run. A new session that is fed the same files again reaches the same state."""

    @abstractmethod
    def read(self, source: str, lines: bytes) -> Iterable[Observation]:
        """Take whole lines from `stdout`, `stderr` or the path of a side file. Never raises."""

    def side_files(self) -> tuple[Path, ...]:
        """More files to follow, which need not exist yet. Asked at the start and after each hook."""
        return ()

    def exited(self, code: int | None) -> Iterable[Observation]:
        """Return what can be determined only after the runner has exited."""
        return ()

    def hook(self, payload: Json) -> Hook:
        """Translate a hook's request. Raising denies the call."""
        raise Unfit("this runner has no hooks; ask with the `gate` tool")

    def answer(self, payload: Json, verdict: Verdict) -> Json:
        """Return the reply to a hook's request, in the CLI's dialect."""
        return {"allowed": verdict.allowed, "message": verdict.message}

    def carry(self, payload: Json, reply: Json, words: str) -> Json | None:
        """Add words for the model to a reply. `None` if they would not reach it, or only a subagent."""
        return None

    def unrecorded(self, phrases: Iterable[str]) -> list[str]:
        """Return the phrases that the CLI's own record of the conversation lacks. May block."""
        return []


class Preset(ABC):
    @property
    def capabilities(self) -> Capabilities:
        return capabilities(None)

    @property
    def home_names(self) -> tuple[str, ...]:
        """Names in the engine's environment that say where the CLI keeps its log-in."""
        return ()

    def vet(self, runner: Runner, env: Mapping[str, str]) -> str | None:
        """Return the CLI's version, or raise `Unfit`. May block; the engine asks once for each program."""
        return None

    def provider(self, runner: Runner, env: Mapping[str, str], folder: Path) -> str | None:
        """Name the provider that a run in `folder` would send its prompts to, for `tower doctor`. May block."""
        return None

    def out_of_sandbox(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterator[str]:
        """Say why its log-in may not work in the sandbox, and what to change."""
        return iter(())

    def inspect(self, runner: Runner, env: Mapping[str, str], folder: Path) -> Iterable[Remark]:
        """Read the settings that a run in `folder` would meet, given the run's environment.

        It writes nothing and never raises. What the runner's `load` brings in is not reported.
        """
        return ()

    def cannot_resume(self, plan: Plan, conversation: str) -> str | None:
        """Say why a conversation cannot be resumed, or return `None`. Asked before `prepare`; may block."""
        return "this runner cannot resume one"

    def own_screen(self, plan: Plan, conversation: str) -> Invocation:
        """Return the command that opens a conversation for the operator, with none of Tower's hooks or tools."""
        raise Unfit("this runner has no screen of its own")

    @abstractmethod
    def prepare(self, plan: Plan) -> Invocation:
        """Write the run's configuration into `plan.folder` and give its command line. May block."""

    def needs(self, plan: Plan) -> Needs:
        """Return what a sandboxed run needs, creating whatever must exist before it can be protected."""
        return Needs()

    @abstractmethod
    def session(self, folder: Path, prices: Prices) -> Session:
        """Return a reader for the run whose configuration is in `folder`."""
