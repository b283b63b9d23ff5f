"""The pane that shows the selected task's diff, and takes comments on its lines."""

import asyncio
from functools import partial
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from tower.amounts import count
from tower.protocol import task_requests
from tower.protocol.errors import TowerError
from tower.protocol.task_views import TaskRow
from tower.ui import words
from tower.ui.desk import COMMENTS, TASK, Desk
from tower.ui.keys import bind
from tower.ui.tasks import rows
from tower.ui.tasks.forms import LineComment
from tower.ui.tasks.task_keys import TaskKeys
from widgets.diff_view import DiffView
from widgets.patches import Diff, parse_patch
from widgets.spans import end_of, text_of

_NOTHING = Diff()
_CUT = "The diff is too long to show whole, and ends here. Its branch has the rest."


class _Loaded(NamedTuple):
    task: str
    tip: str | None
    diff: Diff = _NOTHING
    error: str = ""


class DiffPane(TaskKeys):
    TITLE = "Diff"
    HELP = (
        "What the selected task changes. Your comments are kept until you send the task back, and then reach "
        "the agent with their file and line."
    )
    TOPICS = frozenset({"tasks", TASK, COMMENTS})
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("tasks.comment", "comment"),
        bind("tasks.next_file", "step_file(1)"),
        bind("tasks.previous_file", "step_file(-1)", show=False),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.lines = DiffView()
        self._loaded: _Loaded | None = None

    def compose(self) -> ComposeResult:
        yield self.lines

    def redraw(self) -> None:
        task, review = self.selected, self.desk.review
        if task and (task["tip"] or task["commit"]):
            self.load((task["id"], task["tip"], task["commit"]), partial(self._read, task))
            loaded = self._loaded if self._loaded and self._loaded.task == task["id"] else None
        else:
            loaded = _Loaded(task["id"], None) if task else None
        if task and loaded is None and self.lingers():
            review.note_shown(None)
            return
        had_lines = bool(self.lines.diff.lines)
        self.lines.show(loaded.diff if loaded else _NOTHING, review.comments.get(self.desk.task or "", {}))
        if had_lines != bool(self.lines.diff.lines) and self.has_focus_within:
            self.refresh_bindings()
        review.note_shown((loaded.task, loaded.tip) if loaded and not loaded.error and self.display else None)
        if loaded and loaded.error:
            self.lines.when_empty(words.cell(f"The diff cannot be read: {loaded.error}", "bad"))
        else:
            self.lines.when_empty(
                [(_why_empty(task) if loaded or not task else "Reading the diff…", "muted")]
            )
        self._set_caption()

    def on_hide(self) -> None:
        self.desk.review.note_shown(None)

    async def _read(self, task: TaskRow) -> None:
        try:
            patch = await self.desk.link.ask(task_requests.GetTaskPatch(id=task["id"]))
        except TowerError as error:
            self._loaded = _Loaded(task["id"], task["tip"], error=error.message)
            return
        diff = await asyncio.to_thread(parse_patch, patch["patch"], _CUT * patch["is_cut"])
        before = self._loaded
        if before and before.task == task["id"] and before.tip != patch["tip"] and task["state"] == "review":
            self.desk.say(f"{rows.quoted(task)} has a new diff.")
        is_same = before is not None and before.diff == diff
        self._loaded = _Loaded(task["id"], patch["tip"], before.diff if before and is_same else diff)

    def _set_caption(self) -> None:
        files, index = self.lines.diff.files, self.lines.file_index
        comments = len(self.desk.review.comments.get(self.desk.task or "", ()))
        path = end_of([words.verbatim(files[index].path)], max(self.size.width - 12, 12)) if files else ()
        self.caption(
            count(comments, "unsent comment") if comments else "",
            f"file {index + 1:,} of {len(files):,}" if files else "",
            subject=text_of(path),
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "comment":
            return bool(self.lines.diff.files) and super().check_action("send_back", ())
        if action == "step_file":
            return len(self.lines.diff.files) > 1
        return super().check_action(action, parameters)

    def action_comment(self) -> None:
        line = self.lines.selected
        if line and line.path and self._loaded and self._loaded.task == self.desk.task:
            self.app.push_screen(LineComment(self.desk, self._loaded.task, line))

    def action_step_file(self, by: int) -> None:
        self.lines.step_file(by)

    def on_diff_view_line_selected(self) -> None:
        self._set_caption()

    async def on_diff_view_line_chosen(self) -> None:
        await self.run_action("comment")


def _why_empty(task: TaskRow | None) -> str:
    is_to_come = task is not None and task["state"] in ("waiting", "working")
    return "The diff comes when an attempt ends." if is_to_come else "No changes."
