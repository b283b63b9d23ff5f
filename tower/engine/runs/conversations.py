"""Finds the conversation that a run resumes and what it has yet to hear, and records which way it started."""

from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.protocol import events
from tower.rules.briefing import Continuation
from tower.rules.records import Flight, Resumption, Run
from tower.rules.steering import conversations as rules


class Conversations:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    def take_up(self, run: Run, flight: Flight) -> Run:
        """Return a new run as one that resumes its flight's conversation, if the records allow that."""
        earlier = self._earlier(flight)
        return rules.resuming(run, earlier) if earlier and not rules.why_afresh(run, flight, earlier) else run

    def announce(self, live: LiveRun, flight: Flight, lost: str | None) -> None:
        """Note any hand-back, and that a prepared run resumes or why it does not. `lost` is the node's reason."""
        run = live.record
        if flight.reason is Resumption.TAKEOVER:
            words = self._store.body(flight.id) if flight.repeats else ""
            live.transcript.write("operator", f"Handed back by the operator: {words}".removesuffix(": "))
        if (earlier := self._earlier(flight)) is None:
            return
        event: events.AuditEvent
        if run.resumes:
            note = f"Resumes the conversation {run.conversation} of {earlier.id}."
            event = events.RunResumed(
                run=run.id, resumes=earlier.id, conversation=run.conversation, reason=flight.reason
            )
        else:
            why = lost or rules.why_afresh(run, flight, earlier) or "it is missing or damaged"
            note = f"Starts afresh with a briefing, and not from the conversation of {earlier.id}: {why}."
            event = events.RunAfresh(run=run.id, after=earlier.id, why=why)
        live.transcript.write("note", note)
        self._context.attempt(partial(self._store.events.add, event))

    def continuation(self, run: Run, flight: Flight) -> Continuation:
        """A new conversation hears all that was said to its flight; a resumed one, what no model has answered."""
        store = self._store
        if flight.resumes is None and flight.repeats is None:
            return Continuation()
        if run.resumes is None:
            return self._said_to(store.attempts(run))
        unanswered, answered = [run], store.runs[run.resumes]
        while not answered.tokens and (before := store.runs.get(answered.resumes or "")):
            unanswered.insert(0, answered)
            answered = before
        return Continuation(
            self._said_to(unanswered).reasons,
            knows_flights=self._bodies(run) == self._bodies(answered),
            moved_from=answered.work_dir if answered.work_dir != run.work_dir else None,
        )

    def _earlier(self, flight: Flight) -> Run | None:
        earlier = self._store.runs.get(flight.resumes) if flight.resumes else None
        return earlier if earlier and rules.has_history(earlier) else None

    def _said_to(self, runs: list[Run]) -> Continuation:
        flights = (self._store.flights[run.flight] for run in runs)
        # A flight that repeats none opens an attempt, and its body is its task.
        return Continuation(
            [(it.reason, self._store.body(it.id) if it.repeats else "") for it in flights if it.reason]
        )

    def _bodies(self, run: Run) -> list[str]:
        return [self._store.body(part) for part in self._store.flights[run.flight].bodies]
