"""Adds tasks, for the operator or for an agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tower.engine.core.context import Context
from tower.engine.tasks import lookup
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Pipeline
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.protocol.task_views import AddedTasks
from tower.rules.refusal import Refusal
from tower.rules.tasks import admission
from tower.rules.tasks.dependencies import unseen_work
from tower.rules.tasks.importing import BacklogItem
from tower.rules.tasks.records import Task

READING = Limits(timeout=20, despite_stop=True)
"""For git commands that only read, and that someone waits for. Tasks can be handled during a Ground Stop."""


@dataclass(frozen=True)
class Destination:
    """Where a new task's work is done and merged. It is fixed when the task is added."""

    pipeline: str
    repository: str | None = None
    into: str | None = None


class Backlog:
    def __init__(self, context: Context, transitions: Transitions) -> None:
        self._context = context
        self._store = context.store
        self._transitions = transitions

    async def destination(self, name: str | None, allowed: tuple[str, ...] = ()) -> Destination | Refusal:
        """Choose a pipeline as `admission.choose_pipeline` does, and find its repository and target."""
        pipeline = admission.choose_pipeline(self._context.factory, name, allowed)
        if isinstance(pipeline, Refusal):
            return pipeline
        try:
            return await self._locate(pipeline) if pipeline.per_itinerary else Destination(pipeline.name)
        except WorkspaceError as error:
            return Refusal("workspace_failed", self._context.secrets.blank(str(error)))

    def check(self, given: BacklogItem) -> Refusal | None:
        """Check a single new task. It may take the key of one that has ended."""
        if isinstance(item := admission.tidy(given, self._context.secrets.blank), Refusal):
            return item
        if item.key and (holder := lookup.named(self._store, item.key)) and holder.ended_at is None:
            return Refusal(
                "bad_request", f"the open task {holder.id} has the key {item.key!r}; choose another"
            )
        return admission.refuse_overflow(len(self._store.tasks.live), 1)

    def add(
        self, given: BacklogItem, after: Sequence[Task], to: Destination, **fields: Any
    ) -> AddedTasks | Refusal:
        """Add one task. The caller finds the tasks that it is to wait for."""
        item = self.check(given) or admission.tidy(given, self._context.secrets.blank)
        if isinstance(item, Refusal):
            return item
        task = self.draft(item, to, after=tuple(dict.fromkeys(each.id for each in after)), **fields)
        return self.commit([(task, item)])

    def draft(self, item: BacklogItem, to: Destination, **fields: Any) -> Task:
        return self._transitions.draft(
            item.title, key=item.key, url=item.url, priority=item.priority, **vars(to), **fields
        )

    def commit(self, new: Sequence[tuple[Task, BacklogItem]]) -> AddedTasks | Refusal:
        """Store drafts, if there is room for all of them."""
        store = self._store
        if refusal := admission.refuse_overflow(len(store.tasks.live), len(new)):
            return refusal
        with store.transaction():
            for task, item in new:
                self._transitions.add(task, item.body)
        tasks = [task for task, _ in new]
        return {"tasks": [task.id for task in tasks], "known": [], "warnings": self.warnings(tasks)}

    def warnings(self, tasks: Sequence[Task]) -> list[str]:
        """Warn of each pipeline whose work these tasks wait for, and will not see."""
        waited_for = {self._store.tasks[key].pipeline for task in tasks for key in task.after}
        pipelines = map(self._context.factory.pipelines.get, sorted(waited_for))
        return list(filter(None, map(unseen_work, pipelines)))

    async def _locate(self, pipeline: Pipeline) -> Destination | Refusal:
        repositories = self._context.node.repositories
        folder = str(self._context.factory.agents[pipeline.entry].work_dir)
        found = await repositories.locate(folder, READING)
        into = pipeline.into or found.branch
        if into is None and pipeline.merge != "none":
            return Refusal(
                "workspace_failed",
                f"no branch is checked out in {found.repository}, so the task would have none to merge into; "
                f"check one out, or set `into` in the pipeline {pipeline.name}",
            )
        is_local = pipeline.into and not pipeline.pushes_to
        if is_local and not await repositories.tips(found.repository, [f"refs/heads/{into}"], READING):
            return Refusal(
                "workspace_failed",
                f"{found.repository} has no branch {pipeline.into}; create it, or change `into` in the "
                f"pipeline {pipeline.name}",
            )
        return Destination(pipeline.name, found.repository, into)
