"""Says so on each working task that is parked, and gives its place in the pipeline to another."""

from functools import partial

from tower.engine.core.context import Context
from tower.engine.runs.parking import Parking
from tower.engine.tasks.scheduling.scheduler import Scheduler
from tower.engine.tasks.transitions import Transitions
from tower.rules.steering.parking import why_parked
from tower.rules.tasks.records import TaskState

_PARKED = "parked: "


class ParkedWork:
    def __init__(
        self, context: Context, transitions: Transitions, parking: Parking, scheduler: Scheduler
    ) -> None:
        self._store = context.store
        self._transitions = transitions
        self._parking = parking
        self._scheduler = scheduler
        parking.changed.connect(lambda itinerary: context.insist(partial(self._look, itinerary)))

    def _look(self, key: str) -> None:
        store = self._store
        itinerary = store.itineraries.live.get(key)
        task = store.tasks.live.get(itinerary.task or "") if itinerary else None
        if task is None or task.state is not TaskState.WORKING:
            return
        is_parked = self._parking.is_parked(key)
        self._scheduler.set_aside(task, is_parked)
        if is_parked:
            asked = (each.request for each in store.parked.requests_of(key) if each.answer is None)
            stranded = (run.outcome for run in store.stranded(store.parked.runs_of(key)))
            why = next(stranded, None) or why_parked(list(dict.fromkeys(asked)))
            if (detail := _PARKED + why) != task.detail:
                self._transitions.update(task.id, detail=detail)
        elif (task.detail or "").startswith(_PARKED):
            self._transitions.update(task.id, detail=None)
