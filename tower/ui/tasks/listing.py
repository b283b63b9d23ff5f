"""The pane that lists the tasks, grouped by state."""

from typing import ClassVar

from textual.binding import BindingType

from tower.amounts import count
from tower.client.board import Standstill
from tower.protocol.task_views import TaskRow
from tower.ui import words
from tower.ui.desk import COMMENTS, TIME, Desk
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane
from tower.ui.tasks import rows
from tower.ui.tasks.task_keys import TaskKeys
from widgets.spans import Line
from widgets.table_view import Across, Row, TableView


class TasksPane(TaskKeys, TablePane):
    TITLE = "Tasks"
    HELP = (
        "The backlog, with what needs you first. A task in review has passed its checks, and merges when you "
        "approve it. A blocked one says why, and waits to be retried, sent back or dropped."
    )
    TOPICS = frozenset({"tasks", "merge_queues", COMMENTS, TIME})
    SELECTS = True
    COLUMNS = ()
    BINDINGS: ClassVar[list[BindingType]] = [bind("pane.open", "open", "Diff")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.table.announce = lambda key: desk.choose(task=key)
        self._tasks: dict[str, TaskRow] = {}
        self._headings: dict[str, Across] = {}
        self._keys_depend_on: object = None
        self._standstills: dict[str, Standstill] = {}

    def row(self, key: str) -> Row:
        if key in self._headings:
            return self._headings[key]
        task, comments = self._tasks[key], len(self.desk.review.comments.get(key, ()))
        title = words.span(task["title"], "muted" if task["state"] in rows.ENDED else "")
        unsent: Line = [(f"»{comments}", "warn-strong")] if comments else ()
        why = rows.standstill(self._standstills, task)
        left = [rows.mark(why or task["state"]), title]
        if why:
            return Across(left, [*unsent, (why, "warn-strong")])
        return Across(left, [*unsent, *rows.warning(task)], rows.note(self.desk.board, task))

    def text(self, key: str) -> str:
        task = self._tasks[key]
        why = task["reason"] or rows.standstill(self._standstills, task) or ""
        return f"{key} {task['key'] or ''} {task['title']} {task['pipeline']} {task['state']} {why}"

    def tick(self) -> None:
        """Runs change too often to list a long backlog again for each, so they are looked at by the clock."""
        if self.desk.board.standstills() != self._standstills:
            self.redraw()

    def redraw(self) -> None:
        self._standstills = self.desk.board.standstills()
        self._tasks = tasks = dict(self.desk.board.tasks)
        keys: list[str] = []
        self._headings = {}
        for state, group in rows.grouped(map(tasks.__getitem__, self.filtered(tasks))).items():
            self._headings |= {f"above {state}": Across(()), state: self._heading(state, len(group))}
            keys += [f"above {state}", state, *(task["id"] for task in group)]
        self.table.headings = self._headings
        self.show(keys[1:], *self._when_empty())
        still_open = sum(task["state"] not in rows.ENDED for task in tasks.values())
        self.caption(count(still_open, "open task") if tasks else "")
        self.on_table_view_moved()

    def on_table_view_moved(self, event: TableView.Moved | None = None) -> None:
        """Refresh the hints, but only if they change, which they do not within a group."""
        if event:
            event.prevent_default()
        task = self.selected
        queue = task and rows.paused_queue(self.desk.board, task)
        state = task and (task["state"], task["remote"], not task["commit"], not queue)
        if (keys := (state, task and rows.standstill(self._standstills, task))) != self._keys_depend_on:
            self._keys_depend_on = keys
            self.refresh_bindings()

    def _when_empty(self) -> list[Line]:
        if self.desk.board.summary is None:
            return []
        return [
            [("No tasks yet.", "strong")],
            [("Agents work on each task, and Tower checks the work and shows it to you here.", "muted")],
            (),
            self.hint("Press ", "tasks.add", " to add a task,"),
            self.hint("or ", "tasks.import", " to import a Markdown checklist or a JSON file."),
        ]

    def _heading(self, state: str, size: int) -> Across:
        is_paused = state == "merging" and any(q["paused"] for q in self.desk.board.merge_queues.values())
        name: Line = [(state.upper(), "strong"), (f" {size:,}", "faint")]
        return Across(name, [("‖ paused", "warn-strong")] if is_paused else ())

    async def action_open(self) -> None:
        await self.run_action("screen.go_to('diff')")
