"""What itineraries ask of the tasks that they are attempts at. `engine.tasks` lies above, and implements it."""

from typing import Protocol

from tower.node.repositories.interface import Measurement
from tower.rules.records import Itinerary
from tower.rules.refusal import Refusal
from tower.rules.taint import Taint


class TaskLinks(Protocol):
    """Each method that writes joins the caller's transaction."""

    def may_open(self, pipeline: str | None, by: str) -> Refusal | None:
        """Check that there is room for the task of a new itinerary."""

    def adopt(self, itinerary: Itinerary, body: str, by: str, taint: Taint) -> Itinerary:
        """Return a new itinerary as the first attempt at a new task, if its pipeline has tasks."""

    def may_reopen(self, itinerary: Itinerary) -> Refusal | None:
        """Check that a run of an itinerary may be retried."""

    def reopen(self, itinerary: Itinerary) -> None:
        """Put the task of an itinerary back to work, for a run that is retried."""

    def note_target(self, task: str, repository: str, into: str | None, remote: str | None) -> None:
        """Record where a task's work is to go."""

    def note_work(self, task: str, branch: str | None, work: Measurement | None) -> None:
        """Record what an attempt has left on its task's branch."""
