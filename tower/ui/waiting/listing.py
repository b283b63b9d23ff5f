"""The one list of all that waits for the operator, and the dialog that each entry opens."""

from string import ascii_letters
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message

from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Choices, Dialog, Frame
from tower.ui.dialogs.engine import ChangeOffer, PausedQueue, PausedRunner
from tower.ui.dialogs.forms import Answer, Refuel
from tower.ui.dialogs.gate import GatePrompt
from tower.ui.dialogs.reserve import RaiseReserve
from tower.ui.keys import KEYS
from tower.ui.tasks import rows
from tower.ui.waits import Kind, Wait, waits
from widgets.spans import Span
from widgets.table_view import Across, TableView

_NAMES: dict[Kind, Span] = {
    "prompt": ("◆ Call", "warn"),
    "question": ("◆ Question", "warn"),
    "fuel": ("◆ Budget", "warn"),
    "runner": ("‖ Runner", "warn"),
    "queue": ("‖ Merging", "warn"),
    "stuck": ("‖ Stuck", "warn"),
    "change": ("◆ Factory", "warn"),
    "node": ("! Node", "warn"),
    "cluster": ("! Cluster", "warn"),
    "source": ("! Source", "warn"),
    "stalled": ("! Stalled", "warn"),
    "review": ("◆ Review", "warn"),
    "blocked": ("✗ Blocked", "bad"),
    "paused": ("‖ Paused", "muted"),
}
_OTHER_KEYS = ("move.", "dialog.", "app.ground_stop", "app.quit", "tasks.approve")
"""The starts of the ids whose keys no entry gets: they work here, or a repeat of one would give a verdict."""


class Waiting(Dialog):
    """Follows the board. Each entry has a letter that opens it, and keeps that letter while the list is open."""

    AUTO_FOCUS = "TableView"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", show=False)]

    class Picked(Message):
        """Asks the main screen to open an entry."""

        def __init__(self, wait: Wait) -> None:
            super().__init__()
            self.wait = wait

    def __init__(self, desk: Desk, title: str = "Waiting for you") -> None:
        super().__init__(desk, title, classes="wide")
        self.table = TableView((), self._row)
        self.waits: dict[str, Wait] = {}
        self._letters: dict[str, str] = {}
        taken = {key for id in KEYS if id.startswith(_OTHER_KEYS) for key in desk.keys(id)}
        self._spare = [letter for letter in ascii_letters if letter not in taken]

    def contents(self) -> ComposeResult:
        yield from self.parts()
        with Horizontal(classes="buttons"):
            yield self.button("Open", "open", shown="enter", classes="main")
            yield self.button("Close", "close", key="dialog.close")

    def parts(self) -> ComposeResult:
        yield self.table

    def on_mount(self) -> None:
        self.table.when_empty([("Nothing waits for you.", "muted")])
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        self.waits = {wait.key: wait for wait in waits(self.desk.board)}
        for key in self.waits:
            if self._spare and key not in self._letters:
                self._letters[key] = self._spare.pop(0)
        self.table.show(list(self.waits))
        self.query_one("Button.main").display = bool(self.waits)
        self.frame.border_subtitle = "a letter opens its row" if self.waits else ""
        self.share_room()

    def share_room(self) -> None:
        self.table.styles.height = min(len(self.waits) or 1, self.room)

    def _row(self, key: str) -> Across:
        wait = self.waits[key]
        name, tone = _NAMES[wait.kind]
        task = self.desk.board.tasks.get(wait.id) if wait.kind == "review" else None
        letter: Span = (f"{self._letters.get(key, ' ')}  ", "accent-strong")
        return Across(
            [letter, (name.ljust(11), tone), words.span(wait.summary)],
            rows.note(self.desk.board, task) if task else (),
        )

    def on_key(self, event: events.Key) -> None:
        if key := next((key for key, letter in self._letters.items() if letter == event.key), None):
            event.stop()  # Or the main screen, which is on top by then, would act on it too.
            self._open(key)

    def on_table_view_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        self._open(self.table.selected)

    def _open(self, key: str | None) -> None:
        if key in self.waits and not self.has_class("closed"):
            self.close()
            self.app.screen_stack[0].post_message(self.Picked(self.waits[key]))


def dialog_for(desk: Desk, wait: Wait) -> Frame | None:
    """Return the dialog that settles an entry, or None if it is settled in a view or no longer waits."""
    board = desk.board
    match wait:
        case Wait("prompt", id) if id in board.prompts:
            return GatePrompt(desk, id)
        case Wait("question", id) if id in board.questions:
            return Answer(desk, board.questions[id])
        case Wait("fuel", id) if id in board.itineraries:
            itinerary = board.itineraries[id]
            return RaiseReserve(desk) if itinerary["needs"] == "reserve" else Refuel(desk, itinerary)
        case Wait("runner", id) if board.summary and id in board.summary["paused_runners"]:
            return PausedRunner(desk, id, board.summary["paused_runners"][id])
        case Wait("queue", id) if id in board.merge_queues:
            return PausedQueue(desk, board.merge_queues[id])
        case Wait("change") if board.factory:
            return ChangeOffer(desk, board.factory["waiting_change"] or [])
        case Wait("stuck", _, why):
            return Choices(desk, "Work cannot go on", words.prose(why), classes="wide urgent")
        case Wait("source" | "cluster" as kind, _, fault):
            return Choices(desk, f"A fault of the {kind}", words.prose(fault), classes="wide urgent")
    return None
