"""Tails a transcript file, with a bound on the work done per read."""

import os

from rich.style import Style
from rich.text import Text

from tower.protocol.transcript import decode
from tower.text import coloured
from widgets.spans import Line, Paragraph, Span
from widgets.tones import Tone

_AT_ONCE = 256 * 1024
_MOST_LINES = 2000
_LONGEST_LINE = 4000
_KINDS: dict[str, tuple[Span, Tone]] = {
    "output": (("", ""), ""),
    "message": (("", ""), ""),
    "stderr": (("", ""), "warn-fading"),
    "call": (("› ", "accent"), "accent"),
    "result": (("  ", ""), "faint"),
    "error": (("✗ ", "bad"), "bad"),
    "operator": (("┃ ", "info"), "strong"),
    "note": (("· ", "info"), "info"),
}


class TranscriptFile:
    def __init__(self, path: str, name: str) -> None:
        self._path = path
        self._skipped = _paragraph("note", f"Earlier lines are left out; `tower logs {name}` prints them.")
        self._offset = 0
        self._kind = ""

    def read(self) -> list[Paragraph]:
        """Return the complete lines added since the last call."""
        try:
            with open(self._path, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                start = file.seek(max(self._offset if self._offset <= size else 0, size - _AT_ONCE))
                block = file.read(size - start)
        except OSError:
            return []
        *lines, unfinished = block.split(b"\n")
        skips = start != self._offset or len(lines) > _MOST_LINES
        self._offset = size - len(unfinished)
        paragraphs = [self._skipped] if skips and lines else []
        for line in lines[-_MOST_LINES:]:
            kind, text = decode(line)
            if kind == "message" and self._kind not in ("", "message"):
                paragraphs.append(Paragraph())
            paragraphs.append(_paragraph(kind, text))
            self._kind = kind
        return paragraphs


def _paragraph(kind: str, text: str) -> Paragraph:
    gutter, tone = _KINDS[kind]
    text = coloured(text).expandtabs(4)
    if len(text) > _LONGEST_LINE:
        text = coloured(text[:_LONGEST_LINE]) + "…"
    return Paragraph(_colours(text, tone) if "\x1b" in text else [(text, tone)], [gutter])


def _colours(line: str, tone: Tone) -> Line:
    text = Text.from_ansi(line)
    spans: list[Span] = []
    at = 0
    for start, end, style in text.spans:
        spans += [
            (text.plain[at:start], tone),
            (text.plain[start:end], style if isinstance(style, Style) else tone),
        ]
        at = end
    return [*spans, (text.plain[at:], tone)]
