"""Dialogs for the agents' notes and the factory's logbook: a list, and a form that edits or clears one."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Label

from tower.protocol.note_requests import ClearNotes, EditNotes
from tower.protocol.views import NotesRow
from tower.text import one_line, plain
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Dialog, Form, confirm
from tower.ui.dialogs.fields import Picker, Tick, text_field


class NotesList(Dialog):
    AUTO_FOCUS = "Picker"

    def __init__(self, desk: Desk, written: Sequence[NotesRow]) -> None:
        super().__init__(desk, "Notes")
        agents = [agent["name"] for agent in desk.board.factory["agents"]] if desk.board.factory else []
        rows: dict[str | None, NotesRow] = {
            name: {
                "agent": name,
                "text": "",
                "taint": "public",
                "trail": [],
                "untrusted": False,
                "untrusted_trail": [],
            }
            for name in (None, *agents)
        }
        rows.update((row["agent"], row) for row in written)
        self._rows = list(rows.values())
        self._picker = Picker(
            [(row["agent"] or "The logbook", _about(row)) for row in self._rows],
            first=list(rows).index(desk.agent) if desk.agent in rows else 0,
        )

    def contents(self) -> ComposeResult:
        yield self._picker
        with Horizontal(classes="buttons"):
            yield self.button("Open", "open", shown="enter", classes="main")
            yield self.button("Close", "close", key="dialog.close")

    def on_option_list_option_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if not self.has_class("closed"):
            self.close()
            self.app.push_screen(NotesForm(self.desk, self._rows[self._picker.index]))


class NotesForm(Form):
    VERB = "Save"
    AUTO_FOCUS = "TextArea"

    def __init__(self, desk: Desk, row: NotesRow) -> None:
        self._subject = f"the notes of {row['agent']}" if row["agent"] else "the logbook"
        super().__init__(desk, f"Edit {self._subject}")
        self._row = row
        self._text = text_field(plain(row["text"]), "What later runs should know")
        self._public = Tick("Make public", "every run's briefing may then show this text")
        self._trusted = Tick("Trust", "clears the untrusted mark")

    def fields(self) -> ComposeResult:
        yield Label(f"Labelled {_label(self._row)}")
        for origin in self._row["untrusted_trail"][:1]:
            yield Label(f"Origin: {one_line(origin, 140)}", markup=False, shrink=True)
        yield self._text
        if self._row["taint"] != "public":
            yield self._public
        if self._row["untrusted"]:
            yield self._trusted

    def extra_buttons(self) -> ComposeResult:
        if self._row["text"]:
            yield self.button("Clear", "clear", key="dialog.discard", classes="harmful")

    async def submit(self) -> None:
        row, text = self._row, self._text.text
        await self.ask(
            EditNotes(
                agent=row["agent"],
                text=text,
                was=row["text"],
                label="public" if self._public.value else None,
                trusted=self._trusted.value,
            )
        )
        self.desk.say(f"Saved {self._subject}.")

    def action_clear(self) -> None:
        def clear() -> None:
            self.desk.do(ClearNotes(agent=self._row["agent"]), f"Cleared {self._subject}.")
            self.close()

        question = f"Clear {self._subject}?"
        self.app.push_screen(confirm(self.desk, question, "This cannot be undone.", "Clear", clear))


def _label(row: NotesRow) -> str:
    return f"{row['taint']}, untrusted" if row["untrusted"] else row["taint"]


def _about(row: NotesRow) -> str:
    return f"{len(row['text']):,} characters, {_label(row)}" if row["text"] else "empty"
