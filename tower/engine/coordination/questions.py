"""Agents' questions for the operator. A parked run's question is kept in the store until it is answered."""

import asyncio
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.core.parked_runs import ParkedRuns
from tower.factory.model import HOUR, Label
from tower.protocol import events
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.records import Run
from tower.rules.refusal import Refusal, quoted
from tower.rules.steering.parking import ParkedRequest, likeness_of_question
from tower.text import one_line

PATIENCE = HOUR


@dataclass
class Question:
    id: str
    run: str
    agent: str
    question: str
    asked_at: float
    answer: str | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Questions:
    def __init__(self, context: Context, live_runs: LiveRuns, parked: ParkedRuns) -> None:
        self._context = context
        self._store = store = context.store
        self._live_runs = live_runs
        self._parked = parked
        self.all = {
            each.request: Question(each.request, each.run, each.agent, each.question, each.asked_at)
            for each in store.parked.unanswered()
            if each.question is not None
        }
        parked.sources.append(self._requests_of)
        store.parked.runs.listeners.append(self._run_left)
        context.signals.run_ended.connect(lambda run: self._run_left(run.id))

    async def ask(self, run: LiveRun, text: str) -> str | None:
        context = self._context
        likeness = likeness_of_question(run.agent.name, text)
        if (earlier := self._parked.take_answer(run, likeness)) is not None:
            return earlier
        question = Question(f"hlp-{secrets.token_hex(3)}", run.id, run.agent.name, text, context.clock.now())
        context.store.events.add(events.HelpAsked(help=question.id, run=run.id, agent=question.agent))
        if context.store.itineraries[run.record.itinerary].attended:
            self.all[question.id] = question
            context.signals.changed("questions", question.id)
            news = f"{question.agent} asks: {one_line(text, 200)}"
            if run.record.taint.label is Label.PRIVATE:  # The news may leave the machine.
                news = f"{question.agent} has a question; see `tower status`"
            context.signals.operator_needed_for(run.record.itinerary, news)
            deadline = context.timers.after_unless(
                self._parked.patience(PATIENCE), partial(self._time_out, question), lambda: run.is_paused
            )
            try:
                with self._live_runs.holding(run, "help"):
                    await question.over.wait()
            finally:
                deadline.cancel()
                self._withdraw(question)
        if question.answer is None and run.id not in self._store.parked:
            context.friction(FrictionSignal.WAIT_TIMEOUT, run.record)
        return question.answer

    def answer(self, key: str, text: str) -> Refusal | None:
        question = self.all.get(key)
        if question is None:
            return Refusal("not_found", f"no question {quoted(key)} is waiting; see `tower status`")
        if not text.strip():
            return Refusal("bad_request", "the answer is empty, so the question still waits")
        with self._store.transaction():
            self._store.events.add(events.HelpAnswered(help=key, run=question.run, agent=question.agent))
            self._store.parked.answer(key, self._context.secrets.blank(text))
        question.answer = text
        self._withdraw(question)
        return None

    def _requests_of(self, run: Run) -> Iterator[ParkedRequest]:
        for each in self.all.values():
            if each.run == run.id:
                likeness = likeness_of_question(each.agent, each.question)
                text = self._context.secrets.blank(each.question)
                yield ParkedRequest.of(run, each.id, likeness, each.asked_at, question=text)

    def _time_out(self, question: Question) -> None:
        if self._context.factory.parks:
            self._context.insist(partial(self._parked.park, question.run))
        else:
            question.over.set()

    def _withdraw(self, question: Question) -> None:
        """End the live call's wait. The question stays if its run is parked on it."""
        question.over.set()
        if not self._store.parked.waiting_on(question.id):
            self.all.pop(question.id, None)
        self._context.signals.changed("questions", question.id)

    def _run_left(self, key: str) -> None:
        if key not in self._store.runs.live:
            for question in [question for question in self.all.values() if question.run == key]:
                self._withdraw(question)
