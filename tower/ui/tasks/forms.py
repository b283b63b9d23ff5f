"""The forms that add, edit, import and send back tasks, and comment on a line."""

import asyncio
from collections.abc import Callable
from os.path import expanduser
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Label

from tower.amounts import count
from tower.protocol import task_requests
from tower.protocol.errors import BadUsage
from tower.protocol.task_views import AddedTasks, ChangedTasks, TaskDetails, TaskRow
from tower.text import one_line, plain
from tower.ui import words
from tower.ui.desk import COMMENTS, Desk
from tower.ui.dialogs.base import Form, confirm
from tower.ui.dialogs.fields import Picker, line_field, text_field
from tower.ui.review import TaskDraft, place_of
from tower.ui.tasks import rows
from widgets.patches import DiffLine
from widgets.spans import Paragraph
from widgets.text_view import TextView


class _PipelinePicker(Picker):
    """Offers first the pipelines that merge, since those are made for tasks."""

    def __init__(self, desk: Desk) -> None:
        self._pipelines = sorted(desk.pipelines, key=lambda each: not each["merges"])
        super().__init__([(each["name"], each["description"]) for each in self._pipelines])

    @property
    def pipeline(self) -> str:
        return self._pipelines[self.index]["name"]

    def labelled(self) -> ComposeResult:
        """Yield the field, unless there is nothing to choose."""
        if self._pipelines[1:]:
            yield from (Label("Pipeline"), self)


class TaskForm(Form):
    AUTO_FOCUS = "Input"

    def __init__(self, desk: Desk, title: str, draft: TaskDraft) -> None:
        super().__init__(desk, title)
        self._title = line_field(draft.title, "One line, which becomes the subject of its commit")
        self._body = text_field(draft.body, "What should be done? Enter starts a new line.")
        self._after = line_field(draft.after, "Keys or ids, with commas between")
        self._priority = line_field(draft.priority, "0; higher goes first")

    def fields(self) -> ComposeResult:
        yield from (Label("Title"), self._title, Label("Description"), self._body)
        with Horizontal(classes="pair"):
            yield Vertical(Label("After"), self._after)
            yield Vertical(Label("Priority"), self._priority)

    @property
    def draft(self) -> TaskDraft:
        return TaskDraft(self._title.value, self._body.text, self._after.value, self._priority.value)

    @property
    def after(self) -> list[str]:
        return [name.strip() for name in self._after.value.split(",") if name.strip()]

    @property
    def priority(self) -> int:
        try:
            return int(self._priority.value.strip() or 0)
        except ValueError:
            raise BadUsage("the priority must be a whole number, such as 0, 5 or -1") from None


class NewTask(TaskForm):
    VERB = "Add"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "New task", desk.review.new_task)
        self._to = _PipelinePicker(desk)

    def fields(self) -> ComposeResult:
        yield from super().fields()
        yield from self._to.labelled()

    def action_close(self) -> None:
        self.desk.review.new_task = self.draft
        self.close()

    async def submit(self) -> None:
        title, body, _, _ = self.draft
        added = await self.desk.link.ask(
            task_requests.AddTask(
                title=title, body=body, pipeline=self._to.pipeline, after=self.after, priority=self.priority
            )
        )
        self.desk.review.new_task = TaskDraft()
        _announce(self.desk, f"Added {words.quoted(title)}.", added)


class TaskEditor(TaskForm):
    VERB = "Save"

    def __init__(self, desk: Desk, details: TaskDetails) -> None:
        task, tasks = details["task"], desk.board.tasks
        after = ", ".join((tasks[id]["key"] if id in tasks else None) or id for id in task["after"])
        self._edited = task["id"]
        super().__init__(
            desk,
            f"Edit {rows.quoted(task)}",
            TaskDraft(one_line(task["title"]), plain(details["body"]), plain(after), str(task["priority"])),
        )
        self._before = self.draft

    async def submit(self) -> None:
        """Send only what was changed, so that a change made meanwhile to another field is kept."""
        now, before = self.draft, self._before
        if now != before:
            await self.ask(
                task_requests.EditTask(
                    id=self._edited,
                    title=None if now.title == before.title else now.title,
                    body=None if now.body == before.body else now.body,
                    after=None if now.after == before.after else self.after,
                    priority=None if now.priority == before.priority else self.priority,
                )
            )


