"""The one narrow interface through which the engine starts and signals processes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol


@dataclass(frozen=True)
class Launch:
    folder: Path
    """Exists, is private, and serves one launch. Output goes to `stdout` and `stderr` in it."""
    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: Path
    stdin: Path | None = None


@dataclass(frozen=True)
class Exit:
    code: int | None
    """Negative for a signal. `None` when the process was lost, with its shim or its machine."""
    error: str | None = None
    """Why the program could not be started."""


class Tree(Protocol):
    """A program and everything that it started, however detached."""

    @property
    def pid(self) -> int | None:
        """The program's own pid, once it is known."""

    @property
    def has_exited(self) -> bool: ...

    def on_exit(self, callback: Callable[[Exit], None]) -> None:
        """Call back once, from the event loop, when no process of the tree is left."""

    def end(self, grace: float = 0.0) -> None:
        """Begin to end the tree, frozen or not: SIGTERM and `grace` seconds if any, then SIGKILL."""


class Host(Protocol):
    def start(self, launch: Launch) -> Tree:
        """Start a tree without waiting for it. It freezes itself if this process dies."""

    def adopt(self, folder: Path) -> Tree | Literal["never started"]:
        """Take over what an earlier engine started, without thawing it. A tree that is gone exits at once."""

    def freeze(self, trees: Collection[Tree]) -> int:
        """Stop every process of the trees before returning, and count them."""

    def thaw(self, trees: Collection[Tree]) -> None: ...

    def owner(self, pid: int) -> Path | None:
        """The folder of the tree that the process belongs to, if any."""

    def close(self) -> None:
        """Let go of every tree, which then freezes as if this process had died."""
