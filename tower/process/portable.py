"""The table of processes through psutil, for macOS and for kernels that do not list children.

Here a process that both leaves its session and clears its environment is lost once its parent exits.
"""

import os
from collections.abc import Callable
from typing import TypeVar

import psutil

from tower.process.descriptors import SHORTAGES, with_reserve
from tower.process.record import MARKER
from tower.process.table import GONE, RUNNING, STOPPED, ProcessTable

T = TypeVar("T")

_STATES: dict[str, int] = {
    psutil.STATUS_DEAD: GONE,
    psutil.STATUS_ZOMBIE: GONE,
    psutil.STATUS_STOPPED: STOPPED,
    psutil.STATUS_TRACING_STOP: STOPPED,
}


class PsutilTable(ProcessTable):
    def pids(self) -> list[int]:
        return with_reserve(psutil.pids)

    def birth(self, pid: int) -> str | None:
        # A process hashes by its pid and a start time that, unlike `create_time`, ignores clock changes.
        return None if self.state(pid) == GONE else _ask(pid, lambda process: str(hash(process)), None)

    def parent(self, pid: int) -> int:
        return _ask(pid, psutil.Process.ppid, 0)

    def marker(self, pid: int) -> str | None:
        return _ask(pid, lambda process: process.environ().get(MARKER.decode()), None)

    def command(self, pid: int) -> list[str]:
        return _ask(
            pid, lambda process: process.cmdline() if process.uids().effective == os.geteuid() else [], []
        )

    def state(self, pid: int) -> int:
        return _ask(pid, lambda process: _STATES.get(process.status(), RUNNING), GONE)


def _ask(pid: int, question: Callable[[psutil.Process], T], otherwise: T) -> T:
    try:
        return with_reserve(lambda: question(psutil.Process(pid)))
    except psutil.Error:
        return otherwise
    except OSError as error:
        if error.errno in SHORTAGES:
            raise
        return otherwise
