"""The shim: a small parent process for one program, which adopts its orphans and outlives the engine.

It does nothing until the engine's first `thaw`, and reads these orders, one a line:

    thaw          continue the tree, or start the program if that has not been done
    end SECONDS   SIGTERM, then SIGKILL after so long
    adopt         a new engine holds the other end
    exempt        ignore the Ground Stop's flag from now on

Only the shim thaws its tree, so a thaw cannot overtake its own freeze. Others freeze the tree directly,
and stop the shim with it. An order may be older than a Ground Stop, so the shim checks the stop's flag
before and after it lets anything run. On a node of a cluster it also freezes its tree when the lease ends.

One is forked for every launch, from `python -I -S`: it imports `posix` and `_signal` because `os` and
`signal` would add to the size of each.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import posix
import select
import time

from tower.process import program, trees
from tower.process.lease_mark import LeaseMark
from tower.process.record import CANNOT_START, LOCK_FD, MARKER, ORDERS, ORDERS_FD, Record, line
from tower.process.table import ProcessTable, ProcTable
from tower.process.tag import Tag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36
_RECHECK = 0.02
"""Seconds between checks of a dying tree, whose deeper members send the shim no signal."""
_GRACE_STEP = 0.25
"""The most grace that one wait uses up, so that time spent frozen does not count."""


class Shim:
    def __init__(self, table: ProcessTable, folder: str, given: "program.Program", tag: Tag) -> None:
        self._given = given
        self._table = table
        self._tag = tag
        self._lease = LeaseMark(tag.state)
        self._exempt = False
        self._is_subreaper = isinstance(self._table, ProcTable)
        self._record = Record(folder)
        self._record.shim = posix.getpid()
        self._record.shim_birth = self._table.birth(self._record.shim) or ""
        self._record.marker = given["env"][MARKER].decode()
        self._code: int | None = None
        self._frozen = True
        self._kill_at: float | None = None
        self._own_writer: int | None = None
        """Keeps the FIFO from reporting end of file while there is no engine."""

        if self._is_subreaper:
            become_subreaper()
        self._woken = wake_on_child_exit()
        if tag.factory:
            _hold_open(tag.factory.rpartition("/")[0] or "/")

    def run(self) -> "NoReturn":
        while True:
            self._take_orders()
            lease_left = self._keep_lease()
            if not self._record.program and not self._frozen and not self._is_stopped():
                self._start()
                self._freeze_if_stopped()
            if not self._reap() and self._is_subreaper and self._code is not None:
                self._finish(self._code)
            self._wait(self._wind_down() or lease_left)

    def _keep_lease(self) -> float | None:
        """Freeze the tree if its lease is over, and return the seconds until the next check."""
        left = None if self._frozen or self._exempt else self._lease.seconds_left()
        if left is None or left > 0:
            return left
        self._freeze()
        return None

    def _wind_down(self) -> float | None:
        """Kill the tree if it is due, and return the seconds until the next check."""
        if self._kill_at is not None and (grace := self._kill_at - time.monotonic()) > 0:
            if self._code is None or self._is_subreaper:
                return min(grace, _GRACE_STEP)
            if len(list(trees.walk(self._table, [self._record]))) > 1:
                return _RECHECK
        if self._kill_at is None and self._code is None:
            return None
        # What cannot be killed, such as a process under sudo, is not waited for unless it is the program.
        if trees.kill(self._table, self._record):
            return _RECHECK
        self._reap()
        if self._code is not None:
            self._finish(self._code)
        return None

    def _wait(self, timeout: float | None) -> None:
        began = time.monotonic()
        if self._woken in select.select([self._woken, ORDERS_FD], [], [], timeout)[0]:
            posix.read(self._woken, 4096)
        if self._kill_at is not None and self._kill_at > began:
            self._kill_at += max(0.0, time.monotonic() - began - _GRACE_STEP)

    def _take_orders(self) -> None:
        orders, orphaned = b"", True
        try:
            while block := posix.read(ORDERS_FD, 4096):
                orders += block
        except BlockingIOError:
            orphaned = False
        for order in orders.splitlines():
            match order.split():
                case [b"thaw"]:
                    self._thaw()
                case [b"end", grace]:
                    self._end(float(grace))
                case [b"adopt"]:
                    self._adopt()
                case [b"exempt"]:
                    self._exempt = True
        if orphaned:
            self._orphan()

    def _start(self) -> None:
        try:
            # Were the record lost to a power cut, the next engine would start this launch again.
            if not self._given["repeatable"]:
                posix.fsync(LOCK_FD)
            pid = program.start(self._given)
        except (program.CannotStart, OSError, ValueError) as error:
            self._finish(CANNOT_START, str(error))
        self._record.program = pid
        self._record.program_birth = self._table.birth(pid) or "gone"
        _try_write(LOCK_FD, line("program", pid, self._record.program_birth))

    def _freeze(self) -> None:
        self._frozen = True
        trees.freeze(self._table, [self._record])

    def _is_stopped(self) -> bool:
        return not self._exempt and self._tag.is_stopped()

    def _freeze_if_stopped(self) -> None:
        if self._is_stopped():
            self._freeze()

    def _thaw(self) -> None:
        if self._is_stopped():
            return
        self._frozen = False
        if self._record.program:
            trees.signal_all(self._table, self._record, _signal.SIGCONT)
            self._freeze_if_stopped()

    def _end(self, grace: float) -> None:
        if not self._record.program:
            self._finish(-_signal.SIGTERM if grace else -_signal.SIGKILL)
        if self._is_stopped():
            grace = 0.0  # handling SIGTERM would mean running
        deadline = time.monotonic() + grace
        if grace and self._kill_at is None:
            trees.signal_all(self._table, self._record, _signal.SIGTERM, _signal.SIGCONT)
        self._kill_at = deadline if self._kill_at is None else min(deadline, self._kill_at)

    def _adopt(self) -> None:
        if self._own_writer is None:
            self._freeze()  # the new engine connected before the old one's exit was noticed
        else:
            posix.close(self._own_writer)
            self._own_writer = None

    def _orphan(self) -> None:
        if not posix.fstat(LOCK_FD).st_size:
            # The engine died before it recorded this shim, so the next will find the launch never started.
            posix._exit(0)
        self._freeze()
        self._own_writer = self._open_orders()
        if self._own_writer is None:
            # The folder has gone, and with it any way to adopt the tree.
            trees.kill(self._table, self._record)
            posix._exit(0)

    def _open_orders(self) -> int | None:
        try:
            return posix.open(f"{self._record.folder}/{ORDERS}", posix.O_WRONLY | posix.O_NONBLOCK)
        except OSError:
            return None

    def _reap(self) -> bool:
        """Collect exited children. Returns whether any child remains."""
        try:
            while (ended := posix.waitpid(-1, posix.WNOHANG))[0]:
                if ended[0] == self._record.program and self._code is None:
                    self._code = posix.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _finish(self, code: int, error: str = "") -> "NoReturn":
        if not self._record.save_exit(code, error):
            # The disk is full. The record's block may have room, and a live engine can read the FIFO.
            for fd in (LOCK_FD, self._open_orders()):
                if fd is not None:
                    _try_write(fd, line("exit", code, error))
        posix._exit(0)


def _try_write(fd: int, content: bytes) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        posix.write(fd, content)
    except OSError:
        pass


def _hold_open(folder: str) -> None:
    try:  # noqa: SIM105
        posix.open(folder, posix.O_RDONLY)
    except OSError:
        pass


def wake_on_child_exit() -> int:
    """Return a descriptor that becomes readable on SIGCHLD."""
    woken, waker = posix.pipe()
    posix.set_blocking(waker, False)
    _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    return woken


def become_subreaper() -> None:
    """Have orphans handed to this process instead of init. `ctypes` proper takes milliseconds to import."""
    prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[attr-defined, arg-type, unused-ignore]
    _ctypes.call_function(prctl, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
