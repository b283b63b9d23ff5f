"""Finds the itinerary that a pause or a takeover is about."""

from dataclasses import dataclass

from tower.engine.tasks import lookup
from tower.rules import prefixes
from tower.rules.records import Itinerary, Run
from tower.rules.refusal import Refusal, quoted
from tower.store.store import Store


@dataclass(frozen=True)
class Subject:
    itinerary: Itinerary
    run: Run | None = None
    """Set if the operator named one of its runs."""


def find_subject(store: Store, given: str) -> Subject | Refusal:
    """A task stands for its last attempt."""
    ids = (
        ()
        if lookup.named(store, given)
        else (*store.runs.ids_like(given), *store.itineraries.ids_like(given))
    )
    if isinstance(key := prefixes.expand(given, ids), Refusal):
        return key
    if run := store.runs.get(key):
        return Subject(store.itineraries[run.itinerary], run)
    if itinerary := store.itineraries.get(key):
        return Subject(itinerary)
    if isinstance(task := lookup.find(store, given), Refusal):
        unknown = Refusal(
            "not_found", f"there is no run, itinerary or task {quoted(given)}; see `tower status`"
        )
        return unknown if task.code == "no_such_task" else task
    if attempt := store.itineraries.get(task.last_attempt):
        return Subject(attempt)
    return Refusal("not_now", f"no agent has begun on {given}")
