"""The file by which shims know when their node's lease ends, so that they freeze even if its process is suspended.

The time is the file's modification time, which changes atomically and needs no room on the disk. The engine's own
machine has no such file.
"""

import posix
import time

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def stamp() -> float:
    """Read a clock that also counts the time for which the machine slept, as the engine's patience does."""
    return time.clock_gettime(_CLOCK)


class LeaseMark:
    def __init__(self, state_folder: str) -> None:
        self._path = state_folder and f"{state_folder}/lease"
        self._written: int | None = None

    def seconds_left(self) -> float | None:
        """Return `None` if there is no lease."""
        try:
            return posix.stat(self._path).st_mtime - stamp()
        except OSError:
            return None

    def move(self, until: float) -> None:
        """Round up to a second, because a file system may round down, and no shim may freeze before its node."""
        if (second := int(until) + 1) == self._written:
            return
        try:
            if not posix.access(self._path, posix.F_OK):
                posix.close(posix.open(self._path, posix.O_WRONLY | posix.O_CREAT, 0o600))
            posix.utime(self._path, (second, second))
        except OSError:
            return  # No run can start in such a folder either, and the next renewal tries again.
        self._written = second
