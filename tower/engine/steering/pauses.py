"""Pauses and resumes one run, an itinerary with its runs and its queued flights, or a task wherever it is."""

from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.runs.queue import FlightQueue
from tower.engine.steering.subjects import Subject, find_subject
from tower.engine.tasks.attempts.judging import Attempts
from tower.engine.tasks.transitions import Transitions
from tower.protocol import events, results
from tower.rules.refusal import Refusal
from tower.rules.tasks.states import MOVING


class Pauses:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        queue: FlightQueue,
        transitions: Transitions,
        attempts: Attempts,
    ) -> None:
        self._context = context
        self._store = context.store
        self._live_runs = live_runs
        self._queue = queue
        self._transitions = transitions
        self._attempts = attempts

    def pause(self, given: str) -> results.PauseChange | Refusal:
        if isinstance(subject := find_subject(self._store, given), Refusal):
            return subject
        if task := subject.task:
            if task.state not in MOVING:
                return Refusal(
                    "not_now", f"the state of {given} is {task.state}, so there is nothing to pause"
                )
        elif not self._runs(subject):
            if not self._will_go_on(subject):
                return Refusal("not_now", f"{given} has no run or flight left to pause")
            subject = replace(subject, run=None)  # What is left to pause is the flight that continues it.
        return self._set(subject, self._runs(subject), paused=True)

    def resume(self, given: str) -> results.PauseChange | Refusal:
        """Any id lifts the pause of its itinerary and its task too, or what it sends would wait unseen."""
        if isinstance(subject := find_subject(self._store, given), Refusal):
            return subject
        itinerary = subject.itinerary
        task = subject.task or (self._store.task_of(itinerary.id) if itinerary else None)
        if task and task.paused:
            subject = Subject(self._store.itineraries.get(task.last_attempt), task=task)
        elif itinerary and itinerary.paused:
            subject = Subject(itinerary)
        elif not any(run.is_paused for run in self._runs(subject)):
            lift = "; the Ground Stop is lifted with `tower ground-stop --release`" * self._context.stopped
            return Refusal("not_now", f"{given} is not paused{lift}")
        return self._set(subject, [run for run in self._runs(subject) if run.is_paused], paused=False)

    def _runs(self, subject: Subject) -> list[LiveRun]:
        runs = self._live_runs.of(subject.itinerary.id) if subject.itinerary else []
        return [run for run in runs if not run.is_over and (subject.run is None or run.id == subject.run.id)]

    def _will_go_on(self, subject: Subject) -> bool:
        assert subject.itinerary is not None
        store, key = self._store, subject.itinerary.id
        if run := subject.run:
            return run.id in store.parked or any(flight.repeats == run.id for flight in store.pending(key))
        return bool(store.pending(key) or store.parked.runs_of(key))

    def _set(self, subject: Subject, runs: list[LiveRun], *, paused: bool) -> results.PauseChange:
        store, itinerary, task = self._store, subject.itinerary, subject.task
        kind = events.WorkPaused if paused else events.WorkResumed
        key, task_id, ids = (
            itinerary.id if itinerary else None,
            task.id if task else None,
            [run.id for run in runs],
        )
        with store.transaction():
            if task:
                self._transitions.update(task.id, paused=paused)
            if itinerary and itinerary.ended_at is None and subject.run is None:
                store.itineraries.put(replace(itinerary, paused=paused))
            for run in runs:
                self._live_runs.update(run, paused=paused)
            store.events.add(kind(itinerary=key, task=task_id, runs=ids))
        for run in runs:
            self._live_runs.follow_pause(run)
        if itinerary:
            self._queue.regroup(itinerary.id)
        if task:
            self._attempts.follow_pause(task.id)
        self._context.signals.wake()
        nodes = {run.record.node for run in runs}
        unanswered = sorted(name for name in nodes if name and not self._context.nodes.answers(name))
        return {"itinerary": key, "task": task_id, "runs": ids, "unanswered": unanswered}
