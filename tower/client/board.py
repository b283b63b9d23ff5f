"""A client's copy of the engine's live state, kept up to date by the `watch` request."""

from dataclasses import dataclass, field
from typing import Any, Literal

from tower.protocol import task_views, views
from tower.protocol.cluster import ClusterView

Standstill = Literal["paused", "parked", "taken over"]

SINGLES = ("summary", "factory", "cluster")
TABLES = (
    "itineraries",
    "runs",
    "flights",
    "refusals",
    "prompts",
    "questions",
    "grants",
    "scents",
    "services",
    "tasks",
    "merge_queues",
)


@dataclass
class Board:
    """Each table maps ids to rows, oldest first: all that is live, and the newest 1,000 that have ended."""

    summary: views.Summary | None = None
    factory: views.FactoryView | None = None
    cluster: ClusterView | None = None
    itineraries: dict[str, views.ItineraryRow] = field(default_factory=dict)
    runs: dict[str, views.RunRow] = field(default_factory=dict)
    flights: dict[str, views.FlightRow] = field(default_factory=dict)
    refusals: dict[str, views.RefusalRow] = field(default_factory=dict)
    prompts: dict[str, views.PromptRow] = field(default_factory=dict)
    questions: dict[str, views.QuestionRow] = field(default_factory=dict)
    grants: dict[str, views.GrantRow] = field(default_factory=dict)
    scents: dict[str, views.FadingScentRow] = field(default_factory=dict)
    services: dict[str, views.ServiceRow] = field(default_factory=dict)
    tasks: dict[str, task_views.TaskRow] = field(default_factory=dict)
    merge_queues: dict[str, task_views.MergeQueueRow] = field(default_factory=dict)
    ended: bool = False
    """The engine has announced that it is ending. A stream that stops without this is a crash."""
    failure: str | None = None
    """The cause and the fix, if the engine ended because it could not go on."""

    def is_being_checked(self, task: task_views.TaskRow) -> bool:
        """Whether a task is still being worked, although its last attempt has ended."""
        last = self.itineraries.get(task["itineraries"][-1]) if task["itineraries"] else None
        return task["state"] == "working" and last is not None and last["state"] != "flying"

    def standstills(self) -> dict[str, Standstill]:
        """Say why each live itinerary stands still, for those that only the operator can move."""
        found: dict[str, Standstill] = {}
        for run in self.runs.values():
            if run["paused"]:
                found[run["itinerary"]] = "paused"
            elif run["state"] == "parked" and run["held_for"]:
                found.setdefault(run["itinerary"], "parked")
        for id, itinerary in self.itineraries.items():
            if itinerary["ended_at"] is None and (itinerary["taken_over"] or itinerary["paused"]):
                found[id] = "taken over" if itinerary["taken_over"] else "paused"
        return found

    def apply(self, update: dict[str, Any]) -> set[str]:
        """Take one update, in which a table holds the rows that changed and `None` for those that went.

        Returns the topics that it touched. The first update of a stream holds every topic, whole.
        """
        for topic, change in update.items():
            if topic not in TABLES:
                setattr(self, topic, change)
                continue
            table = getattr(self, topic)
            for key, row in change.items():
                if row is None:
                    table.pop(key, None)
                else:
                    table[key] = row
        return set(update)
