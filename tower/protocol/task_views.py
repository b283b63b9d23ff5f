"""The results of the requests about tasks. What `views` says of times, amounts and text holds here too."""

from typing import Literal, TypedDict

from tower.protocol.views import Label

TaskStateName = Literal["waiting", "working", "review", "merging", "done", "blocked", "dropped"]


class TaskRow(TypedDict):
    id: str
    key: str | None
    url: str | None
    title: str
    pipeline: str
    state: TaskStateName
    reason: str | None
    detail: str | None
    after: list[str]
    priority: int
    attempts: int
    itineraries: list[str]
    node: str | None
    """Where its attempt flies now, if not at home."""
    branch: str | None
    commit: str | None
    """Its commit on the target, once it is merged."""
    files: list[str]
    added: int
    removed: int
    spent_usd: float | None
    report: str | None
    taint: Label
    untrusted: bool
    into: str | None
    remote: str | None
    """Where `into` is, if it merges by pull request."""
    pull_request: str | None
    """The address of its pull request."""
    pull_fault: str | None
    """Why its pull request cannot be opened or followed."""
    tip: str | None
    """The commit that its diff shows."""
    flaky: bool
    paused: bool
    added_at: float
    changed_at: float


class TaskList(TypedDict):
    tasks: list[TaskRow]
    more: int
    """How many ended tasks it leaves out."""


class AttemptRow(TypedDict):
    itinerary: str
    node: str | None
    state: str
    cause: str | None
    """Why it was started, unless it is the first."""
    fault: str | None
    reports: list[tuple[str, str]]
    """Each run's agent and report, oldest first."""
    runs: list[str]
    set_aside: list[str]
    """The side branches with work that a node had not saved when the attempt left it."""
    spent_usd: float | None
    started_at: float
    ended_at: float | None


class CheckRow(TypedDict):
    result: Literal["passed", "failed", "timed_out", "not_started"]
    command: str
    output: str
    in_queue: bool
    node: str | None
    started_at: float
    ended_at: float


class TaskDetails(TypedDict):
    task: TaskRow
    body: str
    feedback: str
    """What its next attempt will be told."""
    trail: list[str]
    untrusted_trail: list[str]
    repository: str | None
    commits: tuple[str, str] | None
    """The commits before and after its change."""
    attempts: list[AttemptRow]
    checks: list[CheckRow]


class TaskPatch(TypedDict):
    patch: str
    """A unified diff, as git prints it."""
    tip: str | None
    is_cut: bool


class AddedTasks(TypedDict):
    tasks: list[str]
    """The ids of the new tasks."""
    known: list[str]
    """The ids of those that an earlier import added."""
    warnings: list[str]


class ChangedTasks(TypedDict):
    tasks: list[TaskRow]


class MessageRow(TypedDict):
    id: str
    number: int
    itinerary: str
    agent: str | None
    run: str | None
    """The live run that will read it. `None` if it waits for one to start."""


class Told(ChangedTasks):
    """`tasks` holds the task if it was sent back. Otherwise there is a message for each run that is to hear."""

    messages: list[MessageRow]
    follow_up: str | None
    """The flight that was queued, if the work had ended."""


class EditedTask(ChangedTasks):
    warnings: list[str]


class MergeQueueRow(TypedDict):
    id: str
    repository: str
    into: str
    tasks: list[str]
    paused: str | None
    """Why it cannot move, and what to do."""


class Need(TypedDict):
    """One cause for which the operator is needed."""

    cause: str
    """Such as `review`, `prompt` or a blocked task's reason. docs/commands.md lists them all."""
    text: str
    tasks: list[TaskRow]


class WorkSummary(TypedDict):
    since: float
    needs_you: list[Need]
    merged: list[TaskRow]
    done: list[TaskRow]
    """Those that are done with no commit, as in a pipeline that does not merge."""
    failed: list[TaskRow]
    """Those that were blocked or dropped in that time."""
    open: list[TaskRow]
    """Those that are waiting, working or merging."""
    spent_usd: float | None
    usd_per_merged: float | None
