"""Finds the work that the operator means by the id of a run, an itinerary or a task."""

from dataclasses import dataclass

from tower.engine.tasks import lookup
from tower.rules import prefixes
from tower.rules.records import Itinerary, Run
from tower.rules.refusal import Refusal, quoted
from tower.rules.tasks.records import Task
from tower.store.store import Store


@dataclass(frozen=True)
class Work:
    id: str
    """The whole id of what was named."""
    task: Task | None
    """The task that was named, or that the itinerary is an attempt at."""
    itinerary: Itinerary | None
    """For a task, its last attempt. `None` if it has had none."""
    runs: tuple[Run, ...]
    """The run that was named, or else all of the itinerary's, oldest first."""

    @property
    def is_task(self) -> bool:
        return self.task is not None and self.task.id == self.id

    @property
    def is_run(self) -> bool:
        return any(run.id == self.id for run in self.runs)

    @property
    def live(self) -> tuple[Run, ...]:
        return tuple(run for run in self.runs if run.ended_at is None)

    @property
    def last(self) -> Run | None:
        return self.runs[-1] if self.runs else None


def find(store: Store, given: str) -> Work | Refusal:
    """`given` is an id, a task's key, or a prefix. What fits a task means that task."""
    task = lookup.find(store, given)
    if isinstance(task, Task):
        return _with_runs(store, task.id, task, store.itineraries.get(task.last_attempt or ""))
    if task.code != "no_such_task":
        return task
    key = prefixes.expand(given, (*store.runs.ids_like(given), *store.itineraries.ids_like(given)))
    if isinstance(key, Refusal):
        return key
    if run := store.runs.get(key):
        return Work(key, store.task_of(run.itinerary), store.itineraries[run.itinerary], (run,))
    if itinerary := store.itineraries.get(key):
        return _with_runs(store, key, store.task_of(key), itinerary)
    if given.startswith(("run-", "itn-")):
        return Refusal("not_found", f"there is no run or itinerary {quoted(given)}; see `tower status`")
    return task


def _with_runs(store: Store, key: str, task: Task | None, itinerary: Itinerary | None) -> Work:
    runs = store.runs.select("itinerary = ?", itinerary.id) if itinerary else ()
    return Work(key, task, itinerary, tuple(runs))
