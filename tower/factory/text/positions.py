"""Finds the position of each key and list item in a TOML text.

tomlkit keeps no positions, so we subclass its parser to record offsets.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, Item, Key, Table
from tomlkit.parser import Parser

from tower.factory.problems import Where


@dataclass
class Positions:
    """Offsets into the text."""

    starts: dict[Where, int] = field(default_factory=dict)
    """The offset of each header, key and list item."""
    values: dict[Where, tuple[int, int]] = field(default_factory=dict)
    """The span of each value that is written after an `=` or in a list."""
    repeats: list[tuple[Where, int]] = field(default_factory=list)
    """Each key or table that is defined a second time."""
    unfinished: int | None = None
    """The start of the value that was being read when parsing failed."""
    stopped: int = 0

    def of(self, where: Where, *, value: bool = False) -> int:
        """Return the position of the key or its value, else that of its nearest ancestor in the text."""
        while where and where not in self.starts:
            where = where[:-1]
        if value and where in self.values:
            return self.values[where][0]
        return self.starts.get(where, 0)


def locate(text: str) -> Positions:
    """Return the positions in a text, as far as it parses."""
    parser = _RecordingParser(text)
    with suppress(TOMLKitError, ValueError):
        parser.parse()
    parser.found.stopped = parser._idx
    return parser.found


class _RecordingParser(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.found = Positions()
        self._here: Where = ()
        self._defined: set[Where] = set()
        self._lengths: Counter[Where] = Counter()
        self._lists: set[Where] = set()
        self._key_is_next = False

    def _define(self, where: Where, offset: int) -> None:
        if where in self._defined:
            self.found.repeats.append((where, offset))
            return
        self._defined.add(where)
        self.found.starts[where] = offset
        for length in range(1, len(where)):
            self.found.starts.setdefault(where[:length], offset)

    def _parse_table(
        self, parent_name: Key | None = None, parent: Table | None = None
    ) -> tuple[Key, Table | AoT]:
        repeating, key = self._peek_table()
        *outer, last = (part.key for part in key)
        where: Where = ()
        for name in outer:
            where = (*where, name)
            if where in self._lengths:
                where = (*where, self._lengths[where] - 1)
        self._here = self._next_item((*where, last)) if repeating else (*where, last)
        self._define(self._here, self._idx)
        return super()._parse_table(parent_name, parent)

    def _next_item(self, where: Where) -> Where:
        self._lengths[where] += 1
        return (*where, self._lengths[where] - 1)

    def _parse_key_value(self, parse_comment: bool = False) -> tuple[Key, Item]:
        outer, self._key_is_next = self._here, True
        pair = super()._parse_key_value(parse_comment)
        self._here = outer
        return pair

    def _parse_key(self) -> Key:
        start, key = self._idx, super()._parse_key()
        if self._key_is_next:
            self._key_is_next = False
            self._here = (*self._here, *(part.key for part in key))
            self._define(self._here, start)
        return key

    def _parse_array(self) -> Array:
        self._lists.add(where := self._here)
        array = super()._parse_array()
        self._lists.remove(where)
        return array

    def _parse_value(self) -> Item:
        outer, around, start = self._here, self.found.unfinished, self._idx
        if outer in self._lists:
            self._here = self._next_item(outer)
            self._define(self._here, start)
        self.found.unfinished = start
        value = super()._parse_value()
        self.found.values[self._here] = start, self._idx
        self._here, self.found.unfinished = outer, around
        return value
