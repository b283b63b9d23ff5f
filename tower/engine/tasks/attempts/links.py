"""Keeps tasks in step with the itineraries that are opened without the scheduler, and with their worktrees."""

from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.flights.measuring import task_fields
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Pipeline
from tower.node.repositories.interface import Measurement
from tower.rules.briefing import title_of
from tower.rules.records import TRIGGER, Itinerary
from tower.rules.refusal import Refusal
from tower.rules.steering.takeovers import refuse_taken
from tower.rules.taint import Taint
from tower.rules.tasks.admission import refuse_overflow
from tower.rules.tasks.records import MOST_OPEN_TASKS, TaskState
from tower.rules.tasks.states import TaskEvent, may_move

MOST_TRIGGERED = 100
"""The open tasks that one pipeline's trigger may have, so that a schedule cannot fill the backlog."""


class LinkedTasks:
    """The methods are documented in `flights.task_links.TaskLinks`."""

    def __init__(self, context: Context, transitions: Transitions) -> None:
        self._context = context
        self._tasks = context.store.tasks
        self._transitions = transitions
        self._triggered = self._tasks.index(lambda task: task.pipeline if task.added_by == TRIGGER else None)

    def may_open(self, pipeline: str | None, by: str) -> Refusal | None:
        declared = self._context.factory.pipelines.get(pipeline or "")
        return self._lack_of_room(declared, by) if declared and declared.checks_work else None

    def adopt(self, itinerary: Itinerary, body: str, by: str, taint: Taint) -> Itinerary:
        pipeline = self._context.factory.pipelines.get(itinerary.pipeline or "")
        if pipeline is None:
            return itinerary
        # Where nothing is verified or merged, the task only lists the work, which can go on without one.
        if not pipeline.checks_work and (not pipeline.per_itinerary or self._lack_of_room(pipeline, by)):
            return itinerary
        source = self._context.store.itineraries.get(itinerary.source or "")
        earlier = self._tasks.get(source.task or "") if source else None
        task = self._transitions.draft(
            title_of(body) or pipeline.name,
            pipeline.name,
            into=earlier.into if earlier else pipeline.into,
            added_by=by,
            added_in=itinerary.source,
            was_sent=True,
            taint=taint,
        )
        if by == TRIGGER:
            self._supersede(pipeline.name, task.id)
        self._transitions.add(task, body)
        branch = f"tower/{itinerary.id}" if pipeline.per_itinerary else None
        self._transitions.move(task.id, TaskEvent.START, itineraries=(itinerary.id,), branch=branch)
        return replace(itinerary, task=task.id)

    def may_reopen(self, itinerary: Itinerary) -> Refusal | None:
        task = self._tasks.get(itinerary.task or "")
        if task is None or itinerary.takeover:
            return refuse_taken(itinerary)
        if (latest := task.last_attempt) != itinerary.id:
            return Refusal("not_now", f"{task.id} has a later attempt, {latest}; retry a run of that one")
        if task.state is TaskState.WORKING:
            return None
        if task.state is TaskState.DROPPED and (task.tip or itinerary.ended_at is None):
            return Refusal("not_now", f"{task.id} was dropped; add the task again")
        reopened = int(task.ended_at is not None)
        return may_move(task, TaskEvent.REOPEN) or refuse_overflow(len(self._tasks.live), reopened)

    def reopen(self, itinerary: Itinerary) -> None:
        task = self._tasks.get(itinerary.task or "")
        if task is not None and task.state is not TaskState.WORKING:
            branch = task.branch or (f"tower/{itinerary.id}" if task.repository else None)
            self._transitions.move(task.id, TaskEvent.REOPEN, branch=branch)

    def note_target(self, task: str, repository: str, into: str | None, remote: str | None) -> None:
        self._transitions.update(task, repository=repository, into=into, remote=remote)

    def note_work(self, task: str, branch: str | None, work: Measurement | None) -> None:
        if work is None:
            self._transitions.update(task, branch=branch, base=None, tip=None, files=(), added=0, removed=0)
        else:
            self._transitions.update(task, branch=branch, **task_fields(work))

    def _lack_of_room(self, pipeline: Pipeline, by: str) -> Refusal | None:
        if len(self._tasks.live) >= MOST_OPEN_TASKS:
            full = f"{MOST_OPEN_TASKS:,} tasks are open"
        elif by == TRIGGER and self._triggered.count(pipeline.name) >= MOST_TRIGGERED:
            full = f"{MOST_TRIGGERED} tasks from the trigger of {pipeline.name} are open"
        else:
            return None
        return Refusal("queue_full", f"{full}; finish or drop some, which `tower tasks` lists")

    def _supersede(self, pipeline: str, successor: str) -> None:
        """Drop the trigger's blocked tasks that hold no work, so that a failing schedule leaves only its latest."""
        for task in self._triggered.members(pipeline):
            if task.state is TaskState.BLOCKED and task.branch is None:
                detail = f"its trigger fired again, as {successor}. It was blocked: {task.detail}"
                self._transitions.move(task.id, TaskEvent.DROP, detail=detail)
