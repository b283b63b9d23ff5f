"""The small process that stands over one program, gathers its orphans and outlives the engine.

It does nothing until the engine's first `thaw`, and takes these orders, a line each:

    thaw          continue the tree, or start the program if that has not been done
    end SECONDS   SIGTERM, then SIGKILL after so long
    adopt         a new engine holds the other end

The shim alone thaws, so a thaw cannot overtake its own freezing of the tree. Others freeze the tree
directly and stop the shim with it, so nothing that it had in hand can overtake them.

One is forked for every launch, from `python -I -S`: it imports `posix` and `_signal` because `os` and
`signal` would add to the size of each.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import posix
import select
import time

from tower.process import program, trees
from tower.process.record import CANNOT_START, LOCK_FD, MARKER, ORDERS, ORDERS_FD, Record, line
from tower.process.table import ProcessTable, ProcTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36
_RECHECK = 0.02
"""Seconds between looks at a dying tree, whose deeper members send the shim no signal."""


class Shim:
    def __init__(self, table: ProcessTable, folder: str, given: "program.Program") -> None:
        self._given = given
        self._table = table
        self._gathers_orphans = isinstance(self._table, ProcTable)
        self._record = Record(folder)
        self._record.shim = posix.getpid()
        self._record.shim_birth = self._table.birth(self._record.shim) or ""
        self._record.marker = given["env"][MARKER].decode()
        self._code: int | None = None
        self._frozen = True
        self._kill_at: float | None = None
        self._stand_in: int | None = None
        """A writer of the shim's own, which keeps the FIFO quiet while there is no engine."""

        if self._gathers_orphans:
            _become_subreaper()
        self._woken, waker = posix.pipe()
        posix.set_blocking(waker, False)
        _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)

    def run(self) -> "NoReturn":
        while True:
            self._take_orders()
            if not self._record.program and not self._frozen:
                self._start()
            if not self._reap() and self._gathers_orphans and self._code is not None:
                self._finish(self._code)
            self._wait(self._wind_down())

    def _wind_down(self) -> float | None:
        """Kill whatever is due to die, and say how soon to look again."""
        if self._kill_at is not None and (grace := self._kill_at - time.monotonic()) > 0:
            if self._code is None or self._gathers_orphans:
                return min(grace, 3600)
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
        if self._woken in select.select([self._woken, ORDERS_FD], [], [], timeout)[0]:
            posix.read(self._woken, 4096)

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
        if orphaned:
            self._orphan()

    def _start(self) -> None:
        try:
            # Were the record lost to a power cut, the next engine would start this launch again.
            posix.fsync(LOCK_FD)
            pid = program.start(self._given)
        except (program.CannotStart, OSError, ValueError) as error:
            self._finish(CANNOT_START, str(error))
        self._record.program = pid
        self._record.program_birth = self._table.birth(pid) or "gone"
        _offer(LOCK_FD, line("program", pid, self._record.program_birth))

    def _freeze(self) -> None:
        self._frozen = True
        trees.freeze(self._table, [self._record])

    def _thaw(self) -> None:
        self._frozen = False
        if self._record.program:
            trees.signal_all(self._table, self._record, _signal.SIGCONT)

    def _end(self, grace: float) -> None:
        if not self._record.program:
            self._finish(-_signal.SIGTERM if grace else -_signal.SIGKILL)
        deadline = time.monotonic() + grace
        if grace and self._kill_at is None:
            trees.signal_all(self._table, self._record, _signal.SIGTERM, _signal.SIGCONT)
        self._kill_at = deadline if self._kill_at is None else min(deadline, self._kill_at)

    def _adopt(self) -> None:
        if self._stand_in is None:
            self._freeze()  # the new engine came before the old one was missed
        else:
            posix.close(self._stand_in)
            self._stand_in = None

    def _orphan(self) -> None:
        if not posix.fstat(LOCK_FD).st_size:
            # The engine died before it recorded this shim, so the next will find the launch never started.
            posix._exit(0)
        self._freeze()
        self._stand_in = self._open_orders()
        if self._stand_in is None:
            # The folder has gone, and with it any way to adopt the tree.
            trees.kill(self._table, self._record)
            posix._exit(0)

    def _open_orders(self) -> int | None:
        try:
            return posix.open(f"{self._record.folder}/{ORDERS}", posix.O_WRONLY | posix.O_NONBLOCK)
        except OSError:
            return None

    def _reap(self) -> bool:
        """Collect the dead, and say whether any child is left."""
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
                    _offer(fd, line("exit", code, error))
        posix._exit(0)


def _offer(fd: int, content: bytes) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        posix.write(fd, content)
    except OSError:
        pass


def _become_subreaper() -> None:
    """Have orphans handed to this process instead of init. `ctypes` proper takes milliseconds to import."""
    prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[attr-defined, arg-type, unused-ignore]
    _ctypes.call_function(prctl, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
