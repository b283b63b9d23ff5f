"""A diff, file by file, with a line cursor and comments. It colours and paints only the visible rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate

from rich.cells import chop_cells
from textual import events
from textual.message import Message
from textual.strip import Strip

from widgets.inks import paint
from widgets.lines import Lines
from widgets.patches import Diff, DiffFile, DiffLine, LineKind
from widgets.spans import Line, Paragraph, Span, changes, spelt_out, wrap
from widgets.syntax import highlighted, language_of
from widgets.tones import Tone

_LONGEST = 2000
"""The most characters of one line that are shown."""
_AHEAD = 2
"""Rows kept in view beyond the cursor."""
_SIGNS: dict[LineKind, Span] = {"added": ("+", "good-strong"), "removed": ("-", "bad-strong")}
_GROUNDS: dict[LineKind, Tone] = {"added": "added", "removed": "removed", "file": "resting-cursor"}


class DiffView(Lines):
    """Long lines wrap. The cursor moves by rows, so that it can cross a line that is taller than the view."""

    class LineSelected(Message):
        """Posted when the cursor moves."""

    class LineChosen(Message):
        """Posted when a line is double-clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.diff = Diff()
        self._comments: Mapping[DiffLine, str] = {}
        self._tops = [0]
        """The first row of each line, and then the number of rows."""
        self._cursor = 0
        self._digits = self._wrapped_to = 0
        self._rows: dict[int, list[tuple[Line, Tone]]] = {}
        """The rows of the lines that were painted lately."""

    @property
    def selected(self) -> DiffLine | None:
        return self.diff.lines[self._line_at(self._cursor)] if self.diff.lines else None

    @property
    def file_index(self) -> int:
        """The index of the file that the cursor is in."""
        return bisect_right(self.diff.files, self._line_at(self._cursor), key=lambda file: file.start) - 1

    def show(self, diff: Diff, comments: Mapping[DiffLine, str]) -> None:
        """Show a diff. The cursor keeps its place if only the comments have changed."""
        if diff is not self.diff:
            self.diff, self._tops, self._cursor = diff, [0], 0
            self._digits = len(str(max((line.number or 0 for line in diff.lines), default=0)))
            self.scroll_to(y=0, animate=False, immediate=True)
        elif comments == self._comments:
            return
        self._comments = dict(comments)
        self._lay_out()

    def on_resize(self) -> None:
        if self.room != self._wrapped_to:
            self._lay_out()
        self._reveal()

    def _lay_out(self) -> None:
        index = min(self._line_at(self._cursor), len(self.diff.lines))
        self._wrapped_to = self.room
        self._rows.clear()
        self._tops = [0, *accumulate(self._heights())]
        self._cursor = self._tops[index]
        self.set_height(self._tops[-1])
        self.refresh()

    def _line_at(self, row: int) -> int:
        return bisect_right(self._tops, row) - 1

    @property
    def _code_width(self) -> int:
        return max(self._wrapped_to - self._digits - 4, 8)

    def _heights(self) -> Iterator[int]:
        width, comments = self._code_width, self._comments
        for index, line in enumerate(self.diff.lines):
            text = line.text
            if line.kind == "file" or (comments and line in comments):
                yield len(self._build(index))
            elif line.kind == "hunk" or (len(text) <= width and text.isascii() and text.isprintable()):
                yield 1
            else:
                yield len(chop_cells(_shown(text), width))

    def _build(self, index: int) -> list[tuple[Line, Tone]]:
        """Return the rows of a line and of its comment, each with its background."""
        line, width = self.diff.lines[index], self._wrapped_to - 1
        if line.kind == "file":
            file = self.diff.files[bisect_left(self.diff.files, index, key=lambda file: file.start)]
            rows = wrap(Paragraph(_heading(file, line.text)), width)
        elif line.kind == "hunk":
            rows = [[(" " * (self._digits + 1) + _shown(line.text), "faint")]]
        else:
            rows = self._code(line)
        built = [(row, _GROUNDS.get(line.kind, "")) for row in rows]
        gutter: Line = [(" " * (self._digits + 1), ""), ("» ", "warn-strong")]
        for part in self._comments.get(line, "").splitlines():
            built += [(row, "") for row in wrap(Paragraph([(part, "warn-strong")], gutter), width)]
        return built

    def _code(self, line: DiffLine) -> list[Line]:
        text = _shown(line.text)
        code: Line = [(text, "warn")] if line.kind == "note" else highlighted(text, language_of(line.path))
        sign, rows, start = _SIGNS.get(line.kind, (" ", "")), list[Line](), 0
        for piece in chop_cells(text, self._code_width) or [""]:
            number = f"{'' if rows else line.number or '':>{self._digits}} "
            gutter: Line = [(number, "faint"), ("↳", "faint") if rows else sign, (" ", "")]
            rows.append([*gutter, *_between(code, start, start + len(piece))])
            start += len(piece)
        return rows

    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        if not self.diff.lines:
            return self.render_empty(y)
        if row >= self._tops[-1]:
            return paint(self, (), self.room)
        index = self._line_at(row)
        if index not in self._rows:
            if len(self._rows) > 4 * self.size.height:
                self._rows.clear()
            self._rows[index] = self._build(index)
        line, ground = self._rows[index][row - self._tops[index]]
        if row == self._cursor and self.has_focus:
            return paint(self, [("▌", "accent"), *line], self.room, "cursor")
        return paint(self, [(" ", ""), *line], self.room, ground)

    def action_move(self, by: int) -> None:
        was_at, self._cursor = self._cursor, max(min(self._cursor + by, self._tops[-1] - 1), 0)
        self._reveal()
        self.refresh_line(was_at)
        self.refresh_line(self._cursor)
        self.post_message(self.LineSelected())

    def action_page(self, direction: int) -> None:
        by = direction * max(self.size.height - _AHEAD, 1)
        self.scroll_to(y=self.scroll_offset.y + by, animate=False, immediate=True)
        self.action_move(by)

    def step_file(self, by: int) -> None:
        """Bring the heading of a later or an earlier file to the top, wrapping around at the ends."""
        if files := self.diff.files:
            row = self._tops[files[(self.file_index + by) % len(files)].start]
            self.action_move(row - self._cursor)
            self.scroll_to(y=row, animate=False, immediate=True)

    def _reveal(self) -> None:
        ahead = min(_AHEAD, max(self.size.height - 1, 0) // 2)
        lowest = self._cursor + ahead - max(self.size.height - 1, 0)
        top = min(max(self.scroll_offset.y, lowest), self._cursor - ahead)
        self.scroll_to(y=top, animate=False, immediate=True)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and (row := at.y + self.scroll_offset.y) < self._tops[-1]:
            if event.chain == 2:
                self.post_message(self.LineChosen())
            else:
                self.action_move(row - self._cursor)


def _heading(file: DiffFile, what: str) -> Line:
    note: Span = (f"  {spelt_out(what)}" if what else "", "info")
    return [(spelt_out(file.path), "strong"), note, (" ", ""), *changes(file.added, file.removed)]


def _shown(text: str) -> str:
    """Make a line printable without hiding anything: what is left out is counted."""
    if len(text) > _LONGEST:
        return f"{_shown(text[:_LONGEST])} … and {len(text) - _LONGEST:,} more characters"
    return spelt_out(text.expandtabs(4))


def _between(line: Line, start: int, end: int) -> Line:
    """Slice a line by characters."""
    offsets = accumulate((len(text) for text, _ in line), initial=0)
    spans = zip(line, offsets, strict=False)
    return [(text[max(start - at, 0) : end - at], tone) for (text, tone), at in spans if at < end]
