"""Base classes for dialogs: the frame, a list of choices and a form."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Label

from tower.protocol.errors import TowerError
from tower.protocol.requests import Request
from tower.text import one_line
from tower.ui import words
from tower.ui.chrome import StopButton
from tower.ui.desk import Desk
from tower.ui.keys import bind
from widgets.lines import MOVES
from widgets.spans import Paragraph
from widgets.text_view import TextView
from widgets.workers import in_background

STYLES = Path(__file__).with_name("dialogs.tcss")
_OPENS_WITHIN = 1.0
"""The most seconds for which keys, the Ground Stop's among them, wait for a dialog to open."""
READING = [replace(move, action="read('{}', {}".format(*move.action.split("("))) for move in MOVES]
"""Bindings that scroll a dialog's text while a button has the focus."""


class Frame(ModalScreen[None]):
    CSS_PATH = STYLES
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (90, "roomy")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
    ]

    def __init__(self, desk: Desk, title: str, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.desk = desk
        self.frame = Vertical(classes="frame")
        self.frame.border_title = Content(one_line(title, 200))

    def compose(self) -> ComposeResult:
        yield StopButton(self.desk)
        with self.frame:
            yield from self.contents()

    @abstractmethod
    def contents(self) -> ComposeResult: ...

    @property
    def room(self) -> int:
        """The rows available for text, after the frame, the buttons and the Ground Stop button."""
        return max(self.app.size.height - 7, 6)

    def redraw(self) -> None:
        """Called when the board changes."""

    async def until_ready(self) -> None:
        """Wait until a dialog that has just opened has given a field the focus."""
        ready = asyncio.Event()
        if self.call_later(ready.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(ready.wait(), _OPENS_WITHIN)

    def before_text(self) -> None:
        """Called before a character or a paste is sent to the focused widget."""

    def close(self) -> None:
        """Close the dialog now or, if another screen covers it, when that one closes."""
        self.add_class("closed")
        if self.is_active:
            self.dismiss()

    def on_screen_resume(self) -> None:
        if self.has_class("closed"):
            self.close()

    def button(self, label: str, action: str, *, key: str = "", shown: str = "", classes: str = "") -> Button:
        """Make a button that shows its key: the one with the id `key`, or else `shown`, which cannot be remapped."""
        shown = "/".join(self.desk.keys(key)) if key else shown
        text = Content.assemble((f"{shown} ", "bold") if shown else "", label)
        button = Button(text, name=action, compact=True, classes=classes)
        button.active_effect_duration = 0
        return button

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        """Run the button's action on this dialog. A `screen.` action would reach whichever dialog is on top by then."""
        if self.is_active and event.button.name:
            await self.run_action(event.button.name)


class Dialog(Frame):
    BINDINGS: ClassVar[list[BindingType]] = [bind("dialog.close", "close")]

    def action_close(self) -> None:
        self.close()


class Choice(NamedTuple):
    label: str
    take: Callable[[], object]
    harmful: bool = False


class Choices(Dialog):
    """A dialog with text and action buttons. The button that does nothing has the focus.

    One choice is taken with the key that confirms. Several are numbered.
    """

    AUTO_FOCUS = "Button.safe"
    BINDINGS: ClassVar[list[BindingType]] = [
        *READING,
        bind("dialog.confirm", "confirm"),
        *(Binding(str(index + 1), f"take({index})", show=False) for index in range(9)),
    ]

    def __init__(
        self,
        desk: Desk,
        title: str,
        text: Sequence[Paragraph],
        *choices: Choice,
        nothing: str = "Close",
        classes: str = "",
    ) -> None:
        super().__init__(desk, title, classes=classes)
        self.document = TextView(text)
        self.document.can_focus = False
        self._choices = choices
        self._nothing = nothing
        self.is_numbered = len(choices) > 1

    def contents(self) -> ComposeResult:
        yield self.document
        with Horizontal(classes="buttons"):
            for index, choice in enumerate(self._choices):
                tone = "harmful" * choice.harmful
                if self.is_numbered:
                    yield self.button(choice.label, f"take({index})", shown=str(index + 1), classes=tone)
                else:
                    yield self.button(choice.label, "confirm", key="dialog.confirm", classes=tone)
            yield self.button(self._nothing, "close", key="dialog.close", classes="safe")

    def on_resize(self) -> None:
        self.document.styles.max_height = self.room
        self.call_after_refresh(self._offer_scrolling)

    def _offer_scrolling(self) -> None:
        if self.document.max_scroll_y:
            keys = " ".join(self.desk.key(f"move.{way}") for way in ("up", "down", "page_up", "page_down"))
            self.frame.border_subtitle = Content(f"{keys} scroll")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "take":
            return self.is_numbered and parameters[0] in range(len(self._choices))
        return action != "confirm" or (bool(self._choices) and not self.is_numbered)

    def action_confirm(self) -> None:
        self.action_take(0)

    def action_take(self, index: int) -> None:
        if not self.has_class("closed"):
            self.close()
            self._choices[index].take()

    def action_read(self, action: str, by: int) -> None:
        getattr(self.document, f"action_{action}")(by)


def confirm(
    desk: Desk, question: str, cost: str, verb: str, take: Callable[[], object], *, harmful: bool = True
) -> Choices:
    return Choices(desk, question, words.prose(cost), Choice(verb, take, harmful), nothing="Go back")


class Form(Dialog):
    """A form that stays open until the engine accepts it, so that a refusal loses no input."""

    VERB: ClassVar[str]
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("dialog.submit", "submit"),
        bind("dialog.discard", "press_harmful"),
    ]

    def __init__(self, desk: Desk, title: str) -> None:
        super().__init__(desk, title)
        self.complaint = Label(classes="complaint")
        self.is_sending = False

    @abstractmethod
    def fields(self) -> ComposeResult: ...

    @abstractmethod
    async def submit(self) -> None:
        """Send the form. Raise `TowerError` to keep it open."""

    def extra_buttons(self) -> ComposeResult:
        yield from ()

    def contents(self) -> ComposeResult:
        yield from self.fields()
        yield self.complaint
        with Horizontal(classes="buttons"):
            yield self.button(self.VERB, "submit", key="dialog.submit", classes="main")
            yield from self.extra_buttons()
            yield self.button("Close", "close", key="dialog.close")

    async def ask(self, request: Request[Any]) -> None:
        await self.desk.link.ask(request)

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_press_harmful(self) -> None:
        for button in self.query(".harmful").results(Button):
            button.press()

    def action_submit(self) -> None:
        if not self.is_sending:
            self.is_sending = True
            in_background(self, self._send)

    async def _send(self) -> None:
        try:
            await self.submit()
        except TowerError as error:
            self.complaint.update(Content(f"✗ {one_line(error.message, 400)}"))
            self.complaint.display = True
            self.is_sending = False
        else:
            self.close()
