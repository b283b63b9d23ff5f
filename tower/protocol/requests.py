"""The requests of the control socket, each declared once with its name, its arguments and its result.

The quick commands import this module, so `typing` and the annotations are for the type checker only. The
server resolves the annotations to validate what it receives. Every `since` is a number of seconds ago.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
    from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

    from tower.protocol import fields, results, views  # noqa: F401
    from tower.rules.refusal import Refusal

    R = TypeVar("R")
    Route = tuple[type["Request[Any]"], Callable[[Any], Any]]
    """A request class and its handler."""

    @dataclass_transform(kw_only_default=True)
    class _Typed(Generic[R]): ...
else:
    _Typed = type("_Typed", (), {"__class_getitem__": classmethod(lambda cls, _result: cls)})

BY_NAME: dict[str, type[Request[Any]]] = {}


class Request(_Typed["R"]):
    """Base class of requests whose result is `R`. The type checker treats each subclass as a dataclass."""

    op: ClassVar[str]

    def __init_subclass__(cls, op: str = "") -> None:
        if op:
            cls.op, BY_NAME[op] = op, cls

    def __init__(self, **arguments: object) -> None:
        vars(self).update(arguments)

    @classmethod
    def served_by(
        cls, handler: Callable[[Self], R | Refusal | Awaitable[R | Refusal] | AsyncGenerator[R, None]]
    ) -> Route:
        return cls, handler

    @classmethod
    def works_across_versions(cls, arguments: Mapping[str, Any]) -> bool:
        """Whether an engine of any version accepts it. Such a request and its result must never change."""
        return False


class StoreQuery(Request["R"]):
    """A request that the store can answer when no engine runs."""


class StoreChange(Request["R"]):
    """A request that only changes the store, and so needs no engine."""


class StopRequest(Request["R"]):
    """A request that stops work or lifts a stop, and so works across versions."""

    @classmethod
    def works_across_versions(cls, arguments: Mapping[str, Any]) -> bool:
        return True


# The engine


class WatchBoard(Request["dict[str, Any]"], op="watch"):
    """Streams updates for `Board.apply`."""

    topics: fields.Texts | None = None
    screen: bool = False
    """Keep the engine running, and let it fire triggers."""
    stay: bool = False
    """Only keep it running."""
    backlog: fields.Attendance | None = None
    """Keep it running and have it start waiting tasks, with or without an operator for their prompts."""

    @classmethod
    def works_across_versions(cls, arguments: Mapping[str, Any]) -> bool:
        """True for the form with which `tower stop` follows a drain."""
        return arguments == {"topics": ["summary", "prompts"]}


class StopEngine(StopRequest[None], op="stop"):
    now: bool = False


class EngageGroundStop(StopRequest["views.GroundStopState"], op="ground_stop.engage"):
    pass


class ConfirmGroundStop(Request["views.GroundStopState"], op="ground_stop.confirm"):
    """Answered once every node that is up has frozen its runs, or after a short wait."""


class ReleaseGroundStop(StopRequest["views.GroundStopState"], op="ground_stop.release"):
    pass


class AbortRuns(StopRequest["views.GroundStopState"], op="ground_stop.abort"):
    """Answered once the last process has gone, except on a node that does not answer."""


class DetachEngine(Request[None], op="detach"):
    pass


class ReloadFactory(Request["results.AppliedChanges"], op="reload"):
    expected: fields.Texts | None = None


class AddRoute(Request[None], op="routes.add"):
    sender: str
    to: str


class SetReserve(Request[None], op="reserve.set"):
    usd: fields.Cap


class GetPreflight(Request["results.PreflightText"], op="preflight"):
    pass


# Status and history


class GetStatus(StoreQuery["views.Status"], op="status"):
    recent: fields.RecentCount = 1000
    """How many ended rows each list holds."""
    itineraries: fields.ItineraryIds | None = None
    """Only these, and what they spawned."""


class GetRun(StoreQuery["views.RunDetails"], op="run"):
    id: str


class ReadEvents(StoreQuery["list[dict[str, Any]]"], op="events"):
    after: fields.Count = 0
    since: float | None = None
    kinds: fields.Prefixes | None = None
    limit: fields.PageSize = 1000
    newest: bool = False


class GetSpend(StoreQuery["list[views.SpendRow]"], op="spend"):
    since: float | None = None


class ReadFriction(StoreQuery["list[dict[str, Any]]"], op="friction.events"):
    since: float | None = None


class SummariseFriction(StoreQuery["views.FrictionSummary"], op="friction.summary"):
    since: float | None = None
    buckets: fields.Buckets = 1


# Itineraries


class SendFlight(Request["results.SentFlight"], op="send"):
    target: str
    message: str = ""
    flags: dict[str, bool] | None = None
    attended: bool = True


class CancelWork(Request[None], op="cancel"):
    id: str


class PauseWork(Request["results.PauseChange"], op="pause"):
    id: str


class ResumeWork(Request["results.PauseChange"], op="resume"):
    id: str


class TakeOver(Request["results.TakenWork"], op="takeover.begin"):
    """Answered once the work's processes have gone and its folder is ready."""

    id: str
    terminal: str
    """The name of a file in `Home.terminals`. The takeover is lost when the client's lock on that is."""
    shell: bool = False


class EndTakeover(Request[None], op="takeover.end"):
    terminal: str
    to: views.Leaving
    text: str = ""
    """For the agent."""


class RetryRun(Request["results.RetriedFlight"], op="retry"):
    run: str
    fresh: bool = False


class ProbeRunners(Request["results.ProbedRunners"], op="probe"):
    """Tries a paused runner now, or with no name, all of them."""

    runner: str | None = None


class AddFuel(Request[None], op="refuel"):
    itinerary: str
    usd: fields.Dollars = 0.0
    tokens: fields.Count = 0


class AnswerQuestion(Request[None], op="answer"):
    id: str
    text: str


# The gate


class ListPrompts(Request["list[views.PromptRow]"], op="gate.list"):
    pass


class AnswerPrompt(Request[None], op="gate.answer"):
    id: str
    answer: views.Answer
    anywhere: bool = False


class ListGrants(Request["list[views.GrantRow]"], op="grants.list"):
    pass


class RevokeGrant(Request[None], op="grants.revoke"):
    id: str


class SaveGrant(Request[None], op="grants.save"):
    id: str


class ListLabels(StoreQuery["list[views.LabelledFileRow]"], op="labels.list"):
    pass


class ClearLabels(Request["results.ClearedLabels"], op="labels.clear"):
    paths: fields.Texts


# Scents and services


class ListScents(StoreQuery["list[views.ScentRow]"], op="scents.list"):
    pass


class MarkScent(Request[None], op="scents.mark"):
    kind: views.MarkKind
    target: str
    project: str | None = None
    intensity: fields.Intensity = 1.0


class ClearScents(Request["results.ClearedScents"], op="scents.clear"):
    target: str
    project: str | None = None


class ListServices(StoreQuery["results.ServiceList"], op="services.list"):
    pass


class RegisterService(Request["views.ServiceRow"], op="services.register"):
    template: str
    name: str


class MoveService(Request["views.ServiceRow"]):
    """Answered once the service has settled in its new state."""

    id: str


class StartService(MoveService, op="services.start"):
    pass


class StopService(MoveService, op="services.stop"):
    pass


class RetireService(MoveService, op="services.retire"):
    pass
