"""The handlers of the requests that change the backlog. They are the same with and without an engine."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tower.engine.coordination.messages import Messages
from tower.engine.core.context import Context
from tower.engine.flights.retries import Retries
from tower.engine.reloads import Reloads
from tower.engine.status import task_rows
from tower.engine.steering.telling import Teller
from tower.engine.tasks import lookup
from tower.engine.tasks.backlog.adding import Backlog, Destination
from tower.engine.tasks.backlog.imports import Imports
from tower.engine.tasks.backlog.verbs import Changed, TaskVerbs
from tower.engine.tasks.transitions import Transitions
from tower.protocol import task_requests
from tower.protocol.task_views import AddedTasks, ChangedTasks, EditedTask, Told
from tower.rules.refusal import Refusal
from tower.rules.tasks.importing import BacklogItem
from tower.rules.tasks.records import Task

if TYPE_CHECKING:
    from tower.protocol.requests import Route


class TaskChangeHandlers:
    def __init__(
        self,
        context: Context,
        reloads: Reloads,
        transitions: Transitions,
        resume: Callable[[Task], None],
        messages: Messages,
        retries: Retries | None = None,
    ) -> None:
        self._store = context.store
        self._reloads = reloads
        self._backlog = Backlog(context, transitions)
        self._imports = Imports(context, self._backlog)
        self._verbs = verbs = TaskVerbs(context, transitions, resume)
        self._teller = Teller(context, messages, verbs, retries)
        self.routes: list[Route] = [
            task_requests.AddTask.served_by(self._add),
            task_requests.ImportTasks.served_by(self._import),
            task_requests.ApproveTasks.served_by(self._approve),
            task_requests.EditTask.served_by(self._edit),
            task_requests.TellTask.served_by(self._tell),
            task_requests.RetryTasks.served_by(lambda it: self._rows(verbs.retry(it))),
            task_requests.DropTasks.served_by(lambda it: self._rows(verbs.drop(it))),
            task_requests.RevertTask.served_by(lambda it: self._rows(verbs.revert(it))),
        ]

    async def _add(self, request: task_requests.AddTask) -> AddedTasks | Refusal:
        if isinstance(to := await self._destination(request.pipeline), Refusal):
            return to
        if isinstance(after := lookup.find_all(self._store, request.after or ()), Refusal):
            return after
        item = BacklogItem(request.title, request.body, request.key, priority=request.priority)
        return self._backlog.add(item, after, to)

    async def _import(self, request: task_requests.ImportTasks) -> AddedTasks | Refusal:
        if isinstance(to := await self._destination(request.pipeline), Refusal):
            return to
        return await self._imports.add(request.text, request.source, to)

    def _edit(self, request: task_requests.EditTask) -> EditedTask | Refusal:
        if isinstance(task := self._verbs.edit(request), Refusal):
            return task
        return {
            "tasks": [task_rows.task(task, self._store)],
            "warnings": self._backlog.warnings([task] if request.after else []),
        }

    async def _approve(self, request: task_requests.ApproveTasks) -> ChangedTasks | Refusal:
        return self._rows(await self._verbs.approve(request))

    def _tell(self, request: task_requests.TellTask) -> Told | Refusal:
        if isinstance(telling := self._teller.tell(request), Refusal):
            return telling
        return {
            "tasks": [task_rows.task(task, self._store) for task in telling.sent_back],
            "messages": [
                {
                    "id": each.id,
                    "number": each.number,
                    "itinerary": each.itinerary,
                    "agent": each.agent,
                    "run": each.run if each.run in self._store.runs.live else None,
                }
                for each in telling.messages
            ],
            "follow_up": telling.follow_up.id if telling.follow_up else None,
        }

    async def _destination(self, pipeline: str | None) -> Destination | Refusal:
        await self._reloads.check()
        if self._reloads.applied is None:
            return self._reloads.broken()
        return await self._backlog.destination(pipeline)

    def _rows(self, changed: Changed) -> ChangedTasks | Refusal:
        if isinstance(changed, Refusal):
            return changed
        return {"tasks": [task_rows.task(task, self._store) for task in changed]}
