"""The stored records of tasks and their checks."""

from dataclasses import dataclass, field
from enum import StrEnum

from tower.factory.model import Label
from tower.rules.records import OPERATOR
from tower.rules.taint import Taint

MOST_OPEN_TASKS = 10_000
FETCHED = "refs/tower/remotes/"
"""Where Tower keeps its copies of a remote's branches, apart from the operator's."""


class TaskState(StrEnum):
    WAITING = "waiting"
    WORKING = "working"
    REVIEW = "review"
    MERGING = "merging"
    DONE = "done"
    BLOCKED = "blocked"
    DROPPED = "dropped"


class Reason(StrEnum):
    """Why a task needs the operator."""

    # It is blocked.
    AGENT = "agent"
    VERIFY = "verify"
    CONFLICT = "conflict"
    NO_CHANGE = "no_change"
    RUN_FAILED = "run_failed"
    CANCELLED = "cancelled"
    TAKEOVER = "takeover"
    DEPENDENCY = "dependency"
    MERGE = "merge"
    REVIEWER = "reviewer"
    # It is in review, though its pipeline merges by itself.
    NO_OUTCOME = "no_outcome"
    DENIED = "denied"
    PROTECTED = "protected"
    PRIVATE = "private"
    INHERITED = "inherited"
    CHANGED = "changed"
    # It is in review, or is blocked because its entry agent is `trusted_only`.
    UNTRUSTED = "untrusted"


@dataclass(frozen=True)
class Publication:
    """How far a task has got with its pull request. Each step is stored before or after it, and can be repeated."""

    branch: str
    """Its branch on the remote."""
    tip: str | None = None
    commit: str | None = None
    """The task's `tip` that was last to be pushed, and the commit made of it. Both are stored before the push."""
    is_published: bool = False
    """That commit is pushed, and the pull request describes it."""
    was_proposed: bool = False
    """GitHub has been asked to open it, so it may exist though it has no `number` here."""
    number: int | None = None
    url: str | None = None
    is_closed: bool = False
    answered: tuple[str, ...] = ()
    """The failures, conflicts and reviews that have had their attempt."""
    fault: str | None = None
    """Why its last step failed. It is tried again."""


@dataclass(frozen=True)
class Task:
    """A piece of work. Its body, and the words for its next attempt, are stored apart as `TaskText`."""

    id: str
    title: str
    pipeline: str
    added_at: float
    changed_at: float
    """When its state last changed. For a task that is merging, this is its place in the queue."""
    key: str | None = None
    url: str | None = None
    """The address of the item that it was imported from."""
    state: TaskState = TaskState.WAITING
    reason: Reason | None = None
    detail: str | None = None
    after: tuple[str, ...] = ()
    """The ids of the tasks that must be done first."""
    priority: int = 0
    origin: str | None = None
    """For a task that an agent added, the first itinerary of the trigger that it comes from."""
    added_by: str = OPERATOR
    """The operator, a trigger, a source or an agent."""
    added_in: str | None = None
    """The itinerary that added, spawned or deferred it."""
    was_sent: bool = False
    """It stands for a flight, and so began without waiting in the backlog."""
    reverts: str | None = None
    """The merged task whose commit it undoes."""
    taint: Taint = field(default_factory=Taint)
    admitted: bool = False
    """The operator has let its next attempt give untrusted text to an agent that is `trusted_only`."""
    attempts: int = 0
    attempts_used: int = 0
    """The attempts that count toward `max_attempts`: those since the operator last sent it back."""
    itineraries: tuple[str, ...] = ()
    spent_usd: float | None = None
    report: str | None = None
    repository: str | None = None
    into: str | None = None
    """The target branch."""
    remote: str | None = None
    """Where the target is, if it merges by pull request."""
    pull: Publication | None = None
    branch: str | None = None
    base: str | None = None
    """The commit that its change is measured from."""
    tip: str | None = None
    """The commit of its branch that was last measured, and so the one that an approval covers.

    Once it is squashed, this is its commit on the target, and `base` is that commit's parent.
    """
    files: tuple[str, ...] = ()
    added: int = 0
    removed: int = 0
    commit: str | None = None
    """Its commit on the target."""
    flaky: bool = False
    has_unseen_commits: bool = False
    """Its branch was merged by hand with commits that were never measured, so its whole change is unknown."""
    paused: bool = False
    """No attempt, check or merge of it starts until the operator resumes it."""
    ended_at: float | None = None
    """Set once it is done or dropped."""

    @property
    def last_attempt(self) -> str:
        """The id of its newest itinerary; empty if it has none."""
        return self.itineraries[-1] if self.itineraries else ""

    @property
    def target_ref(self) -> str:
        return fetched_ref(self.remote, str(self.into)) if self.remote else f"refs/heads/{self.into}"

    @property
    def target(self) -> str | None:
        """Its target as the node takes it: a local branch's name, or the ref of a fetched one."""
        return self.target_ref if self.remote else self.into

    @property
    def is_private(self) -> bool:
        return self.taint.label is Label.PRIVATE

    @property
    def is_untrusted(self) -> bool:
        return self.taint.untrusted


