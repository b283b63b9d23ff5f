"""The engine's half of starting a launch: the folder's files, and a shim that awaits its first order."""

import fcntl
import functools
import importlib.util
import marshal
import os
import resource
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tower.process.descriptors import RESERVE
from tower.process.fork_server import WORD
from tower.process.interface import Launch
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
from tower.process.table import ProcessTable, ProcTable

if TYPE_CHECKING:
    from tower.process.program import Program

# Imported, not run as a script, so that its bytecode is cached.
_BOOT = "import sys; sys.path += sys.argv[1:]; from tower.process.fork_server import main; main()"
_LOADER_VARIABLES = (b"LD_LIBRARY_PATH", b"DYLD_LIBRARY_PATH")
_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_PATIENCE = 10.0
"""Seconds that the nursery has to answer, before it is replaced."""
_ENOUGH_FILES = (65536, 10240)
"""macOS refuses more than the second, even under an unlimited hard limit."""


@functools.cache
def raise_open_file_limit() -> int:
    """Set the soft limit high, but a reserve below the hard one. Returns the original soft limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for enough in _ENOUGH_FILES:
        wanted = enough if hard == resource.RLIM_INFINITY else min(max(enough, soft), hard - RESERVE)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted or hard != resource.RLIM_INFINITY:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            break
    return soft


def open_orders(folder: str) -> int:
    """Open for reading too, so that a write never fails for want of a shim and its last words are kept."""
    return os.open(f"{folder}/{ORDERS}", os.O_RDWR | os.O_NONBLOCK)


class Spawner:
    def __init__(self, table: ProcessTable, umask: int) -> None:
        self._table = table
        self._umask = umask
        self._open_files = raise_open_file_limit()
        self._nursery: _Nursery | None = None

    def spawn(self, launch: Launch, record: Record) -> int:
        """Start a shim, enter it in the record, and return the descriptor that takes its orders."""
        with suppress(_NurseryLost):
            return self._spawn(launch, record)
        return self._spawn(launch, record)

    def close(self) -> None:
        if self._nursery is not None:
            self._nursery.close()
            self._nursery = None

    def _spawn(self, launch: Launch, record: Record) -> int:
        """A shim that is forked but not entered in the record leaves by itself, as its orders close."""
        marker = os.urandom(12).hex()
        request = marshal.dumps((record.folder, dict(self._program(launch, marker))))
        with ExitStack() as lent, ExitStack() as undo:
            fds = _create_files(record.folder, lent)
            orders = open_orders(record.folder)
            undo.callback(os.close, orders)
            pid = self._fork(request, list(fds.values()))
            entry = line("shim", pid, self._table.birth(pid), marker)
            os.write(fds[LOCK_FD], entry)
            record.absorb(entry)
            undo.pop_all()
        return orders

    def _fork(self, request: bytes, fds: list[int]) -> int:
        self._nursery = self._nursery or _Nursery(portable=not isinstance(self._table, ProcTable))
        if pid := self._nursery.fork(request, fds):
            return pid
        self.close()
        raise _NurseryLost(0, "no process could be forked; look at this machine's memory and process limits")

    def _program(self, launch: Launch, marker: str) -> "Program":
        if not launch.argv or not launch.argv[0]:
            raise ValueError("the command is empty")
        env = {os.fsencode(name): os.fsencode(value) for name, value in launch.env.items()}
        return {
            "argv": [os.fsencode(word) for word in launch.argv],
            "env": env | {MARKER: marker.encode()},
            "cwd": os.fsencode(launch.cwd.absolute()),
            "stdin": os.fsencode(launch.stdin.absolute() if launch.stdin else os.devnull),
            "umask": self._umask,
            "open_files": self._open_files,
        }


class _NurseryLost(OSError):
    pass


class _Nursery:
    def __init__(self, *, portable: bool) -> None:
        env = {name: os.environb[name] for name in _LOADER_VARIABLES if name in os.environb}
        imports = [str(Path(__file__).parents[2])]
        if portable:
            env[b"PORTABLE"] = b"1"
            if (psutil := importlib.util.find_spec("psutil")) and psutil.origin:
                imports.append(str(Path(psutil.origin).parents[1]))
        argv = [sys.executable, "-I", "-S", "-c", _BOOT, *imports]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            actions = [
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_RDWR, 0),
            ]
            self._pid = os.posix_spawn(
                argv[0], argv, env, file_actions=actions, setsigdef=_SIGNALS, setsigmask=()
            )
            self._socket = socket.socket(fileno=ours.detach())
        self._socket.settimeout(_PATIENCE)

    def fork(self, request: bytes, fds: list[int]) -> int:
        """The new shim's pid, or zero if the nursery has died or does not answer."""
        os.kill(self._pid, signal.SIGCONT)  # the engine waits here, so nobody may leave it stopped
        try:
            socket.send_fds(self._socket, [len(request).to_bytes(WORD)], fds)
            self._socket.sendall(request)
            return int.from_bytes(self._socket.recv(WORD))
        except OSError:
            return 0

    def close(self) -> None:
        self._socket.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _create_files(folder: str, lent: ExitStack) -> dict[int, int]:
    """The shim's descriptors, in the order of the numbers that it knows them by."""

    def lend(name: str, flags: int) -> int:
        fd = os.open(f"{folder}/{name}", flags, PRIVATE)
        lent.callback(os.close, fd)
        return fd

    # A shim that was never recorded may still hold the old ones.
    for name in (SHIM, ORDERS):
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{name}")
    os.mkfifo(f"{folder}/{ORDERS}", PRIVATE)
    append = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    fds = {
        1: lend(STDOUT, append),
        2: lend(STDERR, append),
        LOCK_FD: lend(SHIM, append),
        ORDERS_FD: lend(ORDERS, os.O_RDONLY | os.O_NONBLOCK),
    }
    fcntl.flock(fds[LOCK_FD], fcntl.LOCK_EX)
    return fds
