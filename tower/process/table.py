"""The process table: its interface, and the implementation that reads Linux's /proc."""

import posix
import sys
from abc import ABC, abstractmethod

from tower.process.descriptors import names_in, read
from tower.process.record import MARKER

GONE, STOPPED, RUNNING = range(3)

# Where the kernel keeps a parent until its vfork child calls exec, which a frozen child will not do.
_IN_VFORK = (b"kernel_clone", b"wait_for_vfork_done", b"_do_fork")
_LINKS_WITH_ONE_THREAD = 3


class ProcessTable(ABC):
    """Queries about processes. One that has gone is no error; a shortage of descriptors or memory raises."""

    @abstractmethod
    def pids(self) -> list[int]: ...

    @abstractmethod
    def birth(self, pid: int) -> str | None:
        """A word that tells a live process from every other that has had or will have its pid."""

    @abstractmethod
    def parent(self, pid: int) -> int:
        """Zero when there is none."""

    @abstractmethod
    def marker(self, pid: int) -> str | None: ...

    @abstractmethod
    def command(self, pid: int) -> list[str]:
        """The command line of a process of this user's. Empty for any other."""

    @abstractmethod
    def state(self, pid: int) -> int:
        """RUNNING while any thread can run. A zombie is GONE."""


class ProcTable(ProcessTable):
    def __init__(self) -> None:
        self._boot = read("/proc/sys/kernel/random/boot_id").decode().strip()

    def pids(self) -> list[int]:
        return [int(name) for name in names_in("/proc") if name.isdecimal()]

    def birth(self, pid: int) -> str | None:
        stat = _stat(pid)
        return f"{stat[19].decode()}@{self._boot}" if stat and stat[0] not in b"ZX" else None

    def parent(self, pid: int) -> int:
        stat = _stat(pid)
        return int(stat[1]) if stat else 0

    def marker(self, pid: int) -> str | None:
        _, found, rest = (b"\0" + read(f"/proc/{pid}/environ")).partition(b"\0" + MARKER + b"=")
        return rest.partition(b"\0")[0].decode(errors="replace") if found else None

    def command(self, pid: int) -> list[str]:
        try:
            if posix.stat(f"/proc/{pid}").st_uid != posix.geteuid():
                return []
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return []
        return (
            read(f"/proc/{pid}/cmdline")
            .decode(sys.getfilesystemencoding(), "surrogateescape")
            .split("\0")[:-1]
        )

    def state(self, pid: int) -> int:
        stat = _stat(pid)
        if not stat or stat[17] == b"1":
            return _thread_state(pid, stat)
        threads = [f"{pid}/task/{thread}" for thread in _threads(pid)]
        return max((_thread_state(thread, _stat(thread)) for thread in threads), default=GONE)

    def children(self, pid: int) -> list[int]:
        listings = (read(f"/proc/{pid}/task/{thread}/children") for thread in _threads(pid))
        return [int(child) for listing in listings for child in listing.split()]


def _stat(task: int | str) -> list[bytes]:
    """The fields after the name, which may itself hold spaces and brackets."""
    return read(f"/proc/{task}/stat").rpartition(b")")[2].split(maxsplit=20)


def _threads(pid: int) -> list[str]:
    """Most processes have one, which the folder's link count shows more cheaply than a listing."""
    folder = f"/proc/{pid}/task"
    try:
        if posix.stat(folder).st_nlink == _LINKS_WITH_ONE_THREAD:
            return [str(pid)]
    except OSError:
        pass
    return names_in(folder)


def _thread_state(task: int | str, stat: list[bytes]) -> int:
    if not stat or stat[0] in b"ZX":
        return GONE
    if stat[0] in b"Tt" or (stat[0] == b"D" and read(f"/proc/{task}/wchan").startswith(_IN_VFORK)):
        return STOPPED
    return RUNNING
