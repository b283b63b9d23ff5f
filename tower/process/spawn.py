"""The engine's half of starting a launch: the folder's files, and a shim that awaits its first order."""

import fcntl
import functools
import importlib.util
import os
import resource
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tower.process.interface import Launch
from tower.process.program import ARGUMENT, VARIABLE
from tower.process.record import (
    LOCK_FD,
    MARKER,
    ORDERS,
    ORDERS_FD,
    PRIVATE,
    SHIM,
    STDERR,
    STDOUT,
    Record,
    line,
)
from tower.process.table import ProcTable, Table

# Imported, not run as a script, so that its bytecode is cached.
_BOOT = "import sys; sys.path += sys.argv[2:]; from tower.process.shim import main; main()"
_LOADER_VARIABLES = (b"LD_LIBRARY_PATH", b"DYLD_LIBRARY_PATH")
_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_ENOUGH_FILES = (65536, 10240)
"""macOS refuses more than the second, even under an unlimited hard limit."""


@functools.cache
def raise_open_file_limit() -> int:
    """Make room for a few descriptors a run, and return the soft limit that this process began with."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for enough in _ENOUGH_FILES:
        wanted = enough if hard == resource.RLIM_INFINITY else min(enough, hard)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            break
    return soft


def open_orders(folder: str) -> int:
    """Open for reading too, so that a write never fails for want of a shim and its last words are kept."""
    return os.open(f"{folder}/{ORDERS}", os.O_RDWR | os.O_NONBLOCK)


class Spawner:
    def __init__(self, table: Table, umask: int) -> None:
        self._table = table
        self._settings = {name: os.environb[name] for name in _LOADER_VARIABLES if name in os.environb}
        self._settings[b"UMASK"] = b"%d" % umask
        original = raise_open_file_limit()
        current, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if original != current:
            self._settings[b"OPEN_FILES"] = b"%d" % original
        self._imports = [str(Path(__file__).parents[2])]
        if not isinstance(table, ProcTable):
            self._settings[b"PORTABLE"] = b"1"
            if (psutil := importlib.util.find_spec("psutil")) and psutil.origin:
                self._imports.append(str(Path(psutil.origin).parents[1]))

    def spawn(self, launch: Launch, record: Record) -> int:
        """Start a shim, enter it in the record, and return the descriptor that takes its orders."""
        marker = os.urandom(12).hex()
        env = self._environment(launch, marker)
        argv = [sys.executable, "-I", "-S", "-c", _BOOT, record.folder, *self._imports]
        with ExitStack() as lent, ExitStack() as undo:
            fds = _create_files(record.folder, lent)
            orders = open_orders(record.folder)
            undo.callback(os.close, orders)
            actions = [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in fds.items()]
            pid = os.posix_spawn(
                argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=_SIGNALS, setsigmask=()
            )
            undo.callback(os.waitpid, pid, 0)
            undo.callback(os.kill, pid, signal.SIGKILL)
            entry = line("shim", pid, self._table.birth(pid), marker)
            os.write(fds[LOCK_FD], entry)
            record.absorb(entry)
            undo.pop_all()
        return orders

    def _environment(self, launch: Launch, marker: str) -> dict[bytes, bytes]:
        if not launch.argv or not launch.argv[0]:
            raise ValueError("the command is empty")
        return {
            **self._settings,
            MARKER: marker.encode(),
            b"CWD": os.fsencode(launch.cwd.absolute()),
            b"STDIN": os.fsencode(launch.stdin.absolute() if launch.stdin else os.devnull),
            b"ARGC": b"%d" % len(launch.argv),
            **{b"%s%d" % (ARGUMENT, index): os.fsencode(word) for index, word in enumerate(launch.argv)},
            **{VARIABLE + os.fsencode(name): os.fsencode(value) for name, value in launch.env.items()},
        }


def _create_files(folder: str, lent: ExitStack) -> dict[int, int]:
    """The shim's descriptors, by the numbers that it knows them by."""

    def lend(path: str, flags: int) -> int:
        fd = os.open(path, flags, PRIVATE)
        try:
            # Above the shim's own numbers, so that putting one in place cannot overwrite another.
            spare = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, ORDERS_FD + 1)
        finally:
            os.close(fd)
        lent.callback(os.close, spare)
        return spare

    # A shim that a dead engine never recorded may still hold the old ones.
    for name in (SHIM, ORDERS):
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{name}")
    os.mkfifo(f"{folder}/{ORDERS}", PRIVATE)
    append = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    fds = {
        0: lend(os.devnull, os.O_RDONLY),
        1: lend(f"{folder}/{STDOUT}", append),
        2: lend(f"{folder}/{STDERR}", append),
        LOCK_FD: lend(f"{folder}/{SHIM}", append),
        ORDERS_FD: lend(f"{folder}/{ORDERS}", os.O_RDONLY | os.O_NONBLOCK),
    }
    fcntl.flock(fds[LOCK_FD], fcntl.LOCK_EX)
    return fds
