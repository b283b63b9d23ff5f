"""Starts attempts at waiting tasks, in order, as their pipelines have room.

A fault that is no task's own holds the pipeline, and its tasks go on waiting. The first of them shows why.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import partial

from tower.engine.core.context import Context, Signal
from tower.engine.flights.dispatcher import Dispatcher
from tower.engine.flights.time_slices import TIME_SLICE
from tower.engine.runs.placement.lacks import ALL_TAKEN
from tower.engine.runs.placement.router import Lane, Router
from tower.engine.runs.queue import FlightQueue
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.tasks.scheduling.waiting import WaitingTasks
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Pipeline
from tower.protocol.fields import Attendance
from tower.rules.briefing import task_as_flight
from tower.rules.health.pauses import why_held
from tower.rules.records import SOURCE, Itinerary
from tower.rules.refusal import Refusal
from tower.rules.tasks.outcomes import before_attempt
from tower.rules.tasks.records import Task, TaskState
from tower.rules.tasks.states import TaskEvent

MOST_FRUITLESS = 5
"""After this many attempts in a row that could not work or be checked, the fault is taken to be the pipeline's."""
WAITS_FOR_A_NODE = "it waits for a node: "
_ASK_AGAIN_AFTER = 60.0


@dataclass(frozen=True)
class _Hold:
    why: str | None
    """`None` for a moment's wait that is not worth showing."""
    passes: bool = False
    """It ends by itself, so the engine stays for it."""
    is_news: bool = True
    """The operator hears of it from no other part."""
    code: str = ""
    """That of the refusal behind it, if there is one."""


@dataclass(frozen=True)
class TargetFault:
    why: str
    priority: int
    """A task of a higher priority still starts, since it may be meant to fix the target."""


