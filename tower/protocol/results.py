"""The results that each belong to one request, and are no part of the state that `views` describes."""

from typing import TypedDict

from tower.protocol.views import ServiceRow


class PauseChange(TypedDict):
    itinerary: str | None
    task: str | None
    runs: list[str]
    """Those that were frozen, or thawed."""
    unanswered: list[str]
    """The nodes of those runs that are silent, and so have yet to be told."""


class TakenWork(TypedDict):
    """What the operator's terminal needs in order to go on with a run's work."""

    itinerary: str
    task: str | None
    agent: str
    work_dir: str
    argv: list[str]
    """Opens the CLI's own screen on the conversation. Empty for a shell."""
    env: dict[str, str]
    """On top of the operator's own environment. It holds no value of an `env_from`."""
    env_from: list[str]
    warning: str | None
    """Why it is a shell, if none was asked for."""


class ProbedRunners(TypedDict):
    runners: list[str]


class SentFlight(TypedDict):
    itinerary: str


class RetriedFlight(SentFlight):
    flight: str


class AppliedChanges(TypedDict):
    changes: list[str]


class PreflightText(TypedDict):
    text: str


class ClearedLabels(TypedDict):
    cleared: list[str]


class ClearedScents(TypedDict):
    cleared: int


class ServiceList(TypedDict):
    templates: list[str]
    services: list[ServiceRow]
