"""Answers the queries about tasks from the store, with or without an engine."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from tower.engine.status import causes, task_rows
from tower.engine.status.pacing import Pacer
from tower.engine.tasks import lookup
from tower.factory.model import DAY
from tower.node.repositories.interface import Patch
from tower.node.workspaces.interface import WorkspaceError
from tower.protocol import task_requests, task_views
from tower.rules.health.pauses import news_of_runner
from tower.rules.refusal import Refusal
from tower.rules.tasks.records import Task, TaskText
from tower.rules.tasks.summary import Cause, summarise
from tower.store.store import Store


class TaskHistory:
    """Its lists may hold many thousands of rows, so it builds them in steps."""

    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now

    async def listing(self, request: task_requests.ListTasks) -> task_views.TaskList:
        """List the tasks in the order in which they were added."""
        tasks, ended = await self._open_and_ended(since=0.0, most=request.recent)
        more = 0 if request.recent is None else max(0, self._store.tasks.count_ended() - ended)
        rows = await self._rows(sorted(tasks, key=lambda task: task.added_at), Pacer())
        return {"tasks": self._explained(rows), "more": more}

    def _explained(self, rows: list[task_views.TaskRow]) -> list[task_views.TaskRow]:
        """Say so on each task whose attempt the operator holds, since its own record does not."""
        held = {task.id: cause.text for cause in causes.of_steering(self._store) for task in cause.tasks}
        return [row | {"detail": held[row["id"]]} if row["id"] in held else row for row in rows]

    def details(self, request: task_requests.GetTask) -> task_views.TaskDetails | Refusal:
        store = self._store
        if isinstance(task := lookup.find(store, request.id), Refusal):
            return task
        text = store.task_texts.get(task.id) or TaskText(task.id)
        return {
            "task": self._explained([task_rows.task(task, store)])[0],
            "body": text.body,
            "feedback": text.feedback,
            "trail": list(task.taint.trail),
            "untrusted_trail": list(task.taint.mark),
            "repository": task.repository,
            "commits": (task.base, task.tip) if task.base and task.tip else None,
            "attempts": [
                task_rows.attempt(each, store)
                for each in filter(None, map(store.itineraries.get, task.itineraries))
            ],
            "checks": [task_rows.check(each) for each in store.checks.select("task = ?", task.id)],
        }

    async def patch(
        self,
        request: task_requests.GetTaskPatch,
        read: Callable[[str, str, str], Awaitable[Patch]],
        blank: Callable[[str], str],
    ) -> task_views.TaskPatch | Refusal:
        """`read` takes a repository and two revisions. A task that has not been measured has an empty patch."""
        if isinstance(task := lookup.find(self._store, request.id), Refusal):
            return task
        if not (task.repository and task.base and task.tip):
            return {"patch": "", "tip": task.tip, "is_cut": False}
        try:
            patch = await read(task.repository, task.base, task.tip)
        except WorkspaceError as error:
            return Refusal("workspace_failed", blank(f"the change of {task.id} cannot be read: {error}"))
        return {"patch": blank(patch.text), "tip": task.tip, "is_cut": patch.is_cut}

    async def summary(
        self,
        request: task_requests.SummariseWork,
        holds: Sequence[Cause] = (),
        standing_in: Callable[[str], str | None] = lambda _runner: None,
    ) -> task_views.WorkSummary:
        since = self._now() - (DAY if request.since is None else request.since)
        tasks, _ = await self._open_and_ended(since=since)
        paused = ((name, it) for name, it in self._store.runner_pauses().items() if it.needs_operator)
        holds = [
            *(Cause("runner", news_of_runner(name, it, standing_in(name)), ()) for name, it in paused),
            *(Cause("source", news, ()) for news in causes.news_of_sources(self._store)),
            *holds,
            *causes.of_steering(self._store),
        ]
        tasks = [self._with_live_spending(task) for task in tasks]
        overview, pacer = summarise(tasks, since, holds, self._store.merge_queues.live.values()), Pacer()
        return {
            "since": since,
            "needs_you": [
                {"cause": cause.name, "text": cause.text, "tasks": await self._rows(cause.tasks, pacer)}
                for cause in overview.needs_you
            ],
            "merged": await self._rows(overview.merged, pacer),
            "done": await self._rows(overview.done, pacer),
            "failed": await self._rows(overview.failed, pacer),
            "open": await self._rows(overview.open, pacer),
            "spent_usd": overview.spent_usd,
            "usd_per_merged": overview.usd_per_merged,
        }

    def _with_live_spending(self, task: Task) -> Task:
        spent = task_rows.spent_so_far(task, self._store)
        return task if spent == task.spent_usd else replace(task, spent_usd=spent)

    async def _open_and_ended(self, *, since: float, most: int | None = None) -> tuple[list[Task], int]:
        """Return the open tasks and the newest that ended since a time, as of one moment; and count the latter."""
        table, pacer = self._store.tasks, Pacer()
        still_open, tasks = list(table.live.values()), []
        for task in chain(table.ended_since(since, most), still_open):
            tasks.append(task)
            await pacer.pause_if_due()
        return tasks, len(tasks) - len(still_open)

    async def _rows(self, tasks: Iterable[Task], pacer: Pacer) -> list[task_views.TaskRow]:
        rows = []
        for task in tasks:
            rows.append(task_rows.task(task, self._store))
            await pacer.pause_if_due()
        return rows
