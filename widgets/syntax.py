"""Colours a line of source code in tones, with Textual's highlighter."""

from functools import lru_cache
from pathlib import PurePosixPath
from typing import cast

from textual.highlight import HighlightTheme, guess_language, highlight

from widgets.spans import Line, Span
from widgets.tones import Tone

_LONGEST = 400
"""Longer lines stay plain, since some lexers take quadratic time."""
_TONES: dict[tuple[str, ...], Tone] = {
    ("Comment",): "muted",
    ("Keyword",): "info",
    ("Operator", "Word"): "info",
    ("Literal",): "warn",
    ("Name", "Class"): "accent",
    ("Name", "Decorator"): "accent",
    ("Name", "Function"): "accent",
    ("Name", "Tag"): "accent",
    ("Generic", "Heading"): "accent",
    ("Generic", "Subheading"): "accent",
}


class _ToneTheme(HighlightTheme):
    STYLES = cast("dict[tuple[str, ...], str]", _TONES)


def language_of(path: str) -> str | None:
    """Name a file's language by its extension, and load its lexer. Guessing from content would load them all."""
    return _language(PurePosixPath(path).suffix)


@lru_cache(256)
def _language(extension: str) -> str | None:
    language = guess_language("", f"file{extension}")
    return None if language == "default" else language


@lru_cache(1024)
def highlighted(code: str, language: str | None) -> Line:
    """Colour one printable line by itself, so that the cost does not depend on the size of its file."""
    if language is None or len(code) > _LONGEST:
        return [(code, "")]
    line: list[Span] = []
    done = 0
    for start, end, tone in highlight(code, language=language, theme=_ToneTheme).spans:
        if tone in _TONES.values():
            line += [(code[done:start], ""), (code[start:end], cast("Tone", tone))]
            done = end
    return [*line, (code[done:], "")]
