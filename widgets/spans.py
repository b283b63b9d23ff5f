"""Styled text as lists of (text, tone) pairs, which are never parsed as markup.

Textual's `Content` is not used: it measured 6 times slower at laying out a table row and 10 times at wrapping.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.style import Style

from widgets.tones import Tone

Span = tuple[str, Tone | Style]
"""Text with a tone, or with the style that a program's own output set."""
Line = Sequence[Span]


class Paragraph(NamedTuple):
    """A line that may wrap. The gutter prefixes its first row, and later rows are indented to match."""

    body: Line = ()
    gutter: Line = ()
    margin: Line = ()
    """What comes before the gutter, and is repeated on every row."""

    def within(self, margin: Line) -> "Paragraph":
        return Paragraph(self.body, self.gutter, (*margin, *self.margin))


def printable(text: str) -> str:
    """Remove control characters, in case a caller did not, so that none reaches the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " * c.isspace() for c in text)


def spelt_out(text: str) -> str:
    """Write each unprintable character as its escape, for text in which nothing may be hidden."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width_of(line: Line) -> int:
    return sum(len(text) if text.isascii() else cell_len(text) for text, _ in line)


def text_of(line: Line) -> str:
    return "".join(text for text, _ in line)


def fit(line: Line, width: int, *, right: bool = False) -> list[Span]:
    """Pad the line, or truncate it with an ellipsis, to exactly `width` cells."""
    spans = [(printable(text), tone) for text, tone in line]
    spare = width - width_of(spans)
    if spare >= 0:
        return [(" " * spare, ""), *spans] if right else [*spans, (" " * spare, "")]
    kept: list[Span] = []
    for text, tone in spans if width > 0 else ():
        if cell_len(text) >= width:
            return [*kept, (set_cell_size(text, width - 1) + "…", tone)]
        kept.append((text, tone))
        width -= cell_len(text)
    return kept


def end_of(line: Line, width: int) -> Line:
    """Truncate the start of the line so that it fits in `width` cells."""
    if width_of(line) <= width:
        return line
    backwards = fit([(text[::-1], tone) for text, tone in reversed(line)], width)
    return [(text[::-1], tone) for text, tone in reversed(backwards)]


def both_ends(line: Line, width: int) -> Line:
    """Truncate the middle of the line, because similar names often differ only at the end."""
    if width_of(line) <= width:
        return line
    kept = width // 4
    ellipsis, *end = end_of(line, kept + 1)
    return [*fit(line, width - kept), (ellipsis[0][1:], ellipsis[1]), *end]


def spread(left: Line, right: Line, width: int) -> list[Span]:
    """Align one line left and one right in `width` cells. The left one is truncated first."""
    room = min(width_of(right) + 1, width) if right else 0
    return fit(left, width - room) + fit(right, room, right=True)


def wrap(paragraph: Paragraph, width: int) -> list[Line]:
    """Wrap a paragraph into rows, at spaces where possible. No character is dropped."""
    body, gutter, margin = paragraph
    indent = width_of(gutter)
    room = max(width - indent - width_of(margin), 2)
    if width_of(body) <= room:
        return [(*margin, *gutter, *body)]
    rows: list[Line] = []
    text, spans = text_of(body), iter(body)
    start = span_end = 0
    tone: Tone | Style = ""
    for end in _breaks(text, room):
        row: list[Span] = [*margin, (" " * indent, "")] if rows else [*margin, *gutter]
        while start < end:
            while span_end <= start:
                part, tone = next(spans)
                span_end += len(part)
            row.append((text[start : min(end, span_end)], tone))
            start = min(end, span_end)
        rows.append(row)
    return rows


def _breaks(text: str, room: int) -> Iterator[int]:
    start = 0
    while start < len(text):
        end = start + room
        while not (piece := text[start:end]).isascii() and (over := cell_len(piece) - room) > 0:
            end = start + len(piece) - (over + 1) // 2
        if end < len(text) and (space := text.rfind(" ", start + (end - start) // 3, end)) >= 0:
            end = space + 1
        start = min(end, len(text))
        yield start


def meter(fraction: float, width: int, tone: Tone) -> list[Span]:
    """Draw a progress bar with a resolution of half a cell."""
    halves = round(min(max(fraction, 0.0), 1.0) * width * 2) or int(fraction > 0)
    bar = "━" * (halves // 2) + "╸" * (halves % 2)
    return [(bar, tone), ("─" * (width - len(bar)), "track")]


def changes(added: int, removed: int) -> Line:
    """Format the numbers of added and removed lines."""
    return [(f" +{added:,}" if added else "", "good"), (f" -{removed:,}" if removed else "", "bad")]
