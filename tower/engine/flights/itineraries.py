"""Opens, ends and cancels itineraries, and records their refusals."""

from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import Any

from tower.engine.core.context import Context, Signal
from tower.engine.core.live_runs import LiveRuns
from tower.engine.flights.joins import Joins
from tower.engine.flights.time_slices import TimeSlicer
from tower.engine.flights.worktrees import Worktrees
from tower.factory.model import Rails
from tower.protocol import events
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.flights.dispatch import RAILS
from tower.rules.flights.itinerary import Outcome, concluded, refusal_key, reported, with_fault
from tower.rules.records import (
    MOST_FILES_LISTED,
    Flight,
    FlightState,
    Itinerary,
    RefusedFlight,
    Run,
    RunState,
)
from tower.rules.refusal import Refusal, quoted
from tower.text import one_line

_LONGEST_FAULT = 1000


class Itineraries:
    def __init__(self, context: Context, live_runs: LiveRuns, joins: Joins, worktrees: Worktrees) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._joins = joins
        self._worktrees = worktrees
        self.aborting_all: Signal[str] = Signal()
        """All work is about to be ended, for the given reason."""
        self.aborted_all: Signal[()] = Signal()
        self._aborts = TimeSlicer(context, on_empty=self._finish_aborting)
        joins.gave_up.connect(self.settle)
        worktrees.closed.connect(self.settle)

    def draft(self, entry: str, rails: Rails, body: str, **rest: Any) -> Itinerary:
        """Build a new itinerary without storing it."""
        key = self._store.itineraries.new_id("itn")
        return Itinerary(key, entry, rails, self._context.clock.now(), title=one_line(body, 120), **rest)

    def open(self, itinerary: Itinerary, by: str) -> None:
        self._store.itineraries.put(itinerary)
        self._store.events.add(
            events.ItineraryOpened(
                itinerary=itinerary.id,
                pipeline=itinerary.pipeline,
                entry=itinerary.entry,
                by=by,
            )
        )

    def refuse(
        self, refusal: Refusal, sender: str, to: str, itinerary: str | None, *, fatal: bool = False
    ) -> Refusal:
        """Store a refusal. Reaching a limit fails its itinerary, as does losing an accepted flight."""
        store, to = self._store, to[:200]
        with store.transaction():
            key, at = store.refusals.new_id("ref"), self._context.clock.now()
            store.refusals.put(RefusedFlight(key, at, refusal.code, sender, to, refusal.message, itinerary))
            store.events.add(
                events.FlightRefused(code=refusal.code, from_=sender, to=to, itinerary=itinerary)
            )
            if itinerary and (fatal or refusal.code in RAILS):
                self.fault(
                    itinerary, refusal_key(sender, to, refusal.code), f"{sender} → {to}: {refusal.message}"
                )
            self._context.friction(FrictionSignal.FLIGHT_REFUSED, agent=sender, root=itinerary)
        return refusal

    def fault(self, itinerary: str, key: str, why: str) -> None:
        self._store.itineraries.put(with_fault(self._store.itineraries[itinerary], key, why))

    def report(self, key: str, summary: str, outcome: Outcome | None) -> None:
        """Store a run's report, and what its outcome means for the itinerary, in one durable commit."""
        store, words = self._store, one_line(self._context.secrets.blank(summary), _LONGEST_FAULT)
        run = replace(store.runs[key], report=summary)
        run, itinerary = reported(run, store.itineraries[run.itinerary], outcome, words)
        with store.transaction():
            store.runs.put(run)
            store.itineraries.put(itinerary)

    def mark_aborted(self, itinerary: str) -> None:
        if flying := self._store.itineraries.live.get(itinerary):
            self._store.itineraries.put(replace(flying, aborted=True))

    def settle(self, key: str) -> None:
        """Fire or give up the itinerary's joins, and end it if it has no runs or flights left."""
        store = self._store
        if key not in store.itineraries.live or store.itineraries[key].takeover:
            return
        with store.transaction():
            flying = [run.agent for run in store.flying(key)]
            flying += [run.agent for run in store.parked.runs_of(key)]
            if not flying:
                self._drop_unsendable(key)
            self._joins.review(key, flying)
            store.after_commit(self._context.signals.wake)
            itinerary = store.itineraries[key]
            if flying or store.pending(key) or not self._worktrees.close(itinerary):
                return
            store.parked.forget_answers(key)
            itinerary = store.itineraries.put(
                concluded(self._context.factory, itinerary, self._context.clock.now())
            )
            store.events.add(
                events.ItineraryEnded(
                    itinerary=key,
                    state=itinerary.state,
                    fault=next(iter(itinerary.faults.values()), None),
                    spent_usd=round(itinerary.spent_usd, 6) if itinerary.metered else None,
                    branch=itinerary.branch,
                    labelled_files=store.made_secret_by(key)[:MOST_FILES_LISTED],
                    labelled_count=len(store.made_secret_by(key)),
                )
            )

    def cut_short(self, key: str, state: RunState, why: str) -> None:
        """End all of an itinerary's work, as aborted or as failed."""
        for run in self._live_runs.of(key):
            self._live_runs.end(run, state, why)
        with self._store.transaction():
            if state is RunState.ABORTED:
                self.mark_aborted(key)
            else:
                self.fault(key, state, why)
            for parked in self._store.parked.runs_of(key):
                self.abandon_parked(parked.id, why, state)
            for flight in self._store.pending(key):
                self._store.drop_flight(flight, why)
            self.settle(key)

    def abandon_parked(self, key: str, why: str, state: RunState | None = None) -> None:
        """Give up a parked run with its requests and unsent flights, in the caller's transaction."""
        store, run = self._store, self._store.runs[key]
        store.parked.forget(store.parked.runs[key])
        if state is not None and (live := self._live_runs.runs.get(key)):
            live.reason = state, why
            self._live_runs.update(live, ending=state, outcome=why)
        elif state is not None:
            store.runs.put(replace(run, state=state, outcome=why))
        self._drop_unsent([run, *store.cut_off_before(run)], why)

    def _drop_unsendable(self, key: str) -> None:
        """Drop what a parked run had sent, if it or the flight that was to continue it has been given up."""
        store = self._store
        if not any(flight.repeats for flight in store.pending(key)):
            parked = store.runs.select(
                "itinerary = ? AND state IN (?, ?)", key, RunState.PARKED, RunState.ABORTED
            )
            self._drop_unsent(parked, "its sender did not finish")

    def _drop_unsent(self, senders: list[Run], why: str) -> None:
        for flight in self._store.sent_by(senders):
            if flight.state is FlightState.WAITING:
                self._store.drop_flight(flight, why)
                if flight.itinerary != senders[0].itinerary:
                    self.mark_aborted(flight.itinerary)
                    self.settle(flight.itinerary)

    def end_for_operator(self, key: str, why: str) -> None:
        """Abort one itinerary, and keep its work even under a Ground Stop."""
        self._worktrees.close_despite_stop([key])
        self.cut_short(key, RunState.ABORTED, why)

    @property
    def is_aborting(self) -> bool:
        return bool(self._aborts)

    def abort_all(self, why: str, *, at_once: bool = False) -> None:
        """End every run now, and every itinerary by the time that `is_aborting` is false."""
        self.aborting_all(why)
        self._worktrees.close_despite_stop(self._store.itineraries.live)
        for run in self._live_runs:
            self._live_runs.end(run, RunState.ABORTED, why, at_once=at_once)
        live = self._store.itineraries.live
        self._aborts.add([partial(self.cut_short, key, RunState.ABORTED, why) for key in live])

    def drop_deferred(self, why: str) -> None:
        """Drop all deferred work by the time that `is_aborting` is false."""

        def drop(key: str) -> None:
            if flight := self._store.flights.live.get(key):
                self._store.drop_flight(flight, why)
                self.settle(flight.itinerary)

        self._aborts.add([partial(drop, flight.id) for flight in self._store.deferred()])

    def _finish_aborting(self) -> None:
        self.aborted_all()
        self._context.signals.wake()
        self._context.signals.changed("summary", "")

    def _deferred(self, of: Container[str]) -> list[Flight]:
        return [flight for flight in self._store.deferred() if flight.itinerary in of]

    def cancel(self, key: str) -> Refusal | None:
        """Cancel a run, a pending flight, or an itinerary with all that it spawned or deferred."""
        store, why = self._store, "cancelled by the operator"
        family = {each.id for each in store.family([key])}
        flying = [each for each in store.itineraries.live if each in family]
        if parked := store.parked.runs.live.get(key):
            self._worktrees.close_despite_stop([parked.itinerary])
            with store.transaction():
                self.abandon_parked(key, why, RunState.ABORTED)
                self.mark_aborted(parked.itinerary)
                self.settle(parked.itinerary)
        elif run := self._live_runs.runs.get(key):
            self._worktrees.close_despite_stop([run.record.itinerary])
            self._live_runs.end(run, RunState.ABORTED, why)
        elif flight := store.flights.live.get(key):
            self._worktrees.close_despite_stop([flight.itinerary])
            with store.transaction():
                self._store.drop_flight(flight, why)
                if flight.state is not FlightState.DEFERRED:
                    self.mark_aborted(flight.itinerary)
                self.settle(flight.itinerary)
        elif flying or self._deferred(family):
            self._worktrees.close_despite_stop(flying)
            for itinerary in flying:
                self.cut_short(itinerary, RunState.ABORTED, why)
            with store.transaction():
                for flight in self._deferred(family):
                    store.drop_flight(flight, why)
        elif store.runs.get(key) or store.itineraries.get(key) or store.flights.get(key):
            return Refusal("not_now", f"{key} has already ended")
        else:
            return Refusal(
                "not_found", f"there is no run, itinerary or flight {quoted(key)}; see `tower status`"
            )
        return None
