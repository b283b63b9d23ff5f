"""The events of the audit trail, each declared once under its public name. See docs/events.md.

Events and fields may be added, but none is renamed or removed. Others are in the `*_events` files.
"""

from collections.abc import Sequence
from typing import ClassVar, dataclass_transform

from tower.factory.model import Label
from tower.protocol.views import Leaving
from tower.rules.records import ItineraryState, RunState, ServiceState
from tower.rules.tasks.records import Reason, TaskState


@dataclass_transform(kw_only_default=True)
class AuditEvent:
    """Base class of events. The type checker treats each subclass as a dataclass.

    A field with a default is stored only when it is given. A trailing underscore is not stored.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str = "") -> None:
        cls.kind = kind

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def facts(self) -> dict[str, object]:
        return {name.rstrip("_"): value for name, value in vars(self).items()}


class EngineStarted(AuditEvent, kind="engine.started"):
    pid: int


class EngineDraining(AuditEvent, kind="engine.draining"):
    pass


class EngineEnded(AuditEvent, kind="engine.ended"):
    pass


class GroundStopEngaged(AuditEvent, kind="ground_stop.engaged"):
    pass


class GroundStopReleased(AuditEvent, kind="ground_stop.released"):
    pass


class GroundStopAborted(AuditEvent, kind="ground_stop.aborted"):
    pass


class FactoryApplied(AuditEvent, kind="factory.applied"):
    changes: Sequence[str]
    by: str


class FactoryWaiting(AuditEvent, kind="factory.waiting"):
    changes: Sequence[str] | None


class FactoryBroken(AuditEvent, kind="factory.broken"):
    errors: Sequence[str]


class TriggerSkipped(AuditEvent, kind="trigger.skipped"):
    pipeline: str
    why: str


class ItineraryOpened(AuditEvent, kind="itinerary.opened"):
    itinerary: str
    pipeline: str | None
    entry: str
    by: str


class ItineraryDry(AuditEvent, kind="itinerary.dry"):
    itinerary: str
    needs: str


class WorkPaused(AuditEvent, kind="work.paused"):
    itinerary: str | None
    task: str | None
    runs: Sequence[str]


class WorkResumed(AuditEvent, kind="work.resumed"):
    itinerary: str | None
    task: str | None
    runs: Sequence[str]


class TakeoverBegan(AuditEvent, kind="takeover.began"):
    itinerary: str
    run: str
    task: str | None


class TakeoverEnded(AuditEvent, kind="takeover.ended"):
    itinerary: str
    to: Leaving


class ItineraryRefuelled(AuditEvent, kind="itinerary.refuelled"):
    itinerary: str
    usd: float | None
    tokens: int | None


class ItineraryEnded(AuditEvent, kind="itinerary.ended"):
    itinerary: str
    state: ItineraryState
    fault: str | None
    spent_usd: float | None
    branch: str | None
    labelled_files: Sequence[str]
    labelled_count: int


class FlightSent(AuditEvent, kind="flight.sent"):
    flight: str
    itinerary: str
    from_: str
    to: str
    run: str | None
    hops: int
    taint: Label


class FlightRefused(AuditEvent, kind="flight.refused"):
    code: str
    from_: str
    to: str
    itinerary: str | None


class FlightDeferred(AuditEvent, kind="flight.deferred"):
    flight: str
    run: str
    to: str
    due_at: float | None


class FlightRepeated(AuditEvent, kind="flight.repeated"):
    flight: str
    run: str | None
    attempt: int
    by: str


class FlightDropped(AuditEvent, kind="flight.dropped"):
    flight: str
    itinerary: str
    to: str
    why: str


class JoinParked(AuditEvent, kind="join.parked"):
    flight: str
    itinerary: str
    join: str


class JoinFired(AuditEvent, kind="join.fired"):
    itinerary: str
    join: str
    flight: str
    flights: Sequence[str]


class JoinGivenUp(AuditEvent, kind="join.given_up"):
    itinerary: str
    join: str
    why: str


class RunStarted(AuditEvent, kind="run.started"):
    run: str
    agent: str
    itinerary: str
    flight: str
    taint: Label


class RunResumed(AuditEvent, kind="run.resumed"):
    run: str
    resumes: str
    conversation: str | None
    reason: str | None


class RunAfresh(AuditEvent, kind="run.afresh"):
    run: str
    after: str
    why: str


class MessageSent(AuditEvent, kind="message.sent"):
    message: str
    itinerary: str
    run: str | None


class MessageDelivered(AuditEvent, kind="message.delivered"):
    message: str
    run: str


class MessagesKept(AuditEvent, kind="message.kept"):
    itinerary: str
    messages: Sequence[str]


class RunSilent(AuditEvent, kind="run.silent"):
    run: str


class RunAdopted(AuditEvent, kind="run.adopted"):
    run: str
    agent: str


class RunEnded(AuditEvent, kind="run.ended"):
    run: str
    agent: str
    itinerary: str
    state: RunState
    exit_code: int | None
    cost_usd: float | None
    why: str | None


class RunParked(AuditEvent, kind="run.parked"):
    run: str
    agent: str
    itinerary: str
    requests: Sequence[str]


class RunUnparked(AuditEvent, kind="run.unparked"):
    run: str
    agent: str
    itinerary: str
    flight: str


class RunnerPaused(AuditEvent, kind="runner.paused"):
    runner: str
    until: float
    why: str | None


class RunnerFellBack(AuditEvent, kind="runner.fell_back"):
    runner: str
    fallback: str
    run: str


class RunnerResumed(AuditEvent, kind="runner.resumed"):
    runner: str


class HelpAsked(AuditEvent, kind="help.asked"):
    help: str
    run: str
    agent: str


class HelpAnswered(AuditEvent, kind="help.answered"):
    help: str
    run: str
    agent: str


class NotesWritten(AuditEvent, kind="notes.written"):
    run: str
    agent: str
    taint: Label
    append: bool
    shared: bool


class NotesEdited(AuditEvent, kind="notes.edited"):
    agent: str | None
    taint: Label


class NotesCleared(AuditEvent, kind="notes.cleared"):
    agent: str | None


class ServiceRegistered(AuditEvent, kind="service.registered"):
    service: str
    template: str
    name: str
    by: str


class ServiceMoved(AuditEvent, kind="service.moved"):
    service: str
    move: str
    state: ServiceState
    by: str
    note: str | None


class WorktreeAdded(AuditEvent, kind="worktree.added"):
    itinerary: str
    branch: str
    path: str


class WorktreeClosed(AuditEvent, kind="worktree.closed"):
    itinerary: str
    branch: str | None
    fault: str | None


class TaskAdded(AuditEvent, kind="task.added"):
    task: str
    key: str | None
    title: str
    pipeline: str
    by: str


class TaskEdited(AuditEvent, kind="task.edited"):
    task: str
    fields: list[str]


class TaskMoved(AuditEvent, kind="task.moved"):
    task: str
    move: str
    state: TaskState
    reason: Reason | None
    detail: str | None


class TaskPushed(AuditEvent, kind="task.pushed"):
    task: str
    remote: str
    branch: str
    commit: str


class PullRequestOpened(AuditEvent, kind="pull_request.opened"):
    task: str
    number: int
    url: str


class MergeQueuePaused(AuditEvent, kind="merge_queue.paused"):
    repository: str
    into: str
    why: str


class MergeQueueResumed(AuditEvent, kind="merge_queue.resumed"):
    repository: str
    into: str


class MergeQueueAdvanced(AuditEvent, kind="merge_queue.advanced"):
    repository: str
    into: str
    commit: str
    tasks: Sequence[str]
    flaky: bool


class OperatorRefused(AuditEvent, kind="operator.refused"):
    run: str
    op: str
    pid: int
