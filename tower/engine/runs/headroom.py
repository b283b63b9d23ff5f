"""Checks that there are enough file descriptors and memory to start one more run."""

import asyncio
import os
import resource
from contextlib import suppress
from pathlib import Path

import psutil

from tower.amounts import count
from tower.engine.core.context import Context, log
from tower.process.descriptors import RESERVE

_SPARE_DESCRIPTORS = 128
"""Kept for the control socket, the store, services and the Ground Stop; at most a quarter of the limit."""
_DESCRIPTORS_A_RUN = 8
_SOCKETS_A_RUN = 3
"""Of those, the ones that a run opens only later, for its hooks and tools."""
_MORE_FOR_A_SANDBOX = 8
"""Its listeners, and both ends of a few proxied connections."""
_SPARE_MEMORY = 256 * 2**20
"""At most a tenth of the total."""
_LOOK_AGAIN_AFTER = 1.0


class Headroom:
    def __init__(self, context: Context) -> None:
        self.shortage: str | None = None
        """Why queued flights wait, in words for the operator."""
        self._context = context
        self._retry: asyncio.TimerHandle | None = None
        self._has_notified = False
        self._readings: tuple[int, str | None] | None = None

    def look_again(self) -> None:
        """Forget the last readings. They hold for one pass of the queue, during which no run opens anything."""
        self._readings = None

    def admits(self, *, alive: int, sandboxed: int) -> bool:
        """Whether one more run fits. If not, tells the operator why, and wakes the queue later.

        Args:
            alive: the runs that are alive or being prepared.
            sandboxed: how many are sandboxed, the new one included.
        """
        in_use, lack_of_memory = self._readings = self._readings or (
            _descriptors_in_use(),
            _memory_shortage(),
        )
        # With no run alive, waiting would free no memory, so one may always start.
        shortage = _descriptor_shortage(in_use, alive, sandboxed) or (lack_of_memory if alive else None)
        self._report(shortage and f"Flights wait in the queue: {shortage}.")
        if shortage is None:
            return True
        if self._retry is not None:
            self._retry.cancel()
        self._retry = asyncio.get_running_loop().call_later(_LOOK_AGAIN_AFTER, self._context.signals.wake)
        if not self._has_notified:
            self._has_notified = True
            log.warning("flights wait in the queue: %s", shortage)
            self._context.signals.operator_needed(f"flights wait in the queue: {shortage}")
        return False

    def nothing_waits(self) -> None:
        """End a shortage. The operator is notified once for each, however many runs start during it."""
        self._has_notified = False
        self._report(None)

    def _report(self, shortage: str | None) -> None:
        if shortage != self.shortage:
            self.shortage = shortage
            self._context.signals.changed("summary", "")


def _descriptors_in_use() -> int:
    try:
        return len(os.listdir("/dev/fd"))
    except FileNotFoundError:
        return 0
    except OSError:
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _descriptor_shortage(in_use: int, alive: int, sandboxed: int) -> str | None:
    limit, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return None
    # Runs that are still starting have opened nothing yet, so the count alone would admit too many.
    expected = max(in_use + alive * _SOCKETS_A_RUN, alive * _DESCRIPTORS_A_RUN)
    needed = expected + _DESCRIPTORS_A_RUN + sandboxed * _MORE_FOR_A_SANDBOX
    if needed + min(_SPARE_DESCRIPTORS, limit // 4) <= limit:
        return None
    # The engine has lowered its own limit to keep a reserve; the user knows only the one that they set.
    shown = hard if hard == limit + RESERVE else limit
    return (
        f"the engine is near its limit of {count(shown, 'open file')}. "
        "They start as runs end; to run more at once, raise `ulimit -n` and restart Tower"
    )


def _memory_shortage() -> str | None:
    try:
        available, total = memory()
    except OSError:  # descriptors are short, which is reported instead
        return None
    spare = min(_SPARE_MEMORY, total // 10)
    if available >= spare:
        return None
    return f"less than {spare // 2**20} MB of memory is available. They start when there is more"


def memory(cgroup: Path = Path("/sys/fs/cgroup")) -> tuple[int, int]:
    """The available and total bytes of the machine, or of the container if that has less available."""
    machine = psutil.virtual_memory()
    found = machine.available, machine.total
    with suppress(OSError, ValueError, KeyError):
        limit = int((cgroup / "memory.max").read_text())
        stat = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
        # The kernel gives up its page cache before it kills anything.
        cache = int(stat["inactive_file"]) + int(stat["active_file"])
        found = min(found, (limit - int((cgroup / "memory.current").read_text()) + cache, limit))
    return found
