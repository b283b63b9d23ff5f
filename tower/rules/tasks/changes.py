"""Which commits hold a task's change."""

from tower.rules.tasks.records import Task


def commits_of(task: Task) -> tuple[str, str] | None:
    """Return the commits before and after a task's change, or `None` if it has not been measured."""
    return (task.base, task.tip) if task.base and task.tip else None


def dropped_ref(task: Task) -> str:
    """Return the ref that keeps the commits of a dropped task."""
    return f"refs/tower/dropped/{task.id}"
