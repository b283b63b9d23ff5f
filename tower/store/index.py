"""An in-memory index of a table's live records, so that no request has to scan them all."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

G = TypeVar("G", bound=Hashable)
R = TypeVar("R")


class GroupIndex(Generic[G, R]):
    """Records in groups, each in order of arrival. A record's position is its number in that order."""

    def __init__(self, group_of: Callable[[R], G | None]) -> None:
        """Create the index. A record whose group is `None` is left out."""
        self._group_of = group_of
        self._positions: dict[G, list[int]] = {}
        self._members: dict[int, tuple[G, R]] = {}

    def groups(self) -> list[G]:
        return list(self._positions)

    def count(self, group: G) -> int:
        return len(self._positions.get(group, ()))

    def members(self, group: G) -> list[R]:
        return [self._members[position][1] for position in self._positions.get(group, ())]

    def next_after(self, group: G, position: int) -> tuple[int, R] | None:
        """Return the group's first record after a position, and its position.

        The index may change between calls.
        """
        positions = self._positions.get(group, [])
        found = bisect_right(positions, position)
        return (positions[found], self._members[positions[found]][1]) if found < len(positions) else None

    def update(self, position: int, record: R | None) -> None:
        if (before := self._members.pop(position, None)) is not None:
            positions = self._positions[before[0]]
            del positions[bisect_left(positions, position)]
            if not positions:
                del self._positions[before[0]]
        if record is not None and (group := self._group_of(record)) is not None:
            self._members[position] = group, record
            insort(self._positions.setdefault(group, []), position)
