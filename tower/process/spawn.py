"""The engine's half of starting a launch: creates the folder's files, and has the fork server fork a shim."""

import fcntl
import functools
import importlib.util
import marshal
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tower.process.descriptors import RESERVE, SHORTAGES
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
from tower.process.tag import LENGTH, Tag

if TYPE_CHECKING:
    from tower.process.program import Program

# Imported, not run as a script, so that its bytecode is cached.
_BOOT = f"import sys; sys.path += sys.argv[1:-{LENGTH}]; from tower.process.fork_server import main; main()"
_LOADER_VARIABLES = (b"LD_LIBRARY_PATH", b"DYLD_LIBRARY_PATH")
_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
"""That of `os.fsencode`, which is three times as slow."""
_PATIENCE = 10.0
"""Seconds that the fork server has to answer, before it is replaced."""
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
    """Open for reading too, so that a write succeeds with no shim, and an exit status written here is kept."""
    return os.open(f"{folder}/{ORDERS}", os.O_RDWR | os.O_NONBLOCK)


class Spawner:
    def __init__(self, table: ProcessTable, umask: int, tag: Tag) -> None:
        self._tag = tag
        self._table = table
        self._umask = umask
        self._open_files = raise_open_file_limit()
        self._server: _ForkServer | None = None

    def spawn(self, launch: Launch, record: Record) -> int:
        """Start a shim, write it to the record, and return the descriptor that takes its orders."""
        with suppress(_ForkServerLost):
            return self._spawn(launch, record)
        return self._spawn(launch, record)

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None

    def _spawn(self, launch: Launch, record: Record) -> int:
        """A shim that is forked but not recorded exits by itself, once its FIFO closes."""
        marker = os.urandom(12).hex()
        request = marshal.dumps((record.folder, dict(self._program(launch, marker))))
        with ExitStack() as lent, ExitStack() as undo:
            fds = _create_files(record.folder, lent, one_stream=launch.one_stream)
            orders = open_orders(record.folder)
            undo.callback(os.close, orders)
            pid = self._fork(request, list(fds.values()))
            entry = line("shim", pid, self._table.birth(pid), marker)
            os.write(fds[LOCK_FD], entry)
            record.absorb(entry)
            undo.pop_all()
        return orders

    def _fork(self, request: bytes, fds: list[int]) -> int:
        self._server = self._server or _ForkServer(self._tag, portable=not isinstance(self._table, ProcTable))
        pid = self._server.fork(request, fds)
        if pid > 0:
            return pid
        if pid < 0:
            raise OSError(-pid, os.strerror(-pid))
        self._server.kill()
        self._server = None
        raise _ForkServerLost(
            0, "no process could be forked; look at this machine's memory and process limits"
        )

    def _program(self, launch: Launch, marker: str) -> "Program":
        if not launch.argv or not launch.argv[0]:
            raise ValueError("the command is empty")
        env = {name.encode(*_CODEC): value.encode(*_CODEC) for name, value in launch.env.items()}
        return {
            "argv": [os.fsencode(word) for word in launch.argv],
            "env": env | {MARKER: marker.encode()},
            "cwd": os.fsencode(launch.cwd.absolute()),
            "stdin": os.fsencode(launch.stdin.absolute() if launch.stdin else os.devnull),
            "umask": self._umask,
            "open_files": self._open_files,
            "repeatable": launch.repeatable,
        }


class _ForkServerLost(OSError):
    pass


class _ForkServer:
    def __init__(self, tag: Tag, *, portable: bool) -> None:
        env = {name: os.environb[name] for name in _LOADER_VARIABLES if name in os.environb}
        imports = [str(Path(__file__).parents[2])]
        if portable:
            env[b"PORTABLE"] = b"1"
            if (psutil := importlib.util.find_spec("psutil")) and psutil.origin:
                imports.append(str(Path(psutil.origin).parents[1]))
        argv = [sys.executable, "-I", "-S", "-c", _BOOT, *imports, *tag.words()]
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
        """Return the new shim's pid, a negated errno, or zero if the fork server has died or does not answer."""
        os.kill(self._pid, signal.SIGCONT)  # the engine waits here, so nobody may leave it stopped
        try:
            socket.send_fds(self._socket, [len(request).to_bytes(WORD)], fds)
            self._socket.sendall(request)
            return int.from_bytes(self._socket.recv(WORD), signed=True)
        except OSError as error:
            if error.errno in SHORTAGES:
                self._socket.shutdown(socket.SHUT_RDWR)  # part of the request may have been sent
                raise
            return 0

    def close(self) -> None:
        """Let it exit by itself, which it does after its last shim."""
        self._socket.close()
        os.kill(self._pid, signal.SIGCONT)
        threading.Thread(target=os.waitpid, args=(self._pid, 0), daemon=True).start()

    def kill(self) -> None:
        self._socket.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _create_files(folder: str, lent: ExitStack, *, one_stream: bool) -> dict[int, int]:
    """Open the shim's descriptors, keyed by the numbers that they will have in it."""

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
        2: lend(STDOUT if one_stream else STDERR, append),
        LOCK_FD: lend(SHIM, append),
        ORDERS_FD: lend(ORDERS, os.O_RDONLY | os.O_NONBLOCK),
    }
    fcntl.flock(fds[LOCK_FD], fcntl.LOCK_EX)
    return fds
