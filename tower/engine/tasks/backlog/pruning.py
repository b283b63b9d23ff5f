"""Deletes the tasks that ended long ago, and the refs that keep the commits of dropped ones."""

import asyncio
from collections import defaultdict

from tower.engine.core.context import Context, log
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks.records import Task, TaskState, dropped_ref, fetched_ref

_BATCH = 100
_LIMITS = Limits(timeout=300)


async def prune_tasks(context: Context, before: float) -> None:
    """A task stays for as long as an open one waits for it or reverts it."""
    store, last = context.store, ""
    while old := store.tasks.select("id > ? AND +ended_at < ?", last, before, order=f"id LIMIT {_BATCH}"):
        last, needed = old[-1].id, _needed(context)
        old = [task for task in old if task.id not in needed]
        await _delete_refs(context, old)
        needed = _needed(context)
        with store.transaction(durable=False):
            for task in old:
                if task.id not in needed and task.id not in store.tasks.live:
                    store.tasks.delete(task.id)
        await asyncio.sleep(0)


def _needed(context: Context) -> set[str | None]:
    return {key for task in context.store.tasks.live.values() for key in (*task.after, task.reverts)}


async def _delete_refs(context: Context, tasks: list[Task]) -> None:
    refs: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
    for task in tasks:
        if task.state is TaskState.DROPPED and task.repository:
            refs[task.repository][dropped_ref(task.id)] = None
        if task.pull and task.remote and task.repository:
            refs[task.repository][fetched_ref(task.remote, task.pull.branch)] = None
    for repository, names in refs.items():
        try:
            await context.node.repositories.delete(repository, names, _LIMITS)
        except WorkspaceError as error:
            log.warning("the refs of old tasks stay in %s: %s", repository, error)
