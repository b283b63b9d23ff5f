"""The base class of the scrolling widgets, which paint only the visible rows."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from widgets.inks import paint
from widgets.spans import Line, Paragraph, width_of, wrap

MOVES = (
    Binding("up,k", "move(-1)", "Up", show=False, id="move.up"),
    Binding("down,j", "move(1)", "Down", show=False, id="move.down"),
    Binding("pageup", "page(-1)", "Page up", show=False, id="move.page_up"),
    Binding("pagedown", "page(1)", "Page down", show=False, id="move.page_down"),
    Binding("home", "edge(-1)", "First row", show=False, id="move.first"),
    Binding("end", "edge(1)", "Last row", show=False, id="move.last"),
)


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    DEFAULT_CSS = """
    Lines {
        height: 1fr;
        overflow-x: hidden;
        scrollbar-size: 0 1;
        scrollbar-gutter: stable;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [*MOVES]

    _when_empty: tuple[Line, ...] = ()

    @property
    def room(self) -> int:
        """The width available to a row."""
        return self.scrollable_content_region.width

    def set_height(self, rows: int) -> None:
        """Set the scrollable height.

        Assigning `virtual_size` lays out the whole screen again, so that is skipped unless the scroll bar
        appears or disappears.
        """
        size, in_view = Size(0, rows), self.size.height
        if (
            in_view
            and (rows > in_view) == (self.virtual_size.height > in_view)
            and not self.styles.is_auto_height
        ):
            self.set_reactive(Lines.virtual_size, size)
            self._scroll_update(size)
        else:
            self.virtual_size = size

    def when_empty(self, *lines: Line) -> None:
        """Set the centred placeholder that is shown while the widget is empty."""
        if lines != self._when_empty:
            self._when_empty = lines
            self.refresh()

    def render_empty(self, y: int) -> Strip:
        rows = [row for line in self._when_empty for row in wrap(Paragraph(line), self.room - 2)]
        index = y - max(self.size.height - len(rows), 0) // 2
        row = rows[index] if 0 <= index < len(rows) else ()
        return paint(self, [(" " * ((self.room - width_of(row)) // 2), ""), *row], self.room)

    def action_move(self, by: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + by, animate=False)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 2, 1))

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * self.virtual_size.height)
