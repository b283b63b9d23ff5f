"""The lock that makes one process the only writer of a factory's state."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tower.client import leftovers
from tower.client.start import is_running
from tower.process.rescue import own_name
from tower.protocol.errors import TowerError
from tower.protocol.home import Home
from tower.store.opening import StoreError

_LOCK_PATIENCE = 30.0


@contextmanager
def engine_lock(home: Home) -> Iterator[bool]:
    """Hold the lock, or yield false if an engine serves the factory. A `StoreError` leaves as a `TowerError`."""
    leftovers.refuse_agents(home)
    # Were it inherited as ignored, children would lose their exit codes, and their pids could be reused.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        home.create()
        lock = _take(home)
    except OSError as error:
        raise TowerError(f"cannot write {home.folder}: {error.strerror}; set TOWER_HOME") from None
    if lock is None:
        yield False
        return
    try:
        with suppress(OSError):  # the disk is full
            os.write(lock, f"{own_name():<100}".encode())  # for `tower stop --now`, should this process stall
        leftovers.refuse_if_unrecorded(home)
        yield True
    except StoreError as error:
        raise TowerError(str(error)) from None
    finally:
        os.close(lock)


def _take(home: Home) -> int | None:
    """Lock the state folder. Waits for a holder that does not answer, since it is starting or ending."""
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _LOCK_PATIENCE
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        if is_running(home):
            os.close(lock)
            return None
        time.sleep(0.02)
    os.close(lock)
    raise TowerError(f"another engine holds {home.lock}, but does not answer; end that process")
