"""Queues another run for an ended one: a retry of its flight, or a continuation of its conversation."""

from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.flights.dispatcher import DRAINING, Dispatcher
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.joins import Joins
from tower.engine.flights.task_links import TaskLinks
from tower.protocol import events
from tower.rules.flights import dispatch as rules
from tower.rules.flights.itinerary import (
    blameless,
    may_retry,
    no_such_run,
    reopened,
    unparked,
)
from tower.rules.flights.join import is_half_sent
from tower.rules.records import OPERATOR, Flight, Itinerary, Resumption, Run, RunState
from tower.rules.refusal import Refusal


class Retries:
    def __init__(
        self,
        context: Context,
        dispatcher: Dispatcher,
        itineraries: Itineraries,
        joins: Joins,
        tasks: TaskLinks,
    ) -> None:
        self._context = context
        self._store = context.store
        self._dispatcher = dispatcher
        self._itineraries = itineraries
        self._joins = joins
        self._tasks = tasks

    def retry(self, key: str, *, fresh: bool = False) -> Flight | Refusal:
        """Retry a run's flight for the operator, in the same itinerary and under the same limits."""
        store = self._store
        run = store.runs.get(key)
        if run is None:
            return no_such_run(key, store.runs.select("itinerary = ?", key))
        if refusal := may_retry(self._context.factory, run) or (DRAINING if self._context.draining else None):
            return refusal
        if isinstance(latest := self._last_attempt(run), Refusal):
            return latest
        flight = replace(self.second_attempt(latest), fresh=fresh)
        itinerary = self._reopened(latest, flight)
        if refusal := self._dispatcher.check(flight, itinerary, ""):
            return self._itineraries.refuse(refusal, OPERATOR, run.agent, None)
        return self._queue(flight, itinerary, "")

    def continue_run(
        self, run: Run, text: str, reason: Resumption, *, fresh: bool = False
    ) -> Flight | Refusal:
        """Queue a flight that goes on with an ended run's work, reopening its itinerary if that has ended.

        It uses no attempt, no hop and none of `max_runs`. It waits in the queue for fuel or for a Ground Stop.

        Args:
            text: What the run is told, under the briefing's seal.
        """
        if isinstance(latest := self._last_attempt(run), Refusal):
            return latest
        flight = replace(
            self.second_attempt(latest), attempt=latest.attempt, resumes=latest.id, reason=reason, fresh=fresh
        )
        itinerary = self._reopened(latest, flight)
        if reason is Resumption.ANSWER:
            itinerary = unparked(self._store.itineraries[itinerary.id], itinerary)
        itinerary = replace(itinerary, spared=itinerary.spared + 1)
        refusal = rules.within_limits(text, len(self._store.flights.live))
        refusal = refusal or self._dispatcher.check(flight, itinerary, "")
        if refusal and refusal.code not in rules.PASSING:
            return self._itineraries.refuse(refusal, OPERATOR, run.agent, None)
        return self._queue(flight, itinerary, self._context.secrets.blank(text))

    def second_attempt(self, run: Run) -> Flight:
        """Build the flight that retries a run.

        It starts with the label that the first attempt reached, since it is told what that attempt sent.
        After an outage or a crash, it resumes that attempt's conversation.
        """
        store = self._store
        first, itinerary = store.flights[run.flight], store.itineraries[run.itinerary]
        flight = self._dispatcher.draft(itinerary, first.sender, first.to, first.hops)
        sent_to = [each.to for each in store.sent_by(store.attempts(run)) if each.itinerary == itinerary.id]
        if is_half_sent(self._context.factory.routes, itinerary, run.agent, sent_to):
            flight = replace(flight, wave=run.ancestry[run.agent])
        if blameless(run):
            flight = replace(
                flight, resumes=run.id, reason=Resumption.OUTAGE if run.outage else Resumption.CRASH
            )
        return replace(
            flight,
            taint=run.taint,
            ancestry=first.ancestry,
            parts=first.bodies,
            attempt=run.attempt + 1,
            repeats=run.id,
        )

    def repeat(self, flight: Flight, *, by: str, text: str = "") -> None:
        self._store.add_flight(flight, text)
        self._store.events.add(
            events.FlightRepeated(flight=flight.id, run=flight.repeats, attempt=flight.attempt, by=by)
        )

    def _last_attempt(self, run: Run) -> Run | Refusal:
        """Return the last run of the same flight, if another may follow it."""
        store = self._store
        if refusal := self._tasks.may_reopen(store.itineraries[run.itinerary]):
            return refusal
        latest = store.attempts(run)[-1]
        if latest.ended_at is None:
            return Refusal("not_now", f"another attempt at {run.id} is running, as {latest.id}")
        if latest.id in store.parked:
            return Refusal("not_now", f"{latest.id} is parked: {latest.outcome}. Answer that, or cancel it")
        if any(flight.repeats == latest.id for flight in store.pending(run.itinerary)):
            return Refusal("not_now", f"another attempt at {run.id} is queued already")
        return latest

    def _reopened(self, latest: Run, flight: Flight) -> Itinerary:
        store = self._store
        aborted = store.runs.select("itinerary = ? AND state = ?", latest.itinerary, RunState.ABORTED)
        others_aborted = any(each != latest and store.attempts(each)[-1] == each for each in aborted)
        itinerary = store.itineraries[latest.itinerary]
        return reopened(itinerary, flight, store.attempts(latest), others_aborted=others_aborted)

    def _queue(self, flight: Flight, itinerary: Itinerary, text: str) -> Flight:
        with self._store.transaction():
            self._store.itineraries.put(itinerary)
            self._tasks.reopen(itinerary)
            self.repeat(flight, by=OPERATOR, text=text)
            self._joins.revive(itinerary.id)
            self._itineraries.settle(itinerary.id)
        return flight
