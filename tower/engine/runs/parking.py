"""Continues each parked run once all that it waits for has come.

It acts only on what is stored, so an answer that an earlier engine or a command took counts too.
"""

from dataclasses import replace
from functools import partial

from tower.engine.core.context import Context, Signal
from tower.engine.flights.fuel import Fuel
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.retries import Retries
from tower.protocol import events
from tower.rules.records import FlightState, Resumption, Run, RunState
from tower.rules.refusal import Refusal
from tower.rules.steering.parking import CANNOT_GO_ON, on_resuming


class Parking:
    def __init__(self, context: Context, *, itineraries: Itineraries, retries: Retries, fuel: Fuel) -> None:
        self.changed: Signal[str] = Signal()
        """An itinerary may have become parked, or have ceased to be."""
        self._context = context
        self._store = context.store
        self._itineraries = itineraries
        self._retries = retries
        self._fuel = fuel

    def begin(self) -> None:
        context, store = self._context, self._store
        store.parked.requests.listeners.append(self._request_changed)
        store.parked.runs.listeners.append(lambda key: self.changed(store.runs[key].itinerary))
        context.signals.run_started.connect(lambda run: self.changed(run.itinerary))
        context.signals.run_ended.connect(lambda run: self._review(run.itinerary))
        self._fuel.needs_changed.connect(self._review)
        context.signals.factory_changed.connect(self._review_all)
        self._review_all()

    def _review_all(self) -> None:
        for key in {each.itinerary for each in self._store.parked.runs.live.values()}:
            self._fuel.review(key)
            self._review(key)

    def is_parked(self, key: str) -> bool:
        """Whether an itinerary has no process, and gets none until the operator answers."""
        store, is_dry = self._store, self._fuel.has_parked(key)
        if not (is_dry or store.parked.runs_of(key)):
            return False
        is_running = bool(store.flying(key))
        is_queued = any(each.state is FlightState.QUEUED for each in store.pending(key))
        return not is_running and (is_dry or not is_queued)

    def _request_changed(self, key: str) -> None:
        request = self._store.parked.requests.live.get(key)
        if request is not None and request.answer is not None:
            self._review(request.itinerary)

    def _review(self, itinerary: str) -> None:
        for parked in self._store.parked.runs_of(itinerary):
            self._context.insist(partial(self._continue, parked.id))
        self.changed(itinerary)

    def _continue(self, key: str) -> None:
        store = self._store
        if key not in store.parked or key in store.runs.live:
            return
        run = store.runs[key]
        if run.state is not RunState.PARKED:  # Tower could not complete it.
            with store.transaction():
                self._itineraries.abandon_parked(key, "Tower could not park its run")
                self._itineraries.settle(run.itinerary)
            return
        requests = [each for each in store.parked.requests_of(run.itinerary) if each.run == key]
        if self._fuel.needs(run.itinerary) or any(each.answer is None for each in requests):
            return
        with store.transaction():
            parked = store.parked.runs[key]
            store.parked.runs.delete(key)
            flight = self._retries.continue_run(run, on_resuming(requests), Resumption.ANSWER)
            if isinstance(flight, Refusal):  # A change to the factory, or the next engine, may fix that.
                store.parked.runs.put(parked)
                self._report_refusal(run, flight)
                return
            store.runs.put(
                replace(run, outcome="it waited for the operator, and a later run goes on from it")
            )
            store.events.add(
                events.RunUnparked(run=key, agent=run.agent, itinerary=run.itinerary, flight=flight.id)
            )

    def _report_refusal(self, run: Run, refusal: Refusal) -> None:
        """With no request left in the operator's list, nothing else would show that the work stands still."""
        if (why := CANNOT_GO_ON + refusal.message) != run.outcome:
            self._store.runs.put(replace(run, outcome=why))
            news = partial(
                self._context.signals.operator_needed_for, run.itinerary, f"{run.id} is parked: {why}"
            )
            self._store.after_commit(news)
