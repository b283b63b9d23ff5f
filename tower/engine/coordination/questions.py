"""Agents' questions for the operator."""

import asyncio
import secrets
from dataclasses import dataclass, field

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.factory.model import HOUR, Label
from tower.protocol import events
from tower.rules.friction import FrictionSignal
from tower.rules.records import Run
from tower.rules.refusal import Refusal, quoted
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
    def __init__(self, context: Context, live_runs: LiveRuns) -> None:
        self.all: dict[str, Question] = {}
        self._context = context
        self._live_runs = live_runs
        context.signals.run_ended.connect(self._run_ended)

    async def ask(self, run: LiveRun, text: str) -> str | None:
        context = self._context
        question = Question(f"hlp-{secrets.token_hex(3)}", run.id, run.agent.name, text, context.clock.now())
        context.store.events.add(events.HelpAsked(help=question.id, run=run.id, agent=question.agent))
        if context.store.itineraries[run.record.itinerary].attended:
            self.all[question.id] = question
            context.signals.changed("questions", question.id)
            news = f"{question.agent} asks: {one_line(text, 200)}"
            if run.record.taint.label is Label.PRIVATE:  # The news may leave the machine.
                news = f"{question.agent} has a question; see `tower status`"
            context.signals.operator_needed_for(run.record.itinerary, news)
            try:
                with self._live_runs.holding(run, "help"):
                    await context.timers.wait(question.over, PATIENCE)
            finally:
                self._close(question)
        if question.answer is None:
            context.friction(FrictionSignal.WAIT_TIMEOUT, run.record)
        return question.answer

    def answer(self, key: str, text: str) -> Refusal | None:
        question = self.all.get(key)
        if question is None:
            return Refusal("not_found", f"no question {quoted(key)} is waiting; see `tower status`")
        if not text.strip():
            return Refusal("bad_request", "the answer is empty, so the question still waits")
        self._context.store.events.add(events.HelpAnswered(help=key, run=question.run, agent=question.agent))
        question.answer = text
        self._close(question)
        return None

    def _close(self, question: Question) -> None:
        question.over.set()
        if self.all.pop(question.id, None):
            self._context.signals.changed("questions", question.id)

    def _run_ended(self, run: Run) -> None:
        for question in [question for question in self.all.values() if question.run == run.id]:
            self._close(question)
