"""Pauses and resumes one run, or an itinerary with its runs and its queued flights."""

from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.runs.queue import FlightQueue
from tower.engine.steering.subjects import Subject, find_subject
from tower.protocol import events, views
from tower.rules.refusal import Refusal


class Pauses:
    def __init__(self, context: Context, live_runs: LiveRuns, queue: FlightQueue) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._queue = queue

    def pause(self, given: str) -> views.PauseChange | Refusal:
        if isinstance(subject := find_subject(self._store, given), Refusal):
            return subject
        store, key = self._store, subject.itinerary.id
        if subject.run and subject.run.id in store.parked:
            subject = Subject(subject.itinerary)  # What is left to pause is the flight that will continue it.
        runs = self._runs(subject)
        if not runs and (subject.run or not (store.pending(key) or store.parked.runs_of(key))):
            return Refusal("not_now", f"{given} has no run or flight left to pause")
        return self._set(subject, runs, paused=True)

    def resume(self, given: str) -> views.PauseChange | Refusal:
        if isinstance(subject := find_subject(self._store, given), Refusal):
            return subject
        if subject.run and subject.itinerary.paused:
            subject = Subject(subject.itinerary)  # Otherwise what the run sends would wait, unseen.
        runs = [run for run in self._runs(subject) if run.is_paused]
        if not (runs or subject.itinerary.paused):
            lift = "; the Ground Stop is lifted with `tower ground-stop --release`" * self._context.stopped
            return Refusal("not_now", f"{given} is not paused{lift}")
        return self._set(subject, runs, paused=False)

    def _runs(self, subject: Subject) -> list[LiveRun]:
        runs = (run for run in self._live_runs.of(subject.itinerary.id) if not run.is_over)
        return [run for run in runs if subject.run is None or run.id == subject.run.id]

    def _set(self, subject: Subject, runs: list[LiveRun], *, paused: bool) -> views.PauseChange:
        store, key, ids = self._store, subject.itinerary.id, [run.id for run in runs]
        with store.transaction():
            if subject.run is None:
                store.itineraries.put(replace(subject.itinerary, paused=paused))
            for run in runs:
                self._live_runs.update(run, paused=paused)
            store.events.add((events.WorkPaused if paused else events.WorkResumed)(itinerary=key, runs=ids))
        for run in runs:
            self._live_runs.follow_pause(run)
        self._queue.regroup(key)
        self._context.signals.wake()
        return {"itinerary": key, "runs": ids}
