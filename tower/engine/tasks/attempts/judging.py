"""Takes a task from the end of an attempt to its next state, by way of its pipeline's `verify`.

All that this needs is stored: a task that is `working` although its last itinerary has ended is yet to be
judged. So an engine that dies at any point leaves the next one to check the same commit again.
"""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial

from tower.engine.core.context import Context, Signal
from tower.engine.flights.itineraries import Itineraries
from tower.engine.flights.merged_labels import mark_of_work
from tower.engine.tasks.attempts.conduct import conduct_of
from tower.engine.tasks.attempts.failing_targets import FailingTargets
from tower.engine.tasks.attempts.handovers import hand_over
from tower.engine.tasks.scheduling.scheduler import Scheduler
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verification, Verifier
from tower.factory.model import Pipeline
from tower.rules.records import Itinerary, ItineraryState, Run
from tower.rules.refusal import Refusal
from tower.rules.steering.takeovers import refuse_taken
from tower.rules.tasks import outcomes
from tower.rules.tasks.outcomes import TaskMove
from tower.rules.tasks.records import CheckResult, Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent, is_under_way


class Attempts:
    def __init__(
        self,
        context: Context,
        transitions: Transitions,
        *,
        itineraries: Itineraries,
        scheduler: Scheduler,
        verifier: Verifier,
    ) -> None:
        self.check_ended: Signal[()] = Signal()
        self._context = context
        self._store = store = context.store
        self._transitions = transitions
        self._itineraries = itineraries
        self._scheduler = scheduler
        self._verifier = verifier
        self._failing_targets = FailingTargets(context, scheduler, verifier)
        self._by_state = store.tasks.index(lambda task: task.state)
        self._checking: dict[str, asyncio.Task[None]] = {}
        self._verifies = False
        store.itineraries.listeners.append(self._itinerary_changed)
        transitions.changed.connect(self._task_changed)
        context.signals.run_ended.connect(self._run_ended)
        itineraries.aborting_all.connect(self._abort_all)

    @property
    def is_busy(self) -> bool:
        """Whether work is being verified. Under a Ground Stop, that is left to the next engine."""
        return bool(self._checking) and not self._context.stopped

    def end_orphans(self) -> None:
        """Cancel the attempts at tasks that were dropped while no engine ran."""
        for itinerary in tuple(self._store.itineraries.live.values()):
            task = self._store.tasks.get(itinerary.task or "")
            if task is not None and task.state is not TaskState.WORKING:
                self._context.insist(partial(self._end_attempt, task))

    def begin(self) -> None:
        self._verifies = True
        self._context.signals.factory_changed.connect(self._judge_all)
        self._judge_all()

    def close(self) -> None:
        self._verifies = False

    def cancel(self, key: str) -> Refusal | None:
        """Cancel what `Itineraries.cancel` does, or a task's attempt, along with the checks that follow them."""
        store = self._store
        if (task := store.tasks.get(key)) is not None:
            if not is_under_way(task):
                return Refusal("not_now", f"{key} is not being worked; to give it up, drop it")
            key = task.last_attempt
        family = store.family([key])
        part = store.runs.live.get(key) or store.flights.live.get(key)
        touched = [store.itineraries[part.itinerary]] if part else family
        if taken := next(filter(None, map(refuse_taken, touched)), None):
            return taken
        tasks = filter(None, (store.tasks.live.get(each.task or "") for each in family))
        under_way = {task.id: task for task in tasks if is_under_way(task)}.values()
        refusal = self._itineraries.cancel(key)
        for task in under_way:
            if task.last_attempt in store.itineraries.live:
                self._itineraries.cancel(task.last_attempt)
            elif is_under_way(store.tasks[task.id]):
                self._block_as_cancelled(task.id, "cancelled by the operator")
        return None if under_way else refusal

    def follow_pause(self, key: str) -> None:
        """End the check of a task that has been paused, or begin it again for one that has been resumed."""
        if self._store.tasks[key].paused:
            self._stop_checking(key)
        else:
            self._context.insist(partial(self._judge, key))

    def _abort_all(self, why: str) -> None:
        self._judge_all()
        for task in self._by_state.members(TaskState.WORKING):
            if task.last_attempt not in self._store.itineraries.live:
                self._context.attempt(partial(self._block_as_cancelled, task.id, why))

    def _block_as_cancelled(self, key: str, why: str) -> None:
        detail = f"it had not passed its checks: {why}"
        self._transitions.move(key, TaskEvent.BLOCK, reason=Reason.CANCELLED, detail=detail)

    def _task_changed(self, task: Task, before: TaskState | None) -> None:
        if before is TaskState.WORKING and task.state is not TaskState.WORKING:
            self._stop_checking(task.id)
            self._context.insist(partial(self._end_attempt, task))
        elif before is TaskState.BLOCKED and task.state is TaskState.WORKING:
            self._context.insist(partial(self._judge, task.id))

    def _end_attempt(self, task: Task) -> None:
        if task.last_attempt in self._store.itineraries.live:
            self._itineraries.end_for_operator(task.last_attempt, f"its task is {task.state}")

    def _run_ended(self, run: Run) -> None:
        if key := self._store.itineraries[run.itinerary].task:
            self._context.insist(partial(self._add_up, key))

    def _itinerary_changed(self, key: str) -> None:
        itinerary = self._store.itineraries.get(key)
        if itinerary is None or itinerary.task is None:
            return
        if itinerary.ended_at is None:
            self._stop_checking(itinerary.task)  # one of its runs is being retried
        else:
            self._context.insist(partial(self._add_up, itinerary.task))
            self._context.insist(partial(self._judge, itinerary.task))

    def _add_up(self, key: str) -> None:
        """Bring a task's cost, report and label up to date with its runs."""
        store = self._store
        if (task := store.tasks.get(key)) is None:
            return
        attempts = list(filter(None, map(store.itineraries.get, task.itineraries)))
        runs = store.runs.select("itinerary = ?", task.last_attempt)
        report = next(self._reports(attempts), None)
        costs = [each.spent_usd for each in attempts if each.metered]
        taint = task.taint.join(*(run.taint for run in runs), mark_of_work(self._context, task))
        with store.transaction(durable=False):
            self._transitions.update(
                key,
                spent_usd=round(sum(costs), 6) if costs else task.spent_usd,
                report=self._context.secrets.blank(report) if report else None,
                taint=taint.unmarked() if task.commit else taint,
            )

    def _reports(self, attempts: Sequence[Itinerary]) -> Iterator[str]:
        """Yield reports, newest first. Those of an attempt that failed say nothing of a later one's work."""
        for attempt in reversed(attempts):
            if attempt is attempts[-1] or attempt.state is ItineraryState.SUCCEEDED:
                runs = self._store.runs.select("itinerary = ?", attempt.id)
                yield from (run.report for run in reversed(runs) if run.report)

    def _judge_all(self) -> None:
        for task in self._by_state.members(TaskState.WORKING):
            if task.id not in self._checking and task.last_attempt not in self._store.itineraries.live:
                self._context.insist(partial(self._add_up, task.id))
                self._context.insist(partial(self._judge, task.id))

    def _judge(self, key: str) -> None:
        context, task = self._context, self._store.tasks.live.get(key)
        if task is None or task.state is not TaskState.WORKING or key in self._checking:
            return
        attempt = self._store.itineraries.get(task.last_attempt)
        if attempt is None or attempt.ended_at is None:
            return
        pipeline = context.factory.pipelines.get(task.pipeline)
        if move := outcomes.after_failure(attempt):
            self._move(task, move, is_fruitless=move.reason is Reason.RUN_FAILED and not task.files)
        elif task.paused:
            return
        elif pipeline is None:
            detail = f"the factory has no pipeline {task.pipeline} to check its work; put it back, or drop it"
            self._transitions.update(key, detail=detail)
        elif move := outcomes.without_change(task, attempt, pipeline):
            if move.reason is Reason.NO_CHANGE and hand_over(context, self._transitions, task, attempt):
                self._scheduler.note_attempt(task.pipeline, None)
            else:
                self._move(task, move)
        elif not pipeline.verify:
            self._move(task, self._after_passing(task, pipeline))
        elif self._verifies:
            self._checking[key] = checking = context.spawn(self._check(task, attempt, pipeline))
            checking.add_done_callback(partial(self._forget_check, key))

    async def _check(self, task: Task, attempt: Itinerary, pipeline: Pipeline) -> None:
        await self._context.released.wait()
        commit = (task.tip or attempt.base) if attempt.base else None
        if task.repository and commit:
            found = await self._verifier.verify(
                pipeline, task.repository, commit, task.taint, prefer=attempt.node
            )
        else:
            found = await self._verifier.verify_in_place(pipeline, task.taint)
        await self._failing_targets.note_check(task, pipeline, found.result)
        await self._context.persist(partial(self._checked, task.id, commit, pipeline, found))

    def _checked(self, key: str, commit: str | None, pipeline: Pipeline, found: Verification) -> None:
        store, task = self._store, self._store.tasks[key]
        # The pipeline may have been made stricter meanwhile.
        pipeline = self._context.factory.pipelines.get(task.pipeline, pipeline)
        with store.transaction():
            check = found.store_for(store, key, commit)
            move = outcomes.after_check(check) or self._after_passing(task, pipeline)
            if move.feedback:
                self._transitions.update(key, taint=task.taint.join(found.taint))
            self._move(task, move, is_fruitless=check.result is CheckResult.NOT_STARTED)

    def _stop_checking(self, key: str) -> None:
        checking = self._checking.pop(key, None)
        if checking is not None and checking is not asyncio.current_task():
            checking.cancel()

    def _forget_check(self, key: str, checking: asyncio.Task[None]) -> None:
        if self._checking.get(key) is checking:
            del self._checking[key]
        self.check_ended()

    def _move(self, task: Task, move: TaskMove, *, is_fruitless: bool = False) -> None:
        self._transitions.apply(task.id, move)
        # The fault may be passed to `notify`.
        fault = f"see {task.id}" if task.is_private else move.detail
        self._scheduler.note_attempt(task.pipeline, fault if is_fruitless else None)

    def _after_passing(self, task: Task, pipeline: Pipeline) -> TaskMove:
        return outcomes.after_passing(task, pipeline, conduct_of(self._context, task, pipeline))
