"""Finds the task that an id, a key or a prefix means."""

from collections.abc import Iterable, Sequence

from tower.rules import prefixes
from tower.rules.refusal import Refusal, nearest, quoted
from tower.rules.tasks.records import Task
from tower.store.store import Store
from tower.text import one_line


def named(store: Store, name: str) -> Task | None:
    """Return the task with exactly this id or key. A key that was used again means its newest task."""
    return store.tasks.get(name) or next(
        iter(store.tasks.select("key = ?", name, order="ended_at IS NOT NULL, rowid DESC LIMIT 1")), None
    )


def holders(store: Store, keys: Sequence[str]) -> dict[str | None, Task]:
    """Return the task that each key means, as `named` would, in one read."""
    found = sorted(store.tasks.having("key", keys), key=lambda task: task.ended_at is None)
    return {task.key: task for task in found}


def find(store: Store, given: str) -> Task | Refusal:
    if task := named(store, given):
        return task
    # Task 1 is not short for task 12.
    by_key = [] if given.isdecimal() else store.tasks.starting_with(given, column="key")
    candidates = list({task.id: task for task in (*store.tasks.starting_with(given), *by_key)}.values())
    if candidates[1:]:
        return prefixes.ambiguous(given, list(map(describe, candidates)))
    if candidates:
        return candidates[0]
    # Comparing spellings is slow, so only the newest keys are offered.
    newest = store.tasks.select("key IS NOT NULL", order="rowid DESC LIMIT 200")
    hint = nearest(given, [task.key for task in newest if task.key])
    return Refusal("no_such_task", f"there is no task {quoted(given)}{hint}; `tower tasks --all` lists them")


def find_all(store: Store, given: Iterable[str]) -> list[Task] | Refusal:
    """Return each task once, or the first refusal."""
    found = {}
    for name in dict.fromkeys(given):
        if isinstance(task := find(store, name), Refusal):
            return task
        found[task.id] = task
    return list(found.values())


def describe(task: Task) -> str:
    return f"{task.key or task.id} ({one_line(task.title, 60)})"