class Scheduler:
    def __init__(
        self,
        context: Context,
        transitions: Transitions,
        *,
        dispatcher: Dispatcher,
        queue: FlightQueue,
        router: Router,
        runner_health: RunnerHealth,
        is_catching_up: Callable[[], bool],
        is_unread: Callable[[str], bool],
    ) -> None:
        self.looked: Signal[()] = Signal()
        """`is_busy` may have become false."""
        self.failing_targets: dict[str, TargetFault] = {}
        """By pipeline: how its target fails its own checks."""
        self._context = context
        self._tasks = context.store.tasks
        self._transitions = transitions
        self._dispatcher = dispatcher
        self._queue = queue
        self._router = router
        self._runner_health = runner_health
        self._is_catching_up = is_catching_up
        self._is_unread = is_unread
        self._waiting = WaitingTasks(context, transitions)
        self._parked: set[str] = set()
        """Tasks whose attempt waits for the operator with no process."""
        self._working = self._tasks.index(
            lambda it: it.pipeline if it.state is TaskState.WORKING and it.id not in self._parked else None
        )
        self._paused = self._tasks.index(
            lambda it: (
                it.pipeline
                if it.state is TaskState.WORKING and it.paused and it.id not in self._parked
                else None
            )
        )
        self._attendance: Attendance | None = None
        self._has_begun = False
        self._due = False
        self._expects_to_start = False
        self._fruitless: Counter[str] = Counter()
        self._faults: dict[str, str] = {}
        """By pipeline: what holds it until something is changed."""
        self._shown: dict[str, tuple[str, _Hold]] = {}
        """By pipeline: the task that shows its hold, and the hold."""

    @property
    def is_busy(self) -> bool:
        """Whether a waiting task will start without the operator, other than for a slot coming free."""
        return self._may_start() and (self._expects_to_start or (self._due and bool(self._startable())))

    def held(self, besides: Container[str] = ()) -> list[Task]:
        """Return the task that shows why, for each pipeline that is held until the operator acts.

        `besides` has the codes of refusals to leave out.
        """
        keys = (key for key, hold in self._shown.values() if hold.is_news and hold.code not in besides)
        shown = map(self._tasks.live.get, keys)
        return [task for task in shown if task and task.state is TaskState.WAITING]

    def begin(self) -> None:
        self._has_begun = True
        self._context.signals.wake.connect(self._wake)
        self._context.signals.factory_changed.connect(self._clear_faults)
        self._transitions.changed.connect(self._task_changed)
        self._waiting.begin()

    def fly_backlog(self, attendance: Attendance | None) -> None:
        """With `None`, only the further attempts at tasks that are under way start."""
        if attendance != self._attendance:
            self._attendance = attendance
            if attendance:
                self._clear_faults()
            else:
                self._wake()

    def note_attempt(self, pipeline: str, fault: str | None) -> None:
        """Count an attempt. `fault` is why it came to nothing, if the cause may lie outside its task."""
        self._fruitless[pipeline] = self._fruitless[pipeline] + 1 if fault else 0
        if self._fruitless[pipeline] >= MOST_FRUITLESS:
            self._faults[pipeline] = (
                f"{MOST_FRUITLESS} attempts in a row came to nothing; fix the cause, then retry a blocked task. "
                f"The last: {fault}"
            )
        elif not fault:
            self._faults.pop(pipeline, None)

    def hold_for_target(self, pipeline: str, fault: TargetFault | None) -> None:
        """Hold a pipeline because its target fails; or, with `None`, let it go on."""
        if fault:
            self.failing_targets[pipeline] = fault
        else:
            self.failing_targets.pop(pipeline, None)
        self._wake()

    def set_aside(self, task: Task, is_parked: bool) -> None:
        """A parked task leaves its place to another, unless the two would share a folder."""
        pipeline = self._context.factory.pipelines.get(task.pipeline)
        if (is_parked and bool(pipeline and pipeline.per_itinerary)) != (task.id in self._parked):
            self._parked ^= {task.id}
            self._tasks.regroup(task.id)
            self._wake()

    def _task_changed(self, task: Task, before: TaskState | None) -> None:
        if task.state is not TaskState.WORKING:
            self._parked.discard(task.id)
        if before is TaskState.BLOCKED and task.state in (TaskState.WAITING, TaskState.WORKING):
            self._clear_faults()
        elif before is TaskState.WORKING:
            self._wake()

    def _clear_faults(self) -> None:
        self._fruitless.clear()
        self._faults.clear()
        self.failing_targets.clear()
        self._wake()

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._context.insist, self._look)

    def _may_start(self) -> bool:
        context = self._context
        return self._has_begun and not (context.stopped or context.draining) and bool(context.factory.agents)

    def _startable(self) -> list[Task]:
        """Return the first task of each pipeline that is not full, in order."""
        factory, found = self._context.factory, []
        for first in self._waiting.order.firsts():
            place, name = first, self._tasks.live[first.task].pipeline
            if failing := self.failing_targets.get(name):
                place = self._waiting.order.first_above(name, failing.priority) or first
            task = self._tasks.live[place.task]
            pipeline = factory.pipelines.get(task.pipeline)
            if not (pipeline and self._is_full(pipeline)) and (self._attendance or not place.is_fresh):
                found.append(task)
        return found

    def _is_full(self, pipeline: Pipeline) -> bool:
        """Without `max_tasks`, a pipeline with `nodes` is limited by their slots alone."""
        if pipeline.nodes and not pipeline.max_tasks:
            return False
        return self._working.count(pipeline.name) >= self._context.factory.max_tasks(pipeline)

    def _look(self) -> None:
        self._due = False
        holds: dict[str, _Hold] = {}
        deadline = time.monotonic() + TIME_SLICE
        try:
            while self._may_start() and self._queue.admits_work():
                task = next((each for each in self._startable() if each.pipeline not in holds), None)
                if task is None:
                    break
                if hold := self._start(task):
                    holds[task.pipeline] = hold
                    self._show(task, hold)
                elif time.monotonic() > deadline:
                    self._wake()
                    break
        finally:
            self._expects_to_start = any(hold.passes for hold in holds.values())
            self.looked()

    def _start(self, task: Task) -> _Hold | None:
        context, store = self._context, self._context.store
        if task.pipeline not in context.factory.pipelines:
            return _Hold(f"the factory has no pipeline {task.pipeline}; put it back, or drop its tasks")
        if fault := self._faults.get(task.pipeline):
            return _Hold(fault)
        if (failing := self.failing_targets.get(task.pipeline)) and task.priority <= failing.priority:
            return _Hold(failing.why)
        if task.attempts_used and self._is_catching_up():  # its branch may have been merged by hand
            return _Hold(None, passes=True)
        if task.added_by == SOURCE and not task.itineraries and self._is_unread(task.pipeline):
            return _Hold(None, passes=True)
        pipeline = context.factory.pipelines[task.pipeline]
        attempt = self._dispatcher.draft_attempt(task, pipeline, attended=self._attendance != "unattended")
        entry = context.factory.agents[attempt.entry]
        if context.factory.taint.enabled and (move := before_attempt(task, entry)):
            self._transitions.apply(task.id, move)
            return None
        if hold := self._hold(task, pipeline, attempt):
            return hold
        text = store.task_texts[task.id]
        attempt = replace(attempt, cause=text.cause or None)
        with store.transaction():
            self._transitions.move(
                task.id,
                TaskEvent.START,
                itineraries=(*task.itineraries, attempt.id),
                branch=task.branch or (f"tower/{task.id}" if pipeline.per_itinerary else None),
                base=task.base if task.branch else None,
                tip=task.tip if task.branch else None,
            )
            self._dispatcher.open_attempt(
                task, attempt, task_as_flight(task.title, text.body), fresh=text.fresh
            )
            self._stop_showing(task.pipeline)
        return None

    def _hold(self, task: Task, pipeline: Pipeline, attempt: Itinerary) -> _Hold | None:
        decision = self._dispatcher.authorise_attempt(task, attempt)
        if isinstance(decision, Refusal):
            return _Hold(decision.message, code=decision.code)
        health, runner = self._runner_health, decision.runner
        pauses = health.holding(runner.name, on_node=bool(pipeline.nodes))
        if pauses and not any(map(health.is_due, pauses)):
            passes = not all(pause.needs_operator for pause in pauses.values())
            return _Hold(why_held(pauses), passes=passes, is_news=False)
        if pipeline.nodes:
            return self._hold_for_node(pipeline, attempt.entry)
        fit = self._queue.fitness(replace(decision, runner=health.choose(runner.name) or runner))
        if isinstance(fit, Refusal):
            self._faults[task.pipeline] = fit.message
            again = partial(self._ask_again, task.pipeline, fit.message)
            self._context.clock.at(self._context.clock.now() + _ASK_AGAIN_AFTER, again)
            return _Hold(fit.message)
        return None if fit else _Hold(None, passes=True)

    def _hold_for_node(self, pipeline: Pipeline, entry: str) -> _Hold | None:
        lack = self._router.lack(Lane(entry, is_remote=True, pipeline=pipeline.name, entry=entry))
        if lack is not None and lack is not ALL_TAKEN:
            return _Hold(
                WAITS_FOR_A_NODE + lack.why, passes=not lack.is_lasting, is_news=lack.is_news, code="no_node"
            )
        # A task that starts while other work has the slots gets its turn in the queue.
        working = self._working.count(pipeline.name) - self._paused.count(pipeline.name)
        if working < self._router.slots.capacity(pipeline.nodes):
            return None
        return _Hold(WAITS_FOR_A_NODE + ALL_TAKEN.why, is_news=False)

    def _ask_again(self, pipeline: str, fault: str) -> None:
        if self._faults.get(pipeline) == fault:
            del self._faults[pipeline]
            self._wake()

    def _show(self, task: Task, hold: _Hold) -> None:
        shown = self._shown.get(task.pipeline)
        if hold.why is None or shown == (task.id, hold):
            return
        why = self._context.secrets.blank(hold.why)
        with self._context.store.transaction():
            self._stop_showing(task.pipeline)
            self._transitions.update(task.id, detail=why)
        self._shown[task.pipeline] = task.id, hold
        if hold.is_news and (shown is None or shown[1] != hold):
            self._context.signals.operator_needed(f"the tasks of {task.pipeline} wait: {why}")

    def _stop_showing(self, pipeline: str) -> None:
        key, _ = self._shown.pop(pipeline, ("", None))
        if (task := self._tasks.live.get(key)) and task.state is TaskState.WAITING:
            self._transitions.update(key, detail=None)
