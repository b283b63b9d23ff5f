"""The interface through which processes are started and signalled."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol


@dataclass(frozen=True)
class Launch:
    folder: Path
    """An existing private folder, used for one launch. Output goes to `stdout` and `stderr` in it."""
    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: Path
    stdin: Path | None = None
    one_stream: bool = False
    """Whether standard error goes to `stdout` too."""
    repeatable: bool = False
    """Starting it twice does no harm, so its start need not be synced to the disk first."""


@dataclass(frozen=True)
class Exit:
    code: int | None
    """Negative for a signal. `None` when the status was lost with the shim or the machine."""
    error: str | None = None
    """Why the program could not be started."""


@dataclass(frozen=True)
class Frozen:
    """The result of freezing some trees."""

    count: int
    """How many processes were sent SIGSTOP."""
    missed: tuple[int, ...] = ()
    """The pids that were not seen to stop: another user's, or busy in the kernel."""


class Tree(Protocol):
    """A program and all its descendants, including those that have detached."""

    @property
    def pid(self) -> int | None:
        """The program's own pid, once it is known."""

    @property
    def has_exited(self) -> bool: ...

    def on_exit(self, callback: Callable[[Exit], None]) -> None:
        """Call back once, from the event loop, when no process of the tree is left."""

    def end(self, grace: float = 0.0) -> None:
        """Begin to end the tree, frozen or not: SIGTERM and `grace` seconds if any, then SIGKILL."""

    def exempt(self) -> None:
        """Let the tree start, or use the grace of `end`, while the Ground Stop's flag is set. A freeze still holds."""


class Host(Protocol):
    def start(self, launch: Launch, *, frozen: bool = False) -> Tree:
        """Start a tree without waiting for it. It freezes itself if this process dies.

        With `frozen`, the program is not executed until the tree is thawed.

        Raises:
            OSError: descriptors, memory or processes are short (EMFILE, ENFILE, ENOMEM, EAGAIN). Nothing
                has started, and the folder can be used again. Any other failure is the tree's `Exit`.
        """

    def adopt(self, folder: Path) -> Tree | Literal["never started"]:
        """Take over what an earlier engine started, without thawing it. A tree that is gone exits at once."""

    def freeze(self, trees: Collection[Tree]) -> Frozen:
        """Stop every process of the trees before returning."""

    def thaw(self, trees: Collection[Tree]) -> None: ...

    def owner(self, pid: int) -> Path | None:
        """Return the folder of the tree that the process belongs to, if any."""

    def close(self) -> None:
        """Release every tree, which then freezes as if this process had died."""
