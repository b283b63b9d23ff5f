"""Finds the open tasks that have changed a file, each in a worktree of its own."""

from collections.abc import Iterable, Sequence
from itertools import islice

from tower.rules.taint import Taint
from tower.rules.tasks.records import Task
from tower.text import one_line

MOST_NAMED = 3

File = tuple[str, str]
"""A repository, and a path from its root."""


class ChangedFiles:
    """Indexed both ways, so that no step costs more with more tasks."""

    def __init__(self) -> None:
        self._tasks: dict[File, dict[str, None]] = {}
        self._files: dict[str, set[File]] = {}

    def add(self, task: str, files: Iterable[File]) -> None:
        for file in files:
            self._tasks.setdefault(file, {})[task] = None
            self._files.setdefault(task, set()).add(file)

    def forget(self, task: str) -> None:
        for file in self._files.pop(task, ()):
            del self._tasks[file][task]
            if not self._tasks[file]:
                del self._tasks[file]

    def others(self, file: File, own: str | None) -> tuple[list[str], int]:
        """Return the newest few of the other tasks that have changed a file, and the number of them all."""
        tasks = self._tasks.get(file, {})
        newest = islice((task for task in reversed(tasks) if task != own), MOST_NAMED)
        return list(newest), len(tasks) - (own in tasks)


def notice(path: str, tasks: Sequence[Task], count: int, reader: Taint) -> str:
    """Tell a run of other tasks' changes. The words of a task with a higher label, or a mark, are withheld."""
    named = [
        f"{task.id} ({task.state})"
        if task.taint.exceeds(reader)
        else f'{task.key or task.id} ("{one_line(task.title, 80)}", {task.state})'
        for task in tasks
    ]
    more = f" and {count - len(tasks)} more" if count > len(tasks) else ""
    return (
        f"{path} is also changed by the {'tasks' if count > 1 else 'task'} {', '.join(named)}{more}, "
        "not yet merged. Your edit goes ahead; keep it small, so that the changes can be merged."
    )
