"""A searchable text view that appends at the end and discards its oldest lines."""

import re
from collections.abc import Sequence

from textual.message import Message

from widgets.spans import Line, Paragraph, Span, text_of
from widgets.text_view import TextView
from widgets.tones import Tone


class LogView(TextView):
    KEEPS = 5000
    """The number of paragraphs to keep. Trimming waits for twice as many, so that it is rare."""

    class Changed(Message):
        """Posted when the view starts or stops following the end."""

    def __init__(self) -> None:
        super().__init__()
        self.following = True
        self._sought: re.Pattern[str] | None = None
        self._found = -1
        self._growing = False

    def clear(self) -> None:
        self.show(())
        self._found = -1
        self.follow()

    def extend(self, paragraphs: Sequence[Paragraph], replacing: int = 0) -> None:
        """Add paragraphs at the end, in place of the last `replacing`."""
        kept = max(len(self.paragraphs) - replacing, 0)
        rows = self.rows[: len(self.rows) - len(self._wrap(self.paragraphs[kept:]))] + self._wrap(paragraphs)
        self.paragraphs[kept:] = paragraphs
        forgotten = 0
        if len(self.paragraphs) > 2 * self.KEEPS or len(rows) > 8 * self.KEEPS:
            old = max(len(self.paragraphs) - self.KEEPS, len(self.paragraphs) // 2)
            forgotten = len(self._wrap(self.paragraphs[:old]))
            del self.paragraphs[:old], rows[:forgotten]
            self._found -= forgotten
        self._set_rows(rows, forgotten)

    def _set_rows(self, rows: list[Line], forgotten: int = 0) -> None:
        top = self.scroll_offset.y - forgotten
        self._growing = True
        super()._set_rows(rows)
        self.scroll_to(y=len(rows) if self.following else top, animate=False, force=True)
        self._growing = False

    def on_resize(self) -> None:
        if self.following:
            self.follow()

    def follow(self, following: bool = True) -> None:
        if following:
            self.scroll_to(y=len(self.rows), animate=False, force=True)
        self._set_following(following)

    def _set_following(self, following: bool) -> None:
        if following != self.following:
            self.following = following
            self.post_message(self.Changed())

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if not self._growing:
            self._set_following(new_value >= self.max_scroll_y)

    def search(self, text: str) -> bool:
        """Highlight every match and scroll to the last. Returns False if there is none."""
        self._sought = re.compile(f"({re.escape(text)})", re.IGNORECASE) if text else None
        self._found = len(self.rows)
        self.refresh()
        return self.find(-1)

    def find(self, direction: int) -> bool:
        """Scroll to the next match in `direction`, wrapping around at the ends."""
        if self._sought is None:
            return False
        for step in range(1, len(self.rows) + 1):
            index = (self._found + step * direction) % len(self.rows)
            if self._sought.search(text_of(self.rows[index])):
                self._found = index
                self.scroll_to(y=index - self.size.height // 2, animate=False)
                self._set_following(False)
                self.refresh()
                return True
        return False

    def row(self, index: int) -> Line:
        if self._sought is None:
            return self.rows[index]
        mark: Tone = "warn-pill" if index == self._found else "accent-pill"
        marked: list[Span] = []
        for text, tone in self.rows[index]:
            marked += [(part, mark if n % 2 else tone) for n, part in enumerate(self._sought.split(text))]
        return marked
