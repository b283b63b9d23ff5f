"""The state of the shell at one point in a command, as far as the text shows it."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tower.rules.shell.words import MARKS, START, UNKNOWN, join

_INHERITED = {"HOME": "~", "TMPDIR": "/tmp"}


@dataclass
class Scope:
    folders: tuple[str, ...] = (".",)
    """Where the shell may be, the likeliest first."""
    variables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Every value that each assigned variable may hold."""
    functions: frozenset[str] = frozenset()
    left: tuple[str, ...] = (".",)
    """Earlier folders, to which `cd -` or `popd` may lead."""

    def copy(self) -> "Scope":
        return Scope(self.folders, dict(self.variables), self.functions, self.left)

    def values(self, name: str) -> tuple[str, ...]:
        if name == "PWD":
            return tuple(posixpath.join(START, f) if f[0] != "~" else f for f in self.folders)
        return self.variables.get(name) or (_INHERITED.get(name, UNKNOWN),)

    def doubt(self, names: Iterable[str]) -> None:
        """Mark these variables as possibly changed."""
        for name in self.variables.keys() & names:
            self.variables[name] = _union(self.variables[name], (UNKNOWN,))

    def enter(self, folder: str) -> None:
        self.left = _union(self.folders, self.left)
        self.folders = _union(join(start, MARKS.sub("*", folder)) for start in self.folders)

    def may_still_be_in(self, folders: tuple[str, ...]) -> None:
        """Keep these as possible folders: a `cd` can fail, and only `&&` then stops the next command."""
        if self.folders != folders:
            self.folders = _union(self.folders[:1], folders)

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Enter a conditional block, whose effects hold inside it but are only possible afterwards."""
        before = self.copy()
        yield
        for name, values in self.variables.items():
            if values != before.variables.get(name):
                self.variables[name] = _union(values, before.values(name))
        self.functions = before.functions
        self.may_still_be_in(before.folders)


def _union(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
