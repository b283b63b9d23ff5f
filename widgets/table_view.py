"""A virtual table that builds only the visible rows, so that painting does not depend on the row count."""

from collections.abc import Callable, Container, Sequence
from itertools import chain
from typing import NamedTuple

from textual import events
from textual.message import Message
from textual.strip import Strip

from widgets.inks import paint
from widgets.lines import Lines
from widgets.spans import Line, Span, fit, spread, width_of
from widgets.tones import Tone

_GAP = 2


class Column(NamedTuple):
    title: str
    width: int
    """The minimum width."""
    grow: int = 0
    """Its share of any spare width."""
    right: bool = False
    needs: int = 0
    """The column is hidden when the table is narrower than this."""
    shorten: Callable[[Line, int], Line] | None = None
    """Truncates a cell that is too long. By default the end is cut."""


class Across(NamedTuple):
    """A row that spans all columns."""

    left: Line
    right: Line = ()
    aside: Line = ()
    """What follows `right`, if that leaves room for the whole of `left`."""


Row = list[Line] | Across


class TableView(Lines):
    """A table with a row cursor, which stays on the first row until it is moved and then follows its row's key.

    With no columns it has no header, and every row is `Across`.
    """

    class Moved(Message):
        """Posted when the selected row changes."""

    class Chosen(Message):
        """Posted when a row is double-clicked."""

    def __init__(self, columns: Sequence[Column], row: Callable[[str], Row]) -> None:
        super().__init__()
        self.columns = columns
        self.keys: Sequence[str] = ()
        self.headings: Container[str] = ()
        """The keys of rows that the cursor skips. A table that has any follows its first row's key too."""
        self.announce: Callable[[str | None], None] = lambda key: None
        """Called with the selected key as it changes. `Moved` may arrive after the next key has been handled."""
        self._header = 1 if columns else 0
        self._row = row
        self._cursor = 0
        self._pinned = False
        self._painted: dict[int, tuple[Line, Tone] | None] = {}

    @property
    def selected(self) -> str | None:
        return self.keys[self._cursor] if self.keys else None

    def show(self, keys: Sequence[str]) -> None:
        before, was_at = self.selected, self._cursor
        top = self.scroll_offset.y
        in_view = top <= was_at < top + self.size.height - self._header
        self.keys = keys
        self._cursor = self._nearest(was_at, 1)
        self._pinned |= bool(self.headings)
        if self._pinned and self.selected != before and before in keys:
            self._cursor = keys.index(before)
        if self.virtual_size.height != len(keys) + self._header:
            self.set_height(len(keys) + self._header)
        if in_view and self._cursor != was_at:
            self._reveal()
        if self.selected != before:
            self._moved()
        self.repaint()

    def _nearest(self, index: int, direction: int) -> int:
        """Return the closest row that the cursor may rest on, looking first in `direction`."""
        index = max(min(index, len(self.keys) - 1), 0)
        down, up = range(index, len(self.keys)), range(min(index, len(self.keys) - 1), -1, -1)
        candidates = chain(down, up) if direction > 0 else chain(up, down)
        return next((each for each in candidates if self.keys[each] not in self.headings), index)

    def _moved(self) -> None:
        self.announce(self.selected)
        self.post_message(self.Moved())

    def repaint(self) -> None:
        """Repaint the visible rows whose content has changed."""
        for y in range(self.size.height):
            if self._painted.get(y) != self._line(y):
                self.refresh_line(y + self.scroll_offset.y)

    def select(self, key: str) -> None:
        self.action_move(self.keys.index(key) - self._cursor)

    def rewind(self) -> None:
        """Move the cursor to the first row, and stop following a key."""
        self.action_edge(-1)
        self._pinned = False

    def action_move(self, by: int) -> None:
        was_at = self._cursor
        self._pinned = True
        self._cursor = self._nearest(was_at + by, by)
        self._reveal()
        if self._cursor != was_at:
            self.refresh_line(was_at + self._header)
            self.refresh_line(self._cursor + self._header)
            self._moved()

    def _reveal(self) -> None:
        lowest = self._cursor - max(self.size.height - 1 - self._header, 0)
        highest = self._cursor - (self._cursor > 0 and self.keys[self._cursor - 1] in self.headings)
        self.scroll_to(y=max(min(self.scroll_offset.y, highest), lowest), animate=False)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or at.y < self._header:
            return
        index = at.y - self._header + self.scroll_offset.y
        if index < len(self.keys) and self.keys[index] not in self.headings:
            self.action_move(index - self._cursor)
            if event.chain == 2:
                self.post_message(self.Chosen())

    def render_line(self, y: int) -> Strip:
        line = self._painted[y] = self._line(y)
        return self.render_empty(y) if line is None else paint(self, line[0], self.room, line[1])

    def _line(self, y: int) -> tuple[Line, Tone] | None:
        """Return the content and background tone of one row, or None if the table is empty."""
        index, width = y - self._header + self.scroll_offset.y, self.room - 1
        if not self.keys:
            return None
        if y < self._header:
            titles: list[Line] = [[(column.title, "faint")] for column in self.columns]
            return [(" ", ""), *self._lay_out(titles, width)], ""
        if index >= len(self.keys):
            return (), ""
        line = self._lay_out(self._row(self.keys[index]), width)
        if index == self._cursor and self.has_focus:
            return [("▌", "accent"), *line], "cursor"
        return [(" ", ""), *line], "resting-cursor" if index == self._cursor and self._pinned else ""

    def _lay_out(self, row: Row, width: int) -> Line:
        if isinstance(row, Across):
            both = [*row.right, *row.aside]
            return spread(row.left, both if width_of(row.left) + width_of(both) < width else row.right, width)
        shown = [pair for pair in zip(self.columns, row, strict=True) if pair[0].needs <= width]
        spare = width + _GAP - sum(column.width + _GAP for column, _ in shown)
        shares = sum(column.grow for column, _ in shown)
        line: list[Span] = []
        for column, cell in shown:
            extra = spare * column.grow // shares if column.grow else 0
            spare, shares = spare - extra, shares - column.grow
            room = column.width + extra
            line += [
                *fit(column.shorten(cell, room) if column.shorten else cell, room, right=column.right),
                (" " * _GAP, ""),
            ]
        return line[:-1]
