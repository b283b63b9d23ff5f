"""What the operator does to a task: edit, approve, send back, retry, drop and revert.

A verb that is given several tasks changes all of them or none.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tower.engine.core.context import Context
from tower.engine.flights.measuring import measure_work, task_fields
from tower.engine.tasks import lookup
from tower.engine.tasks.backlog.adding import READING
from tower.engine.tasks.transitions import Transitions
from tower.node.workspaces.interface import WorkspaceError
from tower.protocol import events, task_requests
from tower.rules.refusal import Refusal
from tower.rules.steering.takeovers import refuse_taken
from tower.rules.tasks import admission, operator
from tower.rules.tasks.dependencies import refuse_cycle, upstream
from tower.rules.tasks.importing import BacklogItem
from tower.rules.tasks.records import Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent, is_under_way, may_move

Changed = list[Task] | Refusal


class TaskVerbs:
    def __init__(self, context: Context, transitions: Transitions, resume: Callable[[Task], None]) -> None:
        """`resume` ends the pause of the merge queue that holds a task, or looks at its pull request."""
        self._context = context
        self._store = context.store
        self._transitions = transitions
        self._resume = resume

    def edit(self, request: task_requests.EditTask) -> Task | Refusal:
        """An attempt that is under way goes on as it was briefed."""
        store, blank = self._store, self._context.secrets.blank
        if isinstance(task := lookup.find(store, request.id), Refusal):
            return task
        if task.ended_at is not None:
            return Refusal("not_now", f"{task.id} is {task.state}, so it cannot be edited; add another task")
        text = store.task_texts[task.id]
        title = task.title if request.title is None else request.title
        body = text.body if request.body is None else blank(request.body)
        item = admission.tidy(BacklogItem(title, body), blank)
        if isinstance(item, Refusal):
            return item
        after = task.after if request.after is None else self._new_after(task, request.after)
        if isinstance(after, Refusal):
            return after
        priority = task.priority if request.priority is None else request.priority
        given = [
            name for name in ("title", "body", "after", "priority") if getattr(request, name) is not None
        ]
        with store.transaction():
            store.task_texts.put(replace(text, body=item.body))
            self._transitions.update(task.id, title=item.title, after=after, priority=priority)
            store.events.add(events.TaskEdited(task=task.id, fields=given))
        return store.tasks[task.id]

    async def approve(self, request: task_requests.ApproveTasks) -> Changed:
        if isinstance(tasks := lookup.find_all(self._store, request.ids), Refusal):
            return tasks
        if refusal := _first(tasks, lambda task: operator.may_approve(task, request.tip)):
            return refusal
        try:
            await self._void_moved(tasks)
        except WorkspaceError as error:
            return Refusal("workspace_failed", self._context.secrets.blank(str(error)))
        refusal = _first(tasks, lambda task: operator.may_approve(self._store.tasks[task.id], task.tip))
        return refusal or self._move_all([(task, TaskEvent.APPROVE) for task in tasks])

    def tell(self, request: task_requests.TellTask) -> Changed:
        if isinstance(task := lookup.find(self._store, request.id), Refusal):
            return task
        told = self._store.task_texts[task.id].told
        refusal = (
            operator.may_tell(task, request.text)
            or admission.refuse_long_text(told + request.text)
            or admission.refuse_overflow(len(self._store.tasks.live), int(task.ended_at is not None))
        )
        return refusal or self._move_all(
            [(task, TaskEvent.SEND_BACK)], feedback=request.text, fresh=request.fresh
        )

    def retry(self, request: task_requests.RetryTasks) -> Changed:
        if isinstance(tasks := lookup.find_all(self._store, request.ids), Refusal):
            return tasks
        if refusal := _first(tasks, operator.may_retry):
            return refusal
        blocked, checks = (task for task in tasks if task.state is TaskState.BLOCKED), self._store.checks
        self._move_all(
            [(task, operator.retry_event(task, checks.select("task = ?", task.id))) for task in blocked],
            fresh=request.fresh,
        )
        for task in tasks:
            if task.state is TaskState.MERGING:
                self._resume(task)
        return [self._store.tasks[task.id] for task in tasks]

    def drop(self, request: task_requests.DropTasks) -> Changed:
        """What they spawned or deferred is given up too, unless it has already come to rest."""
        if isinstance(tasks := lookup.find_all(self._store, request.ids), Refusal):
            return tasks
        if refusal := _first(tasks, lambda task: may_move(task, TaskEvent.DROP)):
            return refusal
        family = operator.with_offshoots(tasks, self._store.tasks.select("was_sent AND added_in IS NOT NULL"))
        if refusal := _first(
            family, lambda task: refuse_taken(self._store.itineraries.get(task.last_attempt))
        ):
            return refusal
        attempts = {key for task in family for key in task.itineraries}
        offshoots = filter(is_under_way, family[len(tasks) :])
        with self._store.transaction():
            for flight in self._store.deferred():
                if flight.itinerary in attempts:
                    self._store.drop_flight(flight, "its task was dropped")
            why = "the task that it came from was dropped"
            return [
                *self._move_all([(task, TaskEvent.DROP) for task in tasks]),
                *(self._transitions.move(task.id, TaskEvent.DROP, detail=why) for task in offshoots),
            ]

    def revert(self, request: task_requests.RevertTask) -> Changed:
        store = self._store
        if isinstance(task := lookup.find(store, request.id), Refusal):
            return task
        draft = self._transitions.draft(task.title, task.pipeline)
        revert = operator.revert_of(task, draft, store.tasks.select("reverts = ?", task.id))
        if isinstance(revert, Refusal):
            return revert
        refusal = admission.refuse_overflow(len(store.tasks.live), 1)
        return refusal or [self._transitions.add(revert, revert.report or "")]

    def _move_all(
        self, moves: Sequence[tuple[Task, TaskEvent]], feedback: str | None = None, *, fresh: bool = False
    ) -> list[Task]:
        texts = self._store.task_texts
        with self._store.transaction():
            moved = [self._transitions.move(task.id, event, feedback=feedback) for task, event in moves]
            for task in moved:
                if fresh and task.state is TaskState.WAITING:
                    texts.put(replace(texts[task.id], fresh=True))
        return moved

    def _new_after(self, task: Task, names: Sequence[str]) -> tuple[str, ...] | Refusal:
        if isinstance(earlier := lookup.find_all(self._store, names), Refusal):
            return earlier
        after = tuple(each.id for each in earlier)
        # Those that are done count too, since they can be sent back.
        tasks = upstream([replace(task, after=after)], self._store.tasks.get)
        graph = {key: each.after for key, each in tasks.items()}
        return refuse_cycle(graph, lambda key: tasks[key].key or key) or after

    async def _void_moved(self, tasks: Sequence[Task]) -> None:
        """Measure again each task whose branch has moved, so that its diff shows what would be merged."""
        repositories = self._context.node.repositories
        for repository in {task.repository for task in tasks if task.repository}:
            refs = {f"refs/heads/{task.branch}": task for task in tasks if task.repository == repository}
            for ref, tip in (await repositories.tips(repository, list(refs), READING)).items():
                task = refs[ref]
                if tip == task.tip or not (task.branch and task.target):
                    continue
                now = await measure_work(
                    repositories, repository, task.branch, task.target, READING, start=task.base
                )
                # With no change left, it was merged by hand or reset. The queue tells which, from what it had.
                if now and now.files and self._store.tasks[task.id].state is TaskState.REVIEW:
                    self._transitions.move(
                        task.id,
                        TaskEvent.VOID,
                        reason=Reason.CHANGED,
                        detail="Its branch has changed since it was verified.",
                        **task_fields(now),
                    )


def _first(tasks: Sequence[Task], check: Callable[[Task], Refusal | None]) -> Refusal | None:
    return next(filter(None, map(check, tasks)), None)