class BacklogImport(Form):
    VERB = "Import"
    AUTO_FOCUS = "Input"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "Import a backlog")
        self._path = line_field(placeholder="backlog.md")
        self._to = _PipelinePicker(desk)

    def fields(self) -> ComposeResult:
        about = "Each `- [ ]` item or `##` section of a Markdown file, or each object of a JSON file, becomes a task."
        yield TextView(words.prose(about, "muted"))
        yield from (Label("File"), self._path)
        yield from self._to.labelled()

    async def submit(self) -> None:
        name = self._path.value.strip() or self._path.placeholder
        text = await asyncio.to_thread(_read, Path(expanduser(name)).absolute())
        request = task_requests.ImportTasks(text=text, source=name, pipeline=self._to.pipeline)
        added = await self.desk.link.ask(request)
        known = f" {len(added['known']):,} had been imported before." if added["known"] else ""
        _announce(self.desk, f"Imported {count(len(added['tasks']), 'task')}.{known}", added)


def _announce(desk: Desk, news: str, added: AddedTasks) -> None:
    for each in (news, *added["warnings"]):
        desk.say(each)


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise BadUsage(f"there is no file {path}")
        return path.read_text(encoding="utf-8")
    except OSError as error:
        raise BadUsage(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadUsage(f"{path} is not UTF-8 text; save it as UTF-8") from None


class LineComment(Form):
    VERB = "Keep"
    AUTO_FOCUS = "TextArea"

    def __init__(self, desk: Desk, task: str, line: DiffLine) -> None:
        super().__init__(desk, f"Comment on {place_of(line)}")
        self._comments, self._line = desk.review.comments[task], line
        self._comment = text_field(self._comments.get(line, ""), "What should change here?")

    def fields(self) -> ComposeResult:
        if self._line.number:
            yield TextView([Paragraph(words.cell(self._line.text, "muted"), [("│ ", "track")])])
        yield self._comment

    def extra_buttons(self) -> ComposeResult:
        if self._line in self._comments:
            yield self.button("Remove", "remove", key="dialog.discard", classes="harmful")

    def on_mount(self) -> None:
        self._comment.move_cursor(self._comment.document.end)

    def action_remove(self) -> None:
        self._comment.clear()
        self.action_submit()

    async def submit(self) -> None:
        if text := self._comment.text.strip():
            self._comments[self._line] = text
        else:
            self._comments.pop(self._line, None)
        self.desk.changed(frozenset({COMMENTS}))


class SendBack(Form):
    VERB = "Send back"
    AUTO_FOCUS = "TextArea"

    def __init__(self, desk: Desk, task: TaskRow, sent: Callable[[ChangedTasks], None]) -> None:
        super().__init__(desk, f"Send back {rows.quoted(task)}")
        self._sent_back, self._sent = task["id"], sent
        self._comments = desk.review.sorted_comments(task["id"])
        advice = "Anything to add to your comments?" if self._comments else "What should change?"
        self._message = text_field(desk.review.messages.get(task["id"], ""), advice)

    def fields(self) -> ComposeResult:
        if self._comments:
            yield TextView(
                [
                    Paragraph(
                        [words.span(place_of(line), "muted"), ("  ", ""), words.span(text)], [("» ", "warn")]
                    )
                    for line, text in self._comments
                ]
            )
        yield self._message

    def extra_buttons(self) -> ComposeResult:
        if self._comments:
            yield self.button("Discard the comments", "discard", key="dialog.discard", classes="harmful")

    def on_mount(self) -> None:
        self._message.move_cursor(self._message.document.end)

    def on_text_area_changed(self) -> None:
        self.desk.review.messages[self._sent_back] = self._message.text

    def action_discard(self) -> None:
        def discard() -> None:
            self.desk.review.comments[self._sent_back].clear()
            self.desk.changed(frozenset({COMMENTS}))
            self.close()

        question = f"Discard {count(len(self._comments), 'comment')}?"
        self.app.push_screen(confirm(self.desk, question, "The task stays as it is.", "Discard", discard))

    async def submit(self) -> None:
        self.on_text_area_changed()
        if not (text := self.desk.review.feedback(self._sent_back)):
            raise BadUsage("say what should change, here or in comments on the diff")
        self._sent(await self.desk.link.ask(task_requests.TellTask(id=self._sent_back, text=text)))
