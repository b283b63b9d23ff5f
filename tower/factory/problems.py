"""Factory errors and warnings, each with a position and a fix.

Imports no parser, so any client can use it.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal
from unicodedata import normalize

from tower.text import one_line, visible

Severity = Literal["error", "warning"]
Where = tuple[str | int, ...]
"""The path to a value in the factory file, as in `("routes", 2, "to")`."""

_MOST_LISTED = 12


@dataclass(frozen=True)
class Problem:
    file: str
    """Relative to the factory's folder when it is inside it, else absolute."""
    line: int
    """Counted from 1, as is the column. Both are 0 when the fault is with the file as a whole."""
    column: int
    severity: Severity
    message: str
    fix: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    def __str__(self) -> str:
        return visible(f"{self.place}: {self.severity}: {self.message}; {self.fix}").replace("\n", r"\n")


class Unreadable(Exception):
    """A file cannot be read as text or as TOML, so it cannot be checked further."""

    def __init__(self, message: str, fix: str, line: int = 0, column: int = 0) -> None:
        super().__init__(f"{message}; {fix}")
        self.message, self.fix, self.line, self.column = message, fix, line, column

    def problem(self, file: str) -> Problem:
        return Problem(file, self.line, self.column, "error", self.message, self.fix)


@dataclass(frozen=True)
class Finding:
    """A problem with a key path but no line number yet, since finding lines needs a second parse."""

    where: Where
    message: str
    fix: str
    severity: Severity = "error"
    rests_on: tuple[str, ...] = ()
    """Sibling keys that it depends on. If one of them is invalid, this finding may be only a consequence."""
    at_value: bool = False
    """Whether the fault is in the key's value, so that the column is that of the value."""


def warning(where: Where, message: str, fix: str, rests_on: tuple[str, ...] = ()) -> Finding:
    return Finding(where, message, fix, "warning", rests_on)


def position(text: str, offset: int) -> tuple[int, int]:
    """Return the line and column of a character."""
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def quoted(name: object) -> str:
    return f"`{one_line(visible(str(name)[:200]), 80)}`"


def dotted(where: Where) -> str:
    """Format a key path as a dotted TOML key, without list indexes."""
    keys = (key for key in where if isinstance(key, str))
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False) for key in keys
    )


def listed(names: Iterable[str], last: str = "and") -> str:
    shown = [quoted(name) for name in names]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = [f"{len(shown) - _MOST_LISTED} more"]
    return f" {last} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_folded = {_folded(each): each for each in known}
    matches = get_close_matches(_folded(name), by_folded, n=1, cutoff=0.65)
    return by_folded[matches[0]] if matches else None


def _folded(name: str) -> str:
    return normalize("NFKC", name[:100]).casefold()


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    match = nearest(name, known)
    return otherwise if match is None else f"did you mean {quoted(match)}?"
