"""Gathers what `merge = "auto"` asks about the way in which a task's work was made."""

from collections.abc import Iterator
from itertools import pairwise

from tower.engine.core.context import Context
from tower.factory.model import Pipeline
from tower.rules.records import Itinerary
from tower.rules.tasks.outcomes import Conduct, protected_files
from tower.rules.tasks.records import Task, TaskState
from tower.store.store import Store


def conduct_of(context: Context, task: Task, pipeline: Pipeline) -> Conduct:
    store, lineage = context.store, list(_lineage(context.store, task))
    runs = (run for each in lineage for run in store.runs.select("itinerary = ?", each.id))
    sources = (
        store.task_of(source.id)
        for child, source in pairwise(lineage)
        if child.task != source.task and child.base != source.base
    )
    return Conduct(
        reported_done=lineage[0].outcome == "done",
        denied=list(dict.fromkeys(call for run in runs for call in run.denied)),
        protected=protected_files(
            task, pipeline, str(context.factory.folder), context.factory_files | context.factory_names
        ),
        inherited=[
            each.key or each.id
            for each in filter(None, sources)
            if each.state not in (TaskState.MERGING, TaskState.DONE)
        ],
    )


def _lineage(store: Store, task: Task) -> Iterator[Itinerary]:
    """Yield every attempt, newest first, and then the itineraries whose work the first one started from."""
    itinerary = store.itineraries.get(task.last_attempt)
    while itinerary is not None:
        yield itinerary
        itinerary = store.itineraries.get(itinerary.source or "")
