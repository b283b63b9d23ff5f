"""The one list of all that waits for the operator, and the dialog that each entry opens."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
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
from tower.ui.waiting.letters import Letters
from tower.ui.waits import OF_TASKS, Kind, Wait, waits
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
    "paused_flight": ("‖ Paused", "muted"),
    "taken_over": ("◆ Takeover", "muted"),
}
PANES: dict[str, tuple[str, str]] = {
    **dict.fromkeys(OF_TASKS, ("tasks", "tasks")),
    "node": ("nodes", "nodes"),
    "paused_flight": ("tower", "flights"),
}
"""The view and the pane of each kind that has no dialog."""
_OTHER_KEYS = ("move.", "dialog.", "app.ground_stop", "app.quit", "tasks.approve")
"""The starts of the ids whose keys no entry gets: they work here, or a repeat of one would give a verdict."""
_TAKEN_OVER = "You have taken this over in a terminal; leave the CLI there to say where the work goes."


class Waiting(Dialog):
    """Follows the board. Each entry in view has a letter that opens it."""

    AUTO_FOCUS = "TableView"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open", show=False)]

    class Picked(Message):
        """Asks the main screen to open an entry."""

        def __init__(self, wait: Wait) -> None:
            super().__init__()
            self.wait = wait

    def __init__(self, desk: Desk, title: str = "Waiting for you") -> None:
        super().__init__(desk, title)
        self.table = TableView((), self._row)
        self.waits: dict[str, Wait] = {}
        taken = {key for id in KEYS if id.startswith(_OTHER_KEYS) for key in desk.keys(id)}
        self._letters = Letters(besides=taken)
        self._height = 0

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
        self.watch(self.table, "scroll_y", self._label_rows, init=False)

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        self.waits = {wait.key: wait for wait in waits(self.desk.board)}
        self.table.show(list(self.waits))
        self.query_one("Button.main").display = bool(self.waits)
        self._height = self.share_room(min(len(self.waits) or 1, len(self._letters)))
        self.table.styles.height = self._height
        self._label_rows()

    def share_room(self, wanted: int) -> int:
        """Return how many of the rows that it wants the list may have."""
        return min(wanted, self.room)

    def _label_rows(self) -> None:
        total = len(self.waits)
        top = max(min(self.table.scroll_offset.y, total - self._height), 0)
        self._letters.give_to(self.table.keys[top : top + self._height])
        self.table.repaint()
        more = f"{top + 1:,} to {top + self._height:,} of {total:,} · {self.desk.key('move.page_down')} for more · "
        hint = f"{more if total > self._height else ''}a letter opens its row"
        self.frame.border_subtitle = Content(hint) if total else ""

    def _row(self, key: str) -> Across:
        wait = self.waits[key]
        name, tone = _NAMES[wait.kind]
        task = self.desk.board.tasks.get(wait.id) if wait.kind == "review" else None
        letter: Span = (f"{self._letters.of(key) or ' '}  ", "accent-strong")
        return Across(
            [letter, (name.ljust(11), tone), words.span(wait.summary)],
            rows.warning(task) if task else (),
            rows.note(self.desk.board, task) if task else (),
        )

    def on_key(self, event: events.Key) -> None:
        if key := self._letters.row(event.key):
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
        case Wait("taken_over", _, title):
            return Choices(desk, title, words.prose(_TAKEN_OVER))
        case Wait("source" | "cluster" as kind, _, fault):
            return Choices(desk, f"A fault of the {kind}", words.prose(fault), classes="wide urgent")
    return None
