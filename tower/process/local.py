"""Process trees on this machine, each under a shim, watched from the running event loop."""

import asyncio
import fcntl
import os
import signal
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from tower.process.descriptors import SHORTAGES, with_reserve
from tower.process.interface import Exit, Frozen, Launch, Tree
from tower.process.record import CANNOT_START, SHIM, Record, line
from tower.process.spawn import Spawner, open_orders
from tower.process.table import ProcessTable, ProcTable
from tower.process.tag import Tag
from tower.process.trees import freeze, has_shim, kill, open_table, owner, send, signal_all, walk

_RESWEEP = 0.01
_RETRY_AFTER = 0.5


class LocalHost:
    """Raises this process's limit on open files; programs get the original, and `umask`.

    `umask` defaults to the one in force now. `portable` uses psutil, as on macOS, on any system.
    `tag` names the factory that the trees belong to.
    """

    def __init__(self, *, umask: int | None = None, portable: bool = False, tag: Tag | None = None) -> None:
        if umask is None:
            umask = os.umask(0o077)
            os.umask(umask)
        self._table = open_table(portable=portable)
        self._spawner = Spawner(self._table, umask, tag or Tag())
        self._live: dict[str, LocalTree] = {}

    def start(self, launch: Launch, *, frozen: bool = False) -> Tree:
        record = Record(str(launch.folder.absolute()))
        if record.is_launched():
            raise FileExistsError(f"{launch.folder} has been used for a launch already; adopt it instead")
        tree = self._track(record)
        try:
            orders = self._spawner.spawn(launch, record)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in SHORTAGES:
                tree.release()
                raise
            tree.conclude(Exit(CANNOT_START, _explain(error)))
        else:
            tree.attach(orders)
            if not frozen:
                tree.order("thaw")
        return tree

    def adopt(self, folder: Path) -> Tree | Literal["never started"]:
        record = Record(str(folder.absolute()))
        if record.folder in self._live:
            return self._live[record.folder]
        if not record.is_launched():
            return "never started"
        record.load()
        orders = None if _await_lock(record.folder, fcntl.LOCK_NB) else open_orders(record.folder)
        tree = self._track(record)
        if orders is None:
            tree.collect()
        else:
            tree.attach(orders)
            tree.order("adopt")
        return tree

    def freeze(self, trees: Collection[Tree]) -> Frozen:
        # A killed tree cannot run, and its shim must stay free to report.
        stopped, missed = freeze(self._table, [tree.record for tree in _held(trees) if not tree.killed])
        return Frozen(len(stopped), tuple(missed))

    def thaw(self, trees: Collection[Tree]) -> None:
        for tree in _held(trees):
            tree.order("thaw")
            tree.wake_shim()

    def owner(self, pid: int) -> Path | None:
        record = owner(self._table, [tree.record for tree in self._live.values()], pid)
        return Path(record.folder) if record else None

    def close(self) -> None:
        for tree in list(self._live.values()):
            tree.release()
        self._spawner.close()

    def _track(self, record: Record) -> "LocalTree":
        tree = self._live[record.folder] = LocalTree(self._table, record, self._live.pop)
        return tree


