"""The results of the control socket's requests. Times are seconds since the epoch, and an unknown amount is `None`.

Secrets are blanked, but the text is still the agents': clean it before it is shown.
"""

from typing import Any, Literal, NotRequired, TypedDict

Label = Literal["public", "internal", "private"]
RunState = Literal[
    "running",
    "held",
    "frozen",
    "succeeded",
    "failed",
    "timed_out",
    "out_of_fuel",
    "aborted",
    "interrupted",
    "parked",
]
Leaving = Literal["agent", "verify", "blocked", "lost"]
"""Where work goes after a takeover. `lost` blocks it too: the terminal closed before the operator chose."""
MarkKind = Literal["done", "stuck", "avoid"]
Answer = Literal["once", "session", "always", "deny"]


class GroundStopState(TypedDict):
    engaged: bool
    frozen: int
    """How many processes."""
    engine: bool
    """Whether an engine did it, or the client alone."""
    unanswered: list[str]
    """The nodes that were not reached. Each freezes itself at its lease."""


class RunnerPauseRow(TypedDict):
    until: float
    """When it is next probed."""
    why: str
    needs_operator: bool
    fallback: str | None
    """The runner on which its flights fly meanwhile."""


class Summary(TypedDict):
    pid: int
    ground_stop: bool
    frozen: int
    unanswered: list[str]
    """The nodes that have not confirmed the Ground Stop."""
    draining: bool
    detached: bool
    """Whether the engine stays when the last screen leaves."""
    at_rest: bool
    """Nothing can move without the operator."""
    flying: int
    """Live runs."""
    queued: int
    spent_usd: float
    """In the reserve's window."""
    unmetered: int
    """Recent runs whose cost is unknown."""
    reserve_usd: float | None
    window: float
    claims_rejected: int
    paused_runners: dict[str, RunnerPauseRow]
    next_firings: dict[str, float]
    deferred: int
    trouble: str | None
    """A fault of the engine's own, such as a full disk."""
    shortage: str | None
    """Why queued flights wait, when descriptors or memory are short."""
    source_faults: list[str]
    stuck: list[str]
    """Why each held pipeline starts no task, and why each answered run stays parked."""
    last_event: int
    last_friction: int
    """These two only grow: ask for `events` or `friction.summary` again when they do."""


class AgentRow(TypedDict):
    name: str
    description: str
    entry: bool
    runner: str | None
    gate: Literal["fails closed", "best effort", "asks", "off"]
    sandbox: bool
    proxied: list[str]


class FlagRow(TypedDict):
    default: bool
    description: str


class PipelineRow(TypedDict):
    name: str
    entry: str
    description: str
    has_message: bool
    merges: bool
    trigger: str
    flags: dict[str, FlagRow]


class RouteRow(TypedDict):
    """Each of the senders may send to each of the receivers."""

    senders: list[str]
    to: list[str]
    spawn: bool
    pipelines: list[str] | None


class ProblemRow(TypedDict):
    severity: Literal["error", "warning"]
    text: str
    """`factory.toml:12:3: error: …`, with its fix."""
    line: int | None
    source: str | None
    """The text of that line."""


class FactoryView(TypedDict):
    name: str
    path: str
    loaded: bool
    """False until the file has loaded once. After that, errors in `problems` mean that the old one is in use."""
    problems: list[ProblemRow]
    waiting_change: list[str] | None
    """What `reload` would apply."""
    parks: bool
    agents: list[AgentRow]
    pipelines: list[PipelineRow]
    routes: list[RouteRow]
    flags: dict[str, FlagRow]
    templates: list[str]


class ItineraryRow(TypedDict):
    id: str
    pipeline: str | None
    entry: str
    title: str
    state: Literal["flying", "succeeded", "failed", "aborted"]
    parent: str | None
    """The itinerary that spawned it."""
    task: str | None
    started_at: float
    ended_at: float | None
    spent_usd: float | None
    estimated: bool
    fuel_usd: float | None
    tokens: int
    max_tokens: int | None
    unmetered: int
    fault: str | None
    branch: str | None
    private_files: list[str]
    """Files that its runs labelled, and that still carry the label."""
    needs: Literal["fuel", "tokens", "reserve"] | None
    """Set while it waits for the operator to refuel or cancel it."""
    paused: bool
    taken_over: bool
    node: str | None


class RunRow(TypedDict):
    id: str
    agent: str
    itinerary: str
    senders: list[str]
    state: RunState
    held_for: Literal["gate", "help", "fuel"] | None
    doing: str
    """What a live run is doing; for one that has ended, its report or why it ended."""
    node: str | None
    """`None` at home. `pid` is a process of that host."""
    pid: int | None
    exit_code: int | None
    hops_remaining: int
    attempt: int
    runner: str
    cost_usd: float | None
    estimated: bool
    tokens: int | None
    taint: Label
    untrusted: bool
    report: str | None
    silent: bool
    paused: bool
    """By the operator. Its state is then `frozen`."""
    denied: list[str]
    """The distinct tools and destinations that were denied."""
    denied_count: int
    denied_calls: list[str]
    """The newest denied calls, with repeats. `denied_count` may be higher."""
    sandboxed: bool
    conversation: str | None
    """Its CLI's id for the conversation."""
    resumes: str | None
    """The run whose conversation it resumed."""
    started_at: float
    ended_at: float | None


