"""What the operator has seen of a task's change, and what they have written but not yet sent."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tower.protocol.task_views import TaskRow
from tower.text import one_line
from widgets.patches import DiffLine

SEEN_AFTER = 0.5
"""Seconds that a diff must have been in view before it can be approved."""


class TaskDraft(NamedTuple):
    """The fields of a task's form, as typed."""

    title: str = ""
    body: str = ""
    after: str = ""
    priority: str = ""


class Review:
    def __init__(self) -> None:
        self.new_task = TaskDraft()
        self.comments: defaultdict[str, dict[DiffLine, str]] = defaultdict(dict)
        """By task. They outlast a change to the diff, since each quotes its line."""
        self.messages: dict[str, str] = {}
        """The text of each task's Send back form."""
        self._shown: tuple[str, str | None] | None = None
        self._shown_at = 0.0

    def note_shown(self, change: tuple[str, str | None] | None) -> None:
        """Record the task and the commit whose diff is in view."""
        if change != self._shown:
            self._shown, self._shown_at = change, time.monotonic()

    def wait_again(self) -> None:
        """Start the wait again, so that a repeat of the key that closed a dialog approves nothing."""
        self._shown_at = time.monotonic()

    def is_shown(self, task: TaskRow) -> bool:
        return self._shown == (task["id"], task["tip"])

    def may_approve(self, task: TaskRow) -> bool:
        """Return whether its diff was in view before the key was pressed.

        Each call starts the wait again, so that a key held down does not approve one task after another.
        """
        since, self._shown_at = self._shown_at, time.monotonic()
        return self.is_shown(task) and self._shown_at - since >= SEEN_AFTER

    def sorted_comments(self, task: str) -> list[tuple[DiffLine, str]]:
        return sorted(self.comments[task].items(), key=lambda pair: (pair[0].path, pair[0].number or 0))

    def feedback(self, task: str) -> str:
        """Join the message and the comments into the words that the agent gets."""
        parts = [self.messages.get(task, "").strip()]
        for line, comment in self.sorted_comments(task):
            quote = f"> {one_line(line.text, 200)}\n" if line.number and line.text.strip() else ""
            parts.append(f"{place_of(line)}\n{quote}{comment}")
        return "\n\n".join(filter(None, parts))

    def unsent(self, tasks: Mapping[str, TaskRow]) -> int:
        """Count the comments on tasks that could still be sent back."""
        still_open = (
            id for id in self.comments if id in tasks and tasks[id]["state"] not in ("done", "dropped")
        )
        return sum(len(self.comments[id]) for id in still_open)

    def forget(self, task: str) -> None:
        self.comments.pop(task, None)
        self.messages.pop(task, None)


def place_of(line: DiffLine) -> str:
    if line.number is None:
        return line.path
    return f"{line.path}:{line.number}{' (a removed line)' if line.kind == 'removed' else ''}"
