"""The main screen: the status line, the banners, the current view and the keys common to all views."""

from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Input, Label

from tower.protocol.note_requests import ListNotes
from tower.protocol.task_requests import SummariseWork
from tower.ui import attention, chrome, words
from tower.ui.deck import Deck
from tower.ui.desk import Desk
from tower.ui.dialogs.engine import Stopped
from tower.ui.dialogs.fields import line_field
from tower.ui.dialogs.help import help_on
from tower.ui.dialogs.new_flight import Draft, NewFlight, ways_in
from tower.ui.dialogs.notes import NotesList
from tower.ui.keys import bind
from tower.ui.waiting.listing import PANES, Waiting, dialog_for
from tower.ui.waiting.summary import SummaryDialog
from tower.ui.waits import Wait, waits
from widgets.bar import Bar, Item
from widgets.text_view import TextView

if TYPE_CHECKING:
    from tower.ui.tasks.task_keys import TaskKeys


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("app.new_flight", "new_flight"),
        bind("app.attend", "attend"),
        bind("app.release", "release"),
        bind("app.abort", "abort"),
        bind("app.notes", "notes", show=False),
        bind("app.help", "help"),
        bind("app.quit", "app.quit"),
        *(bind(f"view.{view}", f"show('{view}')", show=False) for view in chrome.VIEWS),
        bind("pane.next", "step(1)"),
        bind("pane.previous", "step(-1)", show=False),
        bind("pane.filter", "filter"),
        bind("pane.zoom", "zoom"),
        bind("pane.back", "back"),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.deck = Deck(desk)
        self.waiting: list[Wait] = []
        self.field = line_field()
        self._bars = {name: Bar(id=name) for name in ("status", "tabs", "stop", "wait", "notice")}
        self._fault = TextView()
        self._fault.id, self._fault.can_focus = "fault", False
        self._draft = Draft()
        self._keys_depend_on: object = None

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield self._bars["status"]
            yield chrome.StopButton(self.desk)
        yield from (self._bars[name] for name in ("tabs", "stop", "wait", "notice"))
        yield from (self._fault, self.deck)
        with Horizontal(id="filter"):
            yield Label("/")
            yield self.field
        yield chrome.Hints(self.desk)

    def on_mount(self) -> None:
        self.redraw(frozenset())
        self.deck.go_to("flights")

    def on_screen_suspend(self) -> None:
        """Hide the hints, because their keys do not work while a dialog is open."""
        self.query_one(chrome.Hints).visible = False

    def on_screen_resume(self) -> None:
        self.query_one(chrome.Hints).visible = True
        self.desk.review.wait_again()

    def redraw(self, topics: frozenset[str]) -> None:
        desk, factory = self.desk, self.desk.board.factory
        self.waiting = waits(desk.board)
        self._show("status", chrome.status(desk, len(self.waiting)))
        self._bars["tabs"].gap = chrome.gap_between_tabs(desk)
        self._show("tabs", [] if self._is_broken else chrome.tabs(desk, self.deck.view))
        self._show("stop", attention.stop_banner(desk) if desk.stopped else [])
        self._show("wait", attention.wait_banner(desk, self.waiting, self.deck.view))
        self._fault.show(fault := attention.fault(desk))
        self._fault.display = bool(fault)
        self._show("notice", [] if fault else attention.notice(desk))
        self.set_class(desk.stopped, "stopped")
        if factory and self._is_broken != (self.deck.view == "problems"):
            self.call_next(self.action_show, "problems" if self._is_broken else "tower")
        elif not chrome.has_view(desk, self.deck.view):
            self.call_next(self.action_show, "tower")
        self.deck.redraw(topics)
        state = (desk.stopped, bool(self.waiting), desk.agent, factory and factory["loaded"])
        if state != self._keys_depend_on:
            self._keys_depend_on = state
            self.refresh_bindings()

    @property
    def _is_broken(self) -> bool:
        return self.desk.board.factory is not None and not self.desk.board.factory["loaded"]

    @property
    def takes_commands(self) -> bool:
        """Whether keys are commands now, as opposed to text or a dialog's."""
        return self.is_active and self.focused is not self.field

    def _show(self, bar: str, items: list[Item]) -> None:
        self._bars[bar].display = bool(items)
        self._bars[bar].show(items)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        deck = self.deck
        match action:
            case "release" | "abort":
                return self.desk.stopped
            case "attend":
                return bool(self.waiting)
            case "new_flight":
                return self.desk.board.factory is not None and not self._is_broken
            case "show":
                return not self._is_broken and chrome.has_view(self.desk, *parameters)
            case "step" | "zoom":
                return deck.has_several_panes
            case "filter":
                return deck.pane.FILTERS
            case "back":
                is_away = deck.zoomed or deck.view not in ("tower", "problems")
                return is_away or self.field.has_focus or bool(deck.pane.filter or self.desk.agent)
        return True

    async def action_show(self, view: str) -> None:
        await self.deck.show(view)
        self.redraw(frozenset())
        self.refresh_bindings()

    def on_task_keys_wanted(self, message: "TaskKeys.Wanted") -> None:
        self.deck.panes["tasks"].select(message.task)

    def action_go_to(self, pane: str) -> None:
        self.deck.go_to(pane, zoomed=self.deck.zoomed)

    def action_step(self, by: int) -> None:
        self.deck.step(by)

    def action_zoom(self) -> None:
        self.deck.zoom()
        self.refresh_bindings()

    def action_read(self) -> None:
        self.deck.zoom("transcript")

    async def action_back(self) -> None:
        deck = self.deck
        if self.field.has_focus or deck.pane.filter:
            deck.pane.set_filter("")
            deck.pane.take_focus()
        elif deck.zoomed:
            deck.zoom()
        elif deck.view == "tasks" and not deck.pane.SELECTS:
            deck.go_to("tasks")
        elif deck.view != "tower":
            await self.action_show("tower")
        else:
            self.desk.choose(agent=None)
        self.refresh_bindings()

    def action_filter(self) -> None:
        self.add_class("filtering")
        self.field.value = self.deck.pane.filter
        self.field.placeholder = (
            f"{self.deck.pane.TITLE}: enter keeps it, {self.desk.key('pane.back')} drops it"
        )
        self.set_focus(self.field)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.focused is self.field:
            self.deck.pane.set_filter(event.value)

    def on_input_submitted(self) -> None:
        self.deck.pane.set_filter(self.field.value)
        self.deck.pane.take_focus()

    def on_descendant_focus(self) -> None:
        self.set_class(self.focused is self.field, "filtering")

    def action_new_flight(self) -> None:
        assert self.desk.board.factory is not None
        if ways := ways_in(self.desk.board.factory):
            self.app.push_screen(NewFlight(self.desk, ways, self._draft))
        else:
            self.desk.say("The factory has no pipeline or entry agent to send a flight to.", trouble=True)

    def action_notes(self) -> None:
        self.desk.do(ListNotes(), lambda rows: self.app.push_screen(NotesList(self.desk, rows)))

    async def action_attend(self) -> None:
        waiting = waits(self.desk.board)
        # The gate's prompt steps through all held calls, so they need no list of their own.
        if len(waiting) == 1 or {wait.kind for wait in waiting} == {"prompt"}:
            await self._open(waiting[0])
        elif waiting:
            self.app.push_screen(Waiting(self.desk))

    async def on_waiting_picked(self, message: Waiting.Picked) -> None:
        await self._open(message.wait)

    async def _open(self, wait: Wait) -> None:
        if dialog := dialog_for(self.desk, wait):
            self.app.push_screen(dialog)
        elif not self._is_broken and wait.kind in PANES:
            view, pane = PANES[wait.kind]
            self.desk.choose(agent=None)
            await self.action_show(view)
            self.deck.go_to(pane)
            self.deck.pane.set_filter("")
            self.deck.pane.select(wait.id)

    def action_summary(self) -> None:
        desk, request = self.desk, SummariseWork(since=words.WINDOWS["a day"])
        desk.do(request, lambda work: self.app.push_screen(SummaryDialog(desk, "The last day", work)))

    def action_release(self) -> None:
        self.app.push_screen(Stopped(self.desk, abort=False))

    def action_abort(self) -> None:
        self.app.push_screen(Stopped(self.desk, release=False))

    def action_help(self) -> None:
        self.app.push_screen(help_on(self.desk, self, self.deck.pane.TITLE, self.deck.pane.HELP))
