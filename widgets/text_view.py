"""A scrolling view of wrapped paragraphs."""

from collections.abc import Sequence

from textual.geometry import Size
from textual.strip import Strip

from widgets.inks import paint
from widgets.lines import Lines
from widgets.spans import Line, Paragraph, wrap


class TextView(Lines):
    def __init__(self, paragraphs: Sequence[Paragraph] = (), *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.paragraphs = list(paragraphs)
        self.rows: list[Line] = []
        self._wrapped_to = 0

    @property
    def rows_below(self) -> int:
        """The number of rows below the visible area."""
        return max(len(self.rows) - self.scroll_offset.y - self.size.height, 0)

    def show(self, paragraphs: Sequence[Paragraph]) -> None:
        if paragraphs != self.paragraphs:
            self.paragraphs = list(paragraphs)
            self._rewrap(self._wrapped_to)

    def on_resize(self) -> None:
        if self.room not in (0, self._wrapped_to):
            self._rewrap(self.room)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        room = width - self.styles.scrollbar_size_vertical  # The scroll bar's gutter is always reserved.
        if room > 0 and room != self._wrapped_to:
            self._rewrap(room)
        return len(self.rows)

    def _rewrap(self, width: int) -> None:
        self._wrapped_to = width
        self._set_rows(self._wrap(self.paragraphs))

    def _wrap(self, paragraphs: Sequence[Paragraph]) -> list[Line]:
        width = self._wrapped_to
        return [row for paragraph in paragraphs for row in wrap(paragraph, width)] if width else []

    def _set_rows(self, rows: list[Line]) -> None:
        self.rows = rows
        self.set_height(len(rows))
        self.refresh()

    def row(self, index: int) -> Line:
        return self.rows[index]

    def render_line(self, y: int) -> Strip:
        if not self.paragraphs:
            return self.render_empty(y)
        index = y + self.scroll_offset.y
        return paint(self, self.row(index) if index < len(self.rows) else (), self.room)
