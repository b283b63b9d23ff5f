"""The stored record types. A record is immutable: a change is a new record, put in a transaction."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from tower.factory.clis import Cli
from tower.factory.model import Rails
from tower.rules.taint import Taint

OPERATOR = "operator"
TRIGGER = "trigger"
SOURCE = "source"
MOST_FILES_LISTED = 1000
"""The most labelled files shown in an itinerary's row and last event. `tower labels` lists all."""
_KEPT_DENIALS = 20


class ItineraryState(StrEnum):
    FLYING = "flying"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ABORTED = "aborted"


class FlightState(StrEnum):
    WAITING = "waiting"
    """Its sender has yet to end."""
    PARKED = "parked"
    QUEUED = "queued"
    DEFERRED = "deferred"
    FLOWN = "flown"
    DROPPED = "dropped"
    GIVEN_UP = "given_up"
    """Its join was given up; a retry in its itinerary parks it again."""


PENDING = (FlightState.WAITING, FlightState.PARKED, FlightState.QUEUED)


class Resumption(StrEnum):
    """Why a flight goes on with an earlier run's work."""

    OUTAGE = "outage"
    CRASH = "crash"
    ATTEMPT = "attempt"
    """Its task is attempted again."""
    FOLLOW_UP = "follow_up"
    ANSWER = "answer"
    """What a parked run waited for has come."""
    TAKEOVER = "takeover"


class RunState(StrEnum):
    """Whether a running run is also held or frozen is known only to a live engine."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    OUT_OF_FUEL = "out_of_fuel"
    ABORTED = "aborted"
    INTERRUPTED = "interrupted"
    PARKED = "parked"
    """It was ended while it waited for the operator. A later run goes on with its work."""


class ServiceState(StrEnum):
    ASLEEP = "asleep"
    LIVE = "live"
    HELD = "held"
    RETIRED = "retired"


@dataclass(frozen=True)
class Takeover:
    """The operator is working in an itinerary's folder."""

    terminal: str
    """Names the lock that the operator's command holds for as long as it lives."""
    run: str
    """The run whose conversation was opened."""
    ended: tuple[str, ...]
    """The runs that were ended for it."""


@dataclass(frozen=True)
class Itinerary:
    id: str
    entry: str
    rails: Rails
    started_at: float
    pipeline: str | None = None
    title: str = ""
    flags: Mapping[str, bool] = field(default_factory=dict)
    attended: bool = True
    parent: str | None = None
    """The itinerary that spawned it."""
    source: str | None = None
    """The itinerary whose branch it starts from: its parent, or the one that deferred it."""
    generation: int = 0
    state: ItineraryState = ItineraryState.FLYING
    ended_at: float | None = None
    runs: int = 0
    metered: int = 0
    unmetered: int = 0
    estimates: int = 0
    """How many of its runs have a cost, have ended without one, and have only an estimate."""
    spent_usd: float = 0.0
    tokens: int = 0
    past_reserve_usd: float = 0.0
    """How much the operator has allowed it to spend beyond the reserve."""
    visited: tuple[str, ...] = ()
    tree_at_end: str | None = None
    """What its worktree held when work last came back from one of its pipeline's `ends_at`."""
    changed_after_end: bool = False
    """Its files have changed since then, so that visit no longer counts."""
    handed_on: bool = False
    """Its work continues in a spawned or deferred itinerary, so it has not stalled."""
    waves: Mapping[str, int] = field(default_factory=dict)
    """The newest wave that has reached each join."""
    fired: Mapping[str, int] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why it cannot succeed, by the run, rail or join at fault."""
    aborted: bool = False
    repository: str | None = None
    """The checkout that it has a worktree of, for as long as it has one."""
    set_up: bool = False
    warnings: tuple[str, ...] = ()
    """How its worktree falls short of the checkout."""
    branch: str | None = None
    base: str | None = None
    """The commit that its branch started from."""
    paused: bool = False
    """By the operator, so none of its flights starts."""
    takeover: Takeover | None = None
    """While it has one, none of its flights starts, and it neither closes its worktree nor ends."""
    deferrals: int = 0
    """How many jobs it and its descendants have deferred. Only an itinerary with no source counts them."""
    task: str | None = None
    """The task that it is an attempt at."""
    cause: str | None = None
    """Why its task was attempted again."""
    outcome: str | None = None
    """The outcome of its last report, if that gave one."""
    conflicts: tuple[str, ...] = ()
    """The files that conflicted when its task's target was merged into its worktree."""
    spared: int = 0
    """How many of its runs were ended by an outage, and so do not count toward `max_runs`."""
    node: str | None = None
    """The node that has its worktree, or last had it. `None` is the engine's own."""


