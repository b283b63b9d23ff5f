"""Finds the itinerary that a pause or a takeover is about."""

from dataclasses import dataclass

from tower.engine.tasks import work
from tower.rules.records import Itinerary, Run
from tower.rules.refusal import Refusal
from tower.rules.takeovers import refuse_taken
from tower.store.store import Store


@dataclass(frozen=True)
class Subject:
    itinerary: Itinerary
    run: Run | None = None
    """Set if the operator named one of its runs."""


def find_subject(store: Store, given: str) -> Subject | Refusal:
    """A task stands for its last attempt. Work that is taken over is refused."""
    if isinstance(found := work.find(store, given), Refusal):
        return found
    if found.itinerary is None:
        return Refusal("not_now", f"no agent has begun on {given}")
    return refuse_taken(found.itinerary) or Subject(found.itinerary, found.last if found.is_run else None)
