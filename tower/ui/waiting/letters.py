"""Shares the letters of the alphabet among the rows of a list that may be longer than it."""

from collections.abc import Container, Sequence
from string import ascii_letters


class Letters:
    """A row keeps its letter until it is out of view and another row needs one.

    The letter that was given longest ago is taken first, so one that was just in view seldom changes its meaning.
    """

    def __init__(self, besides: Container[str]) -> None:
        self._rows: dict[str, str | None] = {each: None for each in ascii_letters if each not in besides}

    def __len__(self) -> int:
        return len(self._rows)

    def give_to(self, in_view: Sequence[str]) -> None:
        free = [letter for letter, row in self._rows.items() if row not in in_view]
        without = [row for row in in_view if row not in self._rows.values()]
        for letter, row in zip(free, without, strict=False):
            del self._rows[letter]
            self._rows[letter] = row

    def of(self, row: str) -> str | None:
        return next((letter for letter, holder in self._rows.items() if holder == row), None)

    def row(self, letter: str) -> str | None:
        return self._rows.get(letter)