class LocalTree:
    def __init__(self, table: ProcessTable, record: Record, forget: Callable[[str], object]) -> None:
        self.record = record
        self.held = True
        self.killed = False
        self._table = table
        self._forget = forget
        self._loop = asyncio.get_running_loop()
        self._orders: int | None = None
        self._pidfd: int | None = None
        self._exit: Exit | None = None
        self._callbacks: list[Callable[[Exit], None]] = []

    @property
    def pid(self) -> int | None:
        if self.held and not self.record.program:
            self.record.load()
        return self.record.program or None

    @property
    def has_exited(self) -> bool:
        return self._exit is not None

    def on_exit(self, callback: Callable[[Exit], None]) -> None:
        if self._exit is None:
            self._callbacks.append(callback)
        else:
            self._loop.call_soon(callback, self._exit)

    def end(self, grace: float = 0.0) -> None:
        if not self.held:
            return
        self.order("end", max(grace, 0))
        try:
            self._end(grace)
        except OSError:  # the machine is short of descriptors or memory
            self._loop.call_later(_RETRY_AFTER, self.end, grace)

    def _end(self, grace: float) -> None:
        if grace <= 0:
            self.killed = True
            # Not left to the shim, which may have been stopped half-way through a thaw or a start.
            if not kill(self._table, self.record) and self._is_unstarted():
                self.record.code = -signal.SIGKILL.value
                self.record.save_exit(self.record.code)
                self._signal_shim(signal.SIGKILL)
        self.wake_shim()

    def exempt(self) -> None:
        self.order("exempt")

    def _is_unstarted(self) -> bool:
        """Whether a stopped shim has no program behind it, not even one that it has yet to collect."""
        record = self.record.load()
        if record.program or record.code is not None:
            return False
        return list(walk(self._table, [record])) == [record.shim]

    def order(self, *words: object) -> None:
        if self._orders is not None:
            os.write(self._orders, line(*words))

    def wake_shim(self) -> None:
        """Continue the shim, so that it reads its orders."""
        if self.pid:
            self._signal_shim(signal.SIGCONT)
        else:
            # Frozen in the act of starting the program, it would wait for ever on its stopped child.
            signal_all(self._table, self.record, signal.SIGCONT)

    def _signal_shim(self, number: int) -> None:
        if has_shim(self._table, self.record):
            send(self.record.shim, number)

    def attach(self, orders: int) -> None:
        """Keep the shim's FIFO open, and watch for its exit: on a pidfd, or else on its lock."""
        self._orders = orders
        if isinstance(self._table, ProcTable):
            with suppress(OSError, AttributeError):
                self._pidfd = os.pidfd_open(self.record.shim)
        # Compared after the opening, so that the descriptor is known to be the shim's.
        if self._pidfd is not None and self._surely_has_shim():
            self._loop.add_reader(self._pidfd, self._shim_ended)
        else:
            threading.Thread(target=self._watch_lock, daemon=True).start()

    def _surely_has_shim(self) -> bool:
        try:
            return has_shim(self._table, self.record)
        except OSError:
            return False

    def _watch_lock(self) -> None:
        while self.held:
            with suppress(OSError):  # descriptors are short
                _await_lock(self.record.folder)
                break
            time.sleep(_RETRY_AFTER)
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._shim_ended)

    def _shim_ended(self) -> None:
        if self._orders is None:
            return
        with suppress(BlockingIOError):
            self.record.absorb(os.read(self._orders, 65536))
        self._detach()
        self.collect()

    def collect(self) -> None:
        """Report the exit of a tree whose shim has gone, after killing whatever a killed shim left."""
        if not self.held:
            return
        try:
            record = self.record.load()
            killed = record.code is None and record.shim and kill(self._table, record)
        except OSError:  # the machine is short of descriptors or memory
            self._loop.call_later(_RETRY_AFTER, self.collect)
            return
        if killed:
            self._loop.call_later(_RESWEEP, self.collect)
        else:
            self.conclude(Exit(record.code, record.error))

    def conclude(self, result: Exit) -> None:
        self.release()
        self._exit = result
        while self._callbacks:
            self.on_exit(self._callbacks.pop(0))

    def release(self) -> None:
        self.held = False
        self._detach()
        self._forget(self.record.folder)

    def _detach(self) -> None:
        if self._pidfd is not None:
            self._loop.remove_reader(self._pidfd)
            os.close(self._pidfd)
        if self._orders is not None:
            os.close(self._orders)
        self._orders = self._pidfd = None


def _held(trees: Collection[Tree]) -> list[LocalTree]:
    return [tree for tree in trees if isinstance(tree, LocalTree) and tree.held]


def _await_lock(folder: str, flags: int = 0) -> bool:
    """Whether the shim's lock is, or without LOCK_NB has become, free."""
    try:
        with with_reserve(lambda: open(f"{folder}/{SHIM}", "rb")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | flags)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    return True


def _explain(error: OSError | ValueError) -> str:
    if isinstance(error, ValueError):
        return f"its command line or environment is not valid: {error}"
    return f"{error.strerror}: {error.filename}" if error.filename else str(error.strerror)