def fetched_ref(remote: str, branch: str) -> str:
    return f"{FETCHED}{remote}/{branch}"


def branch_ref(branch: str) -> str:
    """Return the full name of a local branch. That of a fetched one is full already."""
    return branch if branch.startswith(FETCHED) else f"refs/heads/{branch}"


def dropped_ref(task: str) -> str:
    """Return the ref that keeps a dropped task's commits."""
    return f"refs/tower/dropped/{task}"


@dataclass(frozen=True)
class TaskText:
    id: str
    """The task's id."""
    body: str = ""
    feedback: str = ""
    """What the next attempt is told: the operator's words, a failed check or a conflict."""
    told: str = ""
    """The part of `feedback` that comes from the operator."""
    cause: str = ""
    """Why there is to be another attempt, in one line."""
    fresh: bool = False
    """That attempt is to start a new conversation."""


@dataclass(frozen=True)
class ImportedItem:
    """An item of a backlog file that became a task. It is never pruned, so that the item is never added again."""

    id: str
    heading: str
    """These two are its `repeats.ItemDigests`."""
    task: str


@dataclass(frozen=True)
class SourcedItem:
    """An item that a pipeline's source has listed. It is never pruned either."""

    id: str
    heading: str
    """These two are its `sources.ListedItem.identity`."""
    pipeline: str
    task: str
    fields: tuple[str, ...]
    """The digests of its fields, as its task last took them. Empty if this source did not add that task."""
    is_gone: bool = False
    """Its task was dropped because the source no longer listed it."""
    was_paused: bool = False
    """The operator had paused that task, so it comes back paused."""


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    NOT_STARTED = "not_started"


@dataclass(frozen=True)
class Check:
    """One run of a pipeline's `verify`, as it concerns one task."""

    id: str
    task: str
    result: CheckResult
    command: str
    """The command that failed, or else the last one."""
    output: str
    """The end of its output, with secrets blanked."""
    started_at: float
    ended_at: float
    commit: str | None = None
    in_queue: bool = False
    """It checked the task together with the target, and perhaps with other tasks."""
    node: str | None = None


class PauseCause(StrEnum):
    CHECK = "check"
    """The target itself does not pass."""
    HELD = "held"
    """The operator's files or git operation are in the way."""
    FAULT = "fault"


@dataclass(frozen=True)
class MergeQueue:
    """A merge queue that is paused. One that is not has no record, since it is only its tasks."""

    id: str
    repository: str
    into: str
    cause: PauseCause
    paused: str
    """Why it cannot move, and what to do."""
    tip: str | None
    """Where the target was."""


@dataclass(frozen=True)
class MergeIntent:
    """A task's commit that has passed. It is stored from before the target moves until the task is done."""

    id: str
    """The task's id."""
    queue: str
    approved: str
    """The commit of its branch that was squashed."""
    parent: str
    commit: str
    flaky: bool
