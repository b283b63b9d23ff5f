"""Parks runs, and keeps their requests and the answers to them. `runs/parking.py` continues the runs."""

from collections.abc import Callable, Iterable
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.protocol import events
from tower.rules.records import Run, RunState
from tower.rules.steering.parking import DENY, ParkedRequest, ParkedRun, why_parked


class ParkedRuns:
    def __init__(self, context: Context, live_runs: LiveRuns) -> None:
        self.sources: list[Callable[[Run], Iterable[ParkedRequest]]] = []
        """Each gives the requests of one kind that a live run waits on."""
        self._context = context
        self._store = context.store
        self._live_runs = live_runs

    def patience(self, otherwise: float) -> float:
        """How long a request may keep a process waiting. A CLI has been told to wait no longer than `otherwise`."""
        factory = self._context.factory
        return min(factory.park_after, otherwise) if factory.parks else otherwise

    def park(self, key: str) -> None:
        """Store all that a run waits on, and then end its processes."""
        store, live = self._store, self._live_runs.runs.get(key)
        if live is None or live.is_over:
            return
        if live.is_paused:  # The operator has asked for it to stay as it is.
            again = partial(self._context.insist, partial(self.park, key))
            self._context.timers.after(self._context.factory.park_after, again)
            return
        run = live.record
        requests = [request for source in self.sources for request in source(run)]
        if not requests and not live.holds["fuel"]:
            return
        names = [each.request for each in requests]
        why = why_parked(names)
        with store.transaction():
            store.parked.runs.put(ParkedRun(run.id, run.itinerary, run.agent))
            for request in requests:
                store.parked.requests.put(request)
            self._live_runs.update(live, ending=RunState.PARKED, outcome=why)
            store.events.add(
                events.RunParked(run=run.id, agent=run.agent, itinerary=run.itinerary, requests=names)
            )
        self._live_runs.end(live, RunState.PARKED, why)

    def take_answer(self, run: LiveRun, likeness: str) -> str | None:
        """Return what the operator answered while this work was parked. Only a denial is given more than once."""
        store = self._store
        for each in store.parked.requests_of(run.record.itinerary):
            is_meant = each.likeness == likeness and each.answer is not None and not run.is_over
            if is_meant and any(each.run == earlier.id for earlier in store.cut_off_before(run.record)):
                if each.call is None or each.answer != DENY:
                    with store.transaction():
                        store.parked.requests.delete(each.id)
                return each.answer
        return None
