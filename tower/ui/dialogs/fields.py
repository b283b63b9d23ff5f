"""Input widgets for forms."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from textual import events
from textual.content import Content
from textual.widgets import Checkbox, Input, OptionList

from tower.text import one_line

if TYPE_CHECKING:
    from textual.widgets import TextArea


def line_field(value: str = "", placeholder: str = "") -> Input:
    # Do not select on focus: with text selected, the Ground Stop's key cuts instead.
    return Input(value, placeholder, select_on_focus=False, compact=True)


def text_field(text: str = "", placeholder: str = "") -> "TextArea":
    from textual.widgets import TextArea  # It is slow to import, and the first frame has none.

    return TextArea(text, placeholder=placeholder, compact=True, highlight_cursor_line=False)


class GuardedOptionList(OptionList):
    """An option list that ignores two inputs on which Textual's own raises."""

    def on_click(self, event: events.Click) -> None:
        """Ignore a click on an option that was removed while the click was queued."""
        if event.style.meta.get("option", -1) >= self.option_count:
            event.prevent_default()

    def _move_page(self, direction: Literal[-1, 1]) -> None:
        """Ignore paging while the list is too small to have been laid out."""
        with suppress(KeyError):
            super()._move_page(direction)


class Picker(GuardedOptionList):
    """A list of names with descriptions. The highlighted one is the value."""

    def __init__(self, options: Sequence[tuple[str, str]], first: int = 0) -> None:
        widest = max((len(name) for name, _ in options), default=0)
        rows = (
            Content.assemble(name.ljust(widest), (f"  {one_line(about)}", "dim")) for name, about in options
        )
        super().__init__(*rows, compact=True)
        self.highlighted = first

    @property
    def index(self) -> int:
        return self.highlighted or 0

    def on_option_list_option_selected(self) -> None:
        self.screen.focus_next()


class Tick(Checkbox):
    """A checkbox drawn as [x] or [ ], because Textual's own shows its state by colour alone."""

    def __init__(self, name: str, about: str = "", value: bool = False) -> None:
        super().__init__(
            Content.assemble(name, (f"  {one_line(about)}".rstrip(), "dim")), value, compact=True
        )

    def render(self) -> Content:
        return Content.assemble(("[x] ", "bold $primary") if self.value else "[ ] ", self.label)

    def get_content_width(self, container: object, viewport: object) -> int:
        return self.render().cell_length
