"""Decides where the words of `tower tell` go: to live runs, to the next run, or back with a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from tower.engine.coordination.messages import Messages
from tower.engine.core.context import Context
from tower.engine.flights.retries import Retries
from tower.engine.tasks import work as works
from tower.engine.tasks.backlog.verbs import TaskVerbs
from tower.engine.tasks.work import Work
from tower.protocol.task_requests import TellTask
from tower.rules.flights.dispatch import within_limits
from tower.rules.records import Flight, Itinerary, Resumption, Run
from tower.rules.refusal import Refusal
from tower.rules.steering.messages import Message, may_send
from tower.rules.steering.takeovers import refuse_taken
from tower.rules.tasks.records import Task, TaskState


@dataclass(frozen=True)
class Telling:
    """Where the words went."""

    sent_back: Sequence[Task] = ()
    messages: Sequence[Message] = ()
    follow_up: Flight | None = None


class Teller:
    def __init__(
        self, context: Context, messages: Messages, verbs: TaskVerbs, retries: Retries | None
    ) -> None:
        """`retries` is `None` when no engine runs."""
        self._store = context.store
        self._messages = messages
        self._verbs = verbs
        self._retries = retries

    def tell(self, request: TellTask) -> Telling | Refusal:
        if isinstance(work := works.find(self._store, request.id), Refusal):
            return work
        if work.itinerary is None or (
            work.is_task and work.task and work.task.state is not TaskState.WORKING
        ):
            tasks = self._verbs.tell(request)
            return tasks if isinstance(tasks, Refusal) else Telling(sent_back=tasks)
        itinerary, last = work.itinerary, self._last_run(work)
        if refusal := refuse_taken(itinerary):
            return refusal
        live = work.live or ((last,) if last and last.ended_at is None else ())
        waiting, to_cli = self._messages.count_waiting(itinerary), any(run.cli for run in live)
        if refusal := may_send(request.text, to_live_cli=to_cli, waiting=waiting) or within_limits(
            request.text, 0
        ):
            return refusal
        if ending := next((run for run in live if run.ending), None):
            why = f"{ending.id} is being ended ({ending.outcome}); tell it again when it has, as a follow-up"
            return Refusal("not_now", why)
        if hearers := live or self._awaited(work, itinerary, last):
            if request.fresh:
                return Refusal(
                    "not_now", f"{work.id} has not ended, so it cannot start afresh; cancel it first"
                )
            with self._store.transaction():
                added = (self._messages.add(request.text, itinerary, run) for run in hearers)
                return Telling(messages=[*chain.from_iterable(added)])
        if last is None:
            return Refusal("not_now", f"{work.id} ended before any run started; send its flight again")
        return self._follow_up(request, itinerary, last)

    def _last_run(self, work: Work) -> Run | None:
        """A run that was flown again stands for the latest run of its flight."""
        return work.last and self._store.attempts(work.last)[-1]

    def _awaited(self, work: Work, itinerary: Itinerary, last: Run | None) -> Sequence[Run | None]:
        """Return the ended runs that will go on by themselves, or `None` for another run that is to start."""
        store = self._store
        pending, runs = store.pending(itinerary.id), [last] if work.is_run and last else work.runs
        repeated = {flight.repeats for flight in pending}
        going_on = [run for run in runs if run.id in repeated or run.id in store.parked]
        return going_on or ([None] if pending and not work.is_run else [])

    def _follow_up(self, request: TellTask, itinerary: Itinerary, run: Run) -> Telling | Refusal:
        if self._retries is None:
            return Refusal(
                "not_now", f"{run.id} has ended, and a follow-up needs an engine; start `tower serve`"
            )
        with self._store.transaction():
            flight = self._retries.continue_run(run, "", Resumption.FOLLOW_UP, fresh=request.fresh)
            if isinstance(flight, Refusal):
                return flight
            return Telling(messages=self._messages.add(request.text, itinerary, run), follow_up=flight)
