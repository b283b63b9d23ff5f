"""Expands an id in a request that the operator has shortened to a prefix."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from tower.engine.engine import Engine
from tower.protocol import requests
from tower.rules import prefixes
from tower.rules.refusal import Refusal


class ShortIds:
    """Covers the requests that need an engine. A query expands its own id, since it also runs without one."""

    def __init__(self, engine: Engine) -> None:
        store = engine.context.store
        cancellable = (
            store.runs.live,
            store.parked.runs.live,
            store.itineraries.live,
            store.flights.live,
            store.tasks.live,
        )
        self._ids: dict[type[requests.Request[Any]], tuple[str, Callable[[str], Iterable[str]]]] = {
            requests.CancelWork: ("id", lambda _: dict.fromkeys(chain(*cancellable))),
            requests.RetryRun: ("run", store.runs.ids_like),
            requests.AddFuel: ("itinerary", store.itineraries.ids_like),
            requests.AnswerQuestion: ("id", lambda _: engine.questions.all),
            requests.AnswerPrompt: ("id", lambda _: engine.approvals.all),
            requests.RevokeGrant: ("id", lambda _: engine.grants.all),
            requests.SaveGrant: ("id", lambda _: engine.grants.all),
            **dict.fromkeys(requests.MoveService.__subclasses__(), ("id", lambda _: store.services.live)),
        }
        """For each kind of request: its field that holds an id, and the ids that a prefix there may mean."""

    def expand(self, request: requests.Request[Any]) -> Refusal | None:
        if type(request) in self._ids:
            field, candidates = self._ids[type(request)]
            given = getattr(request, field)
            if isinstance(meant := prefixes.expand(given, candidates(given)), Refusal):
                return meant
            setattr(request, field, meant)
        return None
