"""Finds the work that a pause or a takeover is about."""

from dataclasses import dataclass

from tower.engine.tasks import work
from tower.rules.records import Itinerary, Run
from tower.rules.refusal import Refusal
from tower.rules.steering.takeovers import refuse_taken
from tower.rules.tasks.records import Task
from tower.store.store import Store


@dataclass(frozen=True)
class Subject:
    itinerary: Itinerary | None
    """For a task, its last attempt. `None` if it has had none."""
    run: Run | None = None
    """Set if the operator named a run. One that was flown again stands for the latest run of its flight."""
    task: Task | None = None
    """Set if the operator named a task."""


def find_subject(store: Store, given: str) -> Subject | Refusal:
    """Work that is taken over is refused."""
    if isinstance(found := work.find(store, given), Refusal):
        return found
    run = store.attempts(found.runs[0])[-1] if found.is_run else None
    return refuse_taken(found.itinerary) or Subject(
        found.itinerary, run, found.task if found.is_task else None
    )