@dataclass(frozen=True)
class Flight:
    id: str
    itinerary: str
    sender: str
    to: str
    hops: int
    sent_at: float
    state: FlightState = FlightState.QUEUED
    sender_run: str | None = None
    """`None` for the operator's and a trigger's, whatever the agents are called."""
    routed: bool = False
    """It needs an edge. A flight that opens an itinerary, repeats a run or leaves a join does not."""
    taint: Taint = field(default_factory=Taint)
    ancestry: Mapping[str, int] = field(default_factory=dict)
    """For each agent that it descends from, the number of that agent's latest run in the itinerary."""
    join: str | None = None
    wave: int = 0
    """The wave that it brings to its join or, for a further attempt, the one that it is to complete."""
    parts: tuple[str, ...] = ()
    """The flights whose bodies it delivers, when it has none of its own."""
    attempt: int = 1
    repeats: str | None = None
    """The run that it retries."""
    restarts: int = 0
    """How many runs of this attempt an outage has cut off after they had spent tokens or called a tool."""
    due_at: float | None = None
    resumes: str | None = None
    """The run whose conversation it resumes, if that is possible when it starts."""
    reason: Resumption | None = None
    fresh: bool = False
    """It starts a new conversation all the same."""

    @property
    def bodies(self) -> tuple[str, ...]:
        return self.parts or (self.id,)


@dataclass(frozen=True)
class Run:
    id: str
    agent: str
    itinerary: str
    flight: str
    hops_remaining: int
    started_at: float
    work_dir: str
    project: str
    runner: str
    pipeline: str | None = None
    cli: Cli | None = None
    model: str | None = None
    sandboxed: bool = False
    senders: tuple[str, ...] = ()
    attempt: int = 1
    ancestry: Mapping[str, int] = field(default_factory=dict)
    taint: Taint = field(default_factory=Taint)
    state: RunState = RunState.RUNNING
    ending: RunState | None = None
    """The state that Tower is ending it in, stored so that it survives a crash."""
    outcome: str | None = None
    ended_at: float | None = None
    pid: int | None = None
    exit_code: int | None = None
    outage: bool = False
    """It was ended by a fault that is passing or its runner's."""
    cost_usd: float | None = None
    estimated: bool = False
    tokens: int | None = None
    report: str | None = None
    denied: tuple[str, ...] = ()
    hook_heard: bool = False
    paused: bool = False
    """By the operator."""
    shell_since: float | None = None
    """When it first used the shell, after which it may have changed any file."""
    raised_shell_since: float | None = None
    """When it first did so with a label above the workspace's."""
    marked_shell_since: float | None = None
    """When it first did so after it had seen untrusted text."""
    airtime: float = 0.0
    """Seconds of its timeout that were used, as last recorded."""
    conversation: str | None = None
    """Its CLI's id for the conversation."""
    resumes: str | None = None
    """The run whose conversation it resumed."""
    began_in: str | None = None
    """The first run of that conversation."""
    node: str | None = None
    """The node that it flies on. `None` is the engine's own."""

    @property
    def first_run(self) -> str:
        """The id that all runs of one conversation share, known before the CLI gives its own."""
        return self.began_in or self.id


def with_denial(run: Run, kind: str) -> Run:
    """`kind` is a denied call's tool and target, which many calls may share."""
    return replace(run, denied=tuple(dict.fromkeys((*run.denied, kind)))[-_KEPT_DENIALS:])


@dataclass(frozen=True)
class RefusedFlight:
    id: str
    ended_at: float
    code: str
    sender: str
    to: str
    message: str
    itinerary: str | None = None


@dataclass(frozen=True)
class LabelledFile:
    id: str
    """Its real path."""
    taint: Taint
    agent: str
    run: str
    itinerary: str
    at: float
    digest: str | None = None
    """A digest of its contents as Tower last saw them; `None` while a run may still be writing."""
    merged: bool = False
    """It came by a task's merge, so later worktrees have it too. It has no digest until a run writes to it."""


@dataclass(frozen=True)
class Notes:
    id: str
    """The agent's name, or `notes.LOGBOOK`."""
    text: str
    taint: Taint


@dataclass(frozen=True)
class Operation:
    id: str
    request: str
    """A digest of the tool and its arguments."""
    answer: Mapping[str, Any]
    at: float


@dataclass(frozen=True)
class Service:
    id: str
    template: str
    name: str
    subject: str
    registrar: str | None
    """The agent that registered it; `None` for the operator."""
    state: ServiceState = ServiceState.ASLEEP
    running: bool = False
    starts: int = 0
    port: int | None = None
    history: tuple[Mapping[str, Any], ...] = ()
    itinerary: str | None = None
    """The one whose worktree it serves, from when a run starts it there until the worktree closes."""
    node: str | None = None
    """The node of its latest process. `None` is the engine's own."""

    @property
    def launch(self) -> str:
        """Names its latest process, that process's folder and its token."""
        return f"{self.id}.{self.starts}"
