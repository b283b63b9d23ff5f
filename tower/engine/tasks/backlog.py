"""Adds tasks: one for the operator or an agent, or all of a backlog file."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tower.engine.core.context import Context
from tower.engine.tasks import lookup
from tower.engine.tasks.transitions import Transitions
from tower.factory.model import Pipeline
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.protocol.task_views import AddedTasks
from tower.rules.records import OPERATOR
from tower.rules.refusal import Refusal, quoted
from tower.rules.tasks import admission
from tower.rules.tasks.dependencies import refuse_cycle, unseen_work
from tower.rules.tasks.importing import BacklogItem, read_backlog
from tower.rules.tasks.records import Task

READING = Limits(timeout=20, despite_stop=True)
"""For git commands that only read, and that someone waits for. Tasks can be handled during a Ground Stop."""
_MOST_WARNINGS = 20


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
        if isinstance(item := self._tidy(given), Refusal):
            return item
        if item.key and (holder := lookup.named(self._store, item.key)) and holder.ended_at is None:
            return Refusal(
                "bad_request", f"the open task {holder.id} has the key {item.key!r}; choose another"
            )
        return admission.refuse_overflow(len(self._store.tasks.live), 1)

    def add(
        self, given: BacklogItem, after: Sequence[Task], to: Destination, *, by: str = OPERATOR, **fields: Any
    ) -> AddedTasks | Refusal:
        """Add one task. The caller finds the tasks that it is to wait for."""
        if isinstance(item := self.check(given) or self._tidy(given), Refusal):
            return item
        task = self._draft(item, to, after=tuple(dict.fromkeys(each.id for each in after)), **fields)
        return self._commit([(task, item)], by)

    async def import_file(self, text: str, source: str, to: Destination) -> AddedTasks | Refusal:
        """Add every item that an earlier import has not added, or none."""
        items = await asyncio.to_thread(read_backlog, text, source)
        if isinstance(items, Refusal):
            return items
        new: dict[str, tuple[Task, BacklogItem]] = {}
        ids: dict[str, str] = {}
        known: dict[str, None] = {}
        warnings: list[str] = []
        for given in items:
            if isinstance(item := self._tidy(given), Refusal):
                return _at_line(source, given, item)
            digest = None if item.key else admission.digest(item, to.pipeline)
            if (name := item.key or f"digest {digest}") in ids:
                warnings.append(f"{source}, line {item.line}: it repeats an earlier task, and was left out")
            elif task := self._imported(item.key, digest):
                known[task.id], ids[name] = None, task.id
                if item.key and task.title != item.title:
                    other = f"its key is that of {lookup.describe(task)}, so it was left out"
                    warnings.append(f"{source}, line {item.line}: {other}")
            else:
                # The store does not know the other drafts, so their ids may collide.
                while (draft := self._draft(item, to, digest=digest)).id in new:
                    pass
                new[draft.id], ids[name] = (draft, item), draft.id
        linked = self._link(list(new.values()), ids, source)
        if isinstance(added := linked if isinstance(linked, Refusal) else self._commit(linked), Refusal):
            return added
        if len(warnings) > _MOST_WARNINGS:
            warnings[_MOST_WARNINGS:] = [f"and {len(warnings) - _MOST_WARNINGS:,} more were left out"]
        return {"tasks": added["tasks"], "known": list(known), "warnings": added["warnings"] + warnings}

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
        if pipeline.into and not await repositories.tips(found.repository, [f"refs/heads/{into}"], READING):
            return Refusal(
                "workspace_failed",
                f"{found.repository} has no branch {pipeline.into}; create it, or change `into` in the "
                f"pipeline {pipeline.name}",
            )
        return Destination(pipeline.name, found.repository, into)

    def _tidy(self, item: BacklogItem) -> BacklogItem | Refusal:
        """Secrets are blanked first, so that cutting a title leaves no part of one."""
        blank = self._context.secrets.blank
        return admission.tidy(replace(item, title=blank(item.title), key=item.key and blank(item.key)))

    def _draft(self, item: BacklogItem, to: Destination, **fields: Any) -> Task:
        return self._transitions.draft(item.title, key=item.key, priority=item.priority, **vars(to), **fields)

    def _imported(self, key: str | None, digest: str | None) -> Task | None:
        if key:
            return lookup.named(self._store, key)
        return next(iter(self._store.tasks.select("digest = ?", digest)), None)

    def _link(
        self, new: Sequence[tuple[Task, BacklogItem]], ids: Mapping[str, str], source: str
    ) -> list[tuple[Task, BacklogItem]] | Refusal:
        """Fill in each task's `after`. A file must name tasks in full, since nobody sees what a prefix chose."""
        linked = {}
        for task, item in new:
            after: dict[str, None] = {}
            for name in item.after:
                if name in ids:
                    after[ids[name]] = None
                elif earlier := lookup.named(self._store, name):
                    after[earlier.id] = None
                else:
                    unknown = (
                        f"`after` names {quoted(name)}, which is no task's key or id, here or in the backlog"
                    )
                    return _at_line(source, item, Refusal("bad_request", unknown))
            linked[task.id] = replace(task, after=tuple(after)), item
        cycle = refuse_cycle(
            {key: task.after for key, (task, _) in linked.items()},
            lambda key: f"{linked[key][1].key} (line {linked[key][1].line})",
        )
        if cycle:
            return replace(cycle, message=f"{source}: {cycle.message}. Nothing was imported")
        return list(linked.values())

    def _commit(self, new: Sequence[tuple[Task, BacklogItem]], by: str = OPERATOR) -> AddedTasks | Refusal:
        store = self._store
        if refusal := admission.refuse_overflow(len(store.tasks.live), len(new)):
            return refusal
        with store.transaction():
            for task, item in new:
                self._transitions.add(task, item.body, by=by)
        tasks = [task for task, _ in new]
        return {"tasks": [task.id for task in tasks], "known": [], "warnings": self.warnings(tasks)}


def _at_line(source: str, item: BacklogItem, refusal: Refusal) -> Refusal:
    return replace(refusal, message=f"{source}, line {item.line}: {refusal.message}. Nothing was imported")
