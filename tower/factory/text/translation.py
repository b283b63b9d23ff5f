"""Rewrites another program's keys as Tower's, so that a problem is still shown where it was written."""

from collections.abc import Callable
from typing import Any

from tower.factory.problems import Finding, Where, dotted, quoted, warning


class Translation:
    """Rewrites a parsed file in place, and remembers how each key was spelt."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._spelt: dict[Where, Where] = {}

    def as_written(self, where: Where) -> Where:
        """Map a translated key back to its place in the file."""
        for length in range(len(where), 0, -1):
            if original := self._spelt.get(where[:length]):
                return (*original, *where[length:])
        return where

    def rename(
        self,
        table: dict[str, Any],
        where: Where,
        old: str,
        new: str,
        convert: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        if old not in table:
            return
        value = table.pop(old)
        if new in table:
            message = f"{quoted(old)} is another spelling of {quoted(new)}, and both are set"
            self.findings.append(Finding((*where, old), message, f"keep {quoted(new)} alone"))
        else:
            table[new] = convert(value)
            self.moved((*where, old), (*where, new))

    def moved(self, old: Where, new: Where) -> None:
        self._spelt[new] = self.as_written(old)

    def ignore(self, table: dict[str, Any], where: Where, key: str, owner: str, reason: str) -> None:
        if table.pop(key, None) is not None:
            name = quoted(dotted(self.as_written((*where, key))))
            message = f"{name} is a setting of {owner}'s that Tower does not act on"
            self.findings.append(warning((*where, key), message, f"remove it: {reason}"))