class FlightRow(TypedDict):
    """One that has yet to fly."""

    id: str
    itinerary: str
    sender: str
    to: str
    state: Literal["waiting", "queued", "parked", "deferred"]
    """It waits for its sender to end, for a slot, at a join, or for its time."""
    sent_at: float
    due_at: float | None
    title: str
    """The start of its body, if it is deferred."""


RefusalRow = TypedDict(
    "RefusalRow",
    {"id": str, "at": float, "itinerary": str | None, "code": str, "from": str, "to": str, "message": str},
)


class PromptRow(TypedDict):
    """Identical waiting calls are one prompt, and one answer settles them all."""

    id: str
    run: str
    runs: list[str]
    """Every run that waits on it."""
    agent: str
    task: str | None
    task_title: str | None
    tool: str
    destination: str | None
    taint: Label
    clearance: Label
    trail: list[str]
    untrusted: bool
    untrusted_trail: list[str]
    input: dict[str, Any]
    why: str
    """What makes the call outbound; may be empty."""
    losses: list[str]
    """What it would destroy."""
    grant: str
    """What a session grant would cover, in words."""
    can_widen: bool
    always: list[str]
    """The programs that the answer `always` would add to the factory; empty if it is not offered."""
    files: list[str]
    """Files in the trail that carry a writer's label, for `labels.clear`."""
    count: int
    parked: int
    """How many of its runs are parked."""
    parks: bool
    """At `expires_at` its runs are parked, and the call is not denied."""
    asked_at: float
    expires_at: float | None
    """`None` while the Ground Stop holds the clock, or all its runs are parked."""


def is_above_clearance(prompt: PromptRow) -> bool:
    """A call may also be held for another cause, at or below its clearance."""
    label, clearance = prompt["taint"], prompt["clearance"]
    return label not in ("public", clearance) and clearance != "private"


class QuestionRow(TypedDict):
    id: str
    run: str
    agent: str
    task: str | None
    task_title: str | None
    question: str
    parked: bool
    asked_at: float


class GrantRow(TypedDict):
    id: str
    agent: str
    tool: str
    program: str | None
    destination: str | None
    up_to: Label
    trusted_only: bool
    covers: str


class NotesRow(TypedDict):
    agent: str | None
    """`None` for the factory's logbook."""
    text: str
    taint: str
    trail: list[str]
    untrusted: bool
    untrusted_trail: list[str]


class LabelledFileRow(TypedDict):
    path: str
    taint: Label
    untrusted: bool
    agent: str
    itinerary: str
    at: float


class ScentRow(TypedDict):
    kind: Literal["claimed", "stuck", "done", "avoid"]
    target: str
    intensity: float
    agents: list[str]
    tasks: list[str]
    """The key, or else the id, of each task whose runs left it."""
    project: str


class FadingScentRow(ScentRow):
    """Its strength at time t is `intensity * 2 ** (-(t - at) / half_life)`, and below 0.05 it is gone."""

    id: str
    at: float
    half_life: float | None
    """`None` while it does not fade, because its run is held or frozen."""


Transition = TypedDict(
    "Transition", {"from": str | None, "to": str, "by": str, "at": float, "note": NotRequired[str]}
)


class ServiceRow(TypedDict):
    id: str
    template: str
    name: str
    state: Literal["asleep", "live", "held", "retired"]
    subjects: list[str]
    address: str | None
    running: bool
    history: list[Transition]


class FrictionSummary(TypedDict):
    buckets: list[int]
    """Oldest first."""
    by_signal: dict[str, int]
    by_agent: dict[str, int]


class RunDetails(TypedDict):
    run: RunRow
    briefing: str
    """Its standard input. Past 200 kB it is cut, and says so."""
    trail: list[str]
    untrusted_trail: list[str]
    outcome: str | None
    work_dir: str


class SpendRow(TypedDict):
    pipeline: str | None
    agent: str
    runs: int
    unmetered: int
    usd: float | None
    estimated: bool
    tokens: int


class Status(TypedDict):
    """What `tower status --json` prints. Its rows hold the documented keys of the views above."""

    pid: int | None
    state_dir: str
    ground_stop: bool
    queued: int
    claims_rejected: int
    itineraries: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    flights: list[dict[str, Any]]
    refusals: list[dict[str, Any]]
    prompts: list[dict[str, Any]]
    questions: list[dict[str, Any]]
    tasks: dict[str, int]
    """How many open tasks are in each state."""
    notices: list[str]
    """Whatever else the operator should know: a broken or waiting change, a paused runner, a full disk."""
    more: dict[str, int]
    """How many older rows `itineraries`, `runs` and `refusals` each leave out."""
