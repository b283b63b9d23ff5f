"""Tells the operator what tasks have done: since a screen was last open, and as it happens."""

from collections.abc import Callable

from tower.amounts import count
from tower.protocol.task_requests import SummariseWork
from tower.protocol.task_views import TaskRow, WorkSummary
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.tasks import rows
from tower.ui.waiting.last_seen import LastSeen
from tower.ui.waiting.summary import SummaryDialog
from tower.ui.waits import NEEDS_OPERATOR, needing_operator

_NEWSWORTHY = (*NEEDS_OPERATOR, "done")


class TaskNews:
    def __init__(self, desk: Desk, summary_ready: Callable[[], None]) -> None:
        self.is_fetching = False
        self._desk = desk
        self._summary_ready = summary_ready
        self._last_seen = LastSeen(desk.link.home.folder)
        self._needy: set[str] | None = None
        """The tasks that needed the operator at the last look."""
        self._unseen: WorkSummary | None = None
        self._is_caught_up = False
        self._away_since = 0.0

    def look(self) -> list[TaskRow]:
        """Take note of the board, and return the tasks that have come to need the operator since the last look."""
        before, needy = self._needy, needing_operator(self._desk.board)
        self._needy = {task["id"] for task in needy}
        if before is None:
            self._catch_up()
        if self._is_caught_up and self._desk.board.tasks:
            self._last_seen.write(self._desk.now())
        return [] if before is None else [task for task in needy if task["id"] not in before]

    def _catch_up(self) -> None:
        desk, self._away_since = self._desk, self._last_seen.read()
        unseen = [task for task in desk.board.tasks.values() if task["changed_at"] > self._away_since]
        if any(task["state"] in _NEWSWORTHY for task in unseen):
            since = self._away_since or min(task["added_at"] for task in unseen)
            self.is_fetching = True
            desk.attempt(lambda: self._fetch(max(desk.now() - since, 0.0)))
        else:
            self._is_caught_up = True

    async def _fetch(self, seconds: float) -> None:
        try:
            self._unseen = await self._desk.link.ask(SummariseWork(since=seconds))
        finally:
            self.is_fetching = False
            self._summary_ready()

    def take_summary(self) -> SummaryDialog | None:
        """Return the summary of unseen work, once. That work counts as seen from then on."""
        if (work := self._unseen) is None:
            return None
        desk, self._unseen, self._is_caught_up = self._desk, None, True
        self._last_seen.write(desk.now())
        since = f", since {words.clock(self._away_since, desk.now())}" if self._away_since else ""
        return SummaryDialog(desk, f"While you were away{since}", work)


def announcement(tasks: list[TaskRow]) -> str:
    first, *others = tasks
    state = "is ready for review" if first["state"] == "review" else "is blocked"
    more = f", and {count(len(others), 'more task needs', 'more tasks need')} you" if others else ""
    return f"{rows.quoted(first)} {state}{more}."
