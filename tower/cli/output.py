"""Everything that a command prints. Text is cleaned here, since any of it may have come from an agent."""

from __future__ import annotations

import json
import os
import sys
import time

from tower import durations, text
from tower.protocol.errors import BadUsage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import TextIO

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
STATE_STYLES = {
    **dict.fromkeys(("flying", "running", "live", "working", "merging"), "cyan"),
    **dict.fromkeys(("succeeded", "ok", "done", "up"), "green"),
    **dict.fromkeys(("held", "parked", "frozen", "private", "stuck", "warning", "review"), "yellow"),
    **dict.fromkeys(("unfit", "silent", "returned"), "yellow"),
    **dict.fromkeys(("lost", "refused"), "red"),
    **dict.fromkeys(
        ("failed", "timed_out", "out_of_fuel", "aborted", "interrupted", "fault", "blocked"), "red"
    ),
}
_FREE_TEXT = ("TITLE", "NOTE", "QUESTION")
"""Columns that are never coloured, even if a cell happens to be the name of a state."""
_GAP = "  "
_NARROWEST = 16


def need_terminal(what: str = "the screen", instead: str = "`tower serve` or `tower run`") -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadUsage(f"{what} needs a terminal; without one, use {instead}")


def in_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(words: str, style: str | None, stream: TextIO) -> str:
    return f"\x1b[{_STYLES[style]}m{words}\x1b[0m" if style and in_colour(stream) else words


def say(words: str = "", style: str | None = None) -> None:
    """A line of the command's result."""
    print(paint(text.plain(words), style, sys.stdout))


def tell(words: str, style: str | None = None) -> None:
    """A line for the person watching, which stays out of a pipe."""
    print(paint(text.plain(words), style, sys.stderr), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    print(paint("tower:", "red", sys.stderr), text.plain(message), file=sys.stderr)


def data(value: object) -> None:
    """One line of JSON. It is ASCII, so nothing in it can act on a terminal."""
    print(json.dumps(value))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "", last_below: bool = False
) -> None:
    """Columns that fit a terminal; for a pipe, whole cells between tabs, and no headings.

    With `last_below`, each row has a last cell with no heading, which a terminal shows whole under the row.
    """
    cells = [["-" if cell in (None, "") else text.one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        if empty:
            tell(empty)
    elif sys.stdout.isatty():
        _align([heading.upper() for heading in headings], cells, last_below)
    else:
        print("\n".join("\t".join(row) for row in cells))


def _align(headings: list[str], cells: list[list[str]], last_below: bool) -> None:
    notes = [row.pop() if last_below else "-" for row in cells]
    widths = [max(map(width_of, column)) for column in zip(headings, *cells, strict=True)]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - columns(sys.stdout)
    # An id is there to be copied, so it is never cut.
    flexible = [index for index, heading in enumerate(headings) if heading not in ("ID", "RUN", "ITINERARY")]
    while excess > 0 and widths[widest := max(flexible, key=widths.__getitem__)] > _NARROWEST:
        step = max(1, min(excess, widths[widest] - _NARROWEST) // 8)
        widths[widest] -= step
        excess -= step
    for row, note in zip((headings, *cells), ("-", *notes), strict=True):
        line = ""
        for heading, cell, width in zip(headings, row, widths, strict=True):
            shown = fit(cell, width)
            style = "dim" if row is headings else None if heading in _FREE_TEXT else STATE_STYLES.get(cell)
            line += paint(shown, style, sys.stdout) + " " * (width - width_of(shown)) + _GAP
        print(line.rstrip())
        if note != "-":
            print(wrap(note, _GAP, _GAP))


def wrap(words: str, first: str = "", later: str = "", stream: TextIO | None = None) -> str:
    """Indent a line, and fold it between words if the stream, by default standard output, is a terminal."""
    stream, words = stream or sys.stdout, text.plain(words)
    if not stream.isatty():
        return first + words.replace("\n", "\n" + later)
    import re
    from textwrap import fill

    def unbroken(code: re.Match[str]) -> str:
        fits = code[0].startswith("`tower ") or len(later + code[0]) < columns(stream)
        return code[0].replace(" ", "\0") if fits else code[0]

    # A command or a key is there to be copied, so it stays on one line. Plain text holds no NUL.
    words = re.sub(r"`[^`\n]*`", unbroken, words)
    folded = fill(
        words, columns(stream), break_on_hyphens=False, initial_indent=first, subsequent_indent=later
    )
    return folded.replace("\0", " ") or first.rstrip()


def columns(stream: TextIO) -> int:
    return os.get_terminal_size(stream.fileno()).columns or 80


def fit(line: str, width: int) -> str:
    """The line, cut to `width` cells of a terminal."""
    if width_of(line) <= width:
        return line
    line = line[: width - 1]
    while width_of(line) >= width > 0:
        line = line[:-1]
    return line + "…"


def width_of(line: str) -> int:
    """Return the number of cells that a line takes on a terminal."""
    if line.isascii():
        return len(line)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in line)


def ago(moment: float) -> str:
    return f"{durations.brief(max(0, round(time.time() - moment)))} ago"
