"""Finding and signalling every process of a launch. The engine, the shims and the clients share this.

Nothing here signals the calling process, nor a pid from a record without first comparing its birth.
"""

import _signal  # type: ignore[import-not-found]
import posix
import time

from tower.process.record import Record
from tower.process.table import GONE, RUNNING, ProcessTable, ProcTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

PATIENCE = 1.0
"""Seconds to wait for processes to stop. One that is stuck in the kernel will stop as it comes out."""


def open_table(*, portable: bool = False) -> ProcessTable:
    """Return the /proc table where it lists each process's children, and the psutil one elsewhere."""
    if not portable and posix.access("/proc/thread-self/children", posix.R_OK):
        return ProcTable()
    from tower.process.portable import PsutilTable

    return PsutilTable()


def has_shim(table: ProcessTable, record: Record) -> bool:
    return table.birth(record.shim) == record.shim_birth


def walk(table: ProcessTable, records: list[Record]) -> "Iterator[int]":
    """Yield the trees' processes and shims, each before its children are listed."""
    shims, swept = [], []
    for record in records:
        if alive := has_shim(table, record):
            shims.append(record.shim)
        if not (alive and isinstance(table, ProcTable)):
            swept.append(record)
    yield from shims
    orphans, families = _sweep(table, swept) if swept else ([], {})
    seen = set(shims)
    queue = shims + [pid for pid in orphans if pid not in seen]
    yield from queue[len(shims) :]
    seen.update(orphans)
    for parent in queue:
        for child in table.children(parent) if isinstance(table, ProcTable) else families.get(parent, []):
            if child not in seen:
                seen.add(child)
                queue.append(child)
                yield child


def _sweep(table: ProcessTable, records: list[Record]) -> tuple[list[int], dict[int, list[int]]]:
    """Find the members of trees that have no subreaper, by marker or session. Also lists every process's children."""
    markers = {record.marker for record in records}
    programs = {record.program or record.load().program for record in records}
    known = {record.program for record in records if table.birth(record.program) == record.program_birth}
    families: dict[int, list[int]] = {}
    sessions: dict[int, int] = {}
    deadline = time.monotonic() + PATIENCE
    # A process can fork and exit between being listed and being read, so list until nothing is new.
    # Pids 0 and 1 are in no tree, and as arguments to `kill` would mean far more than one process.
    while new := [pid for pid in table.pids() if pid > 1 and pid not in sessions]:
        for pid in new:
            sessions[pid] = session_of(pid)
            families.setdefault(table.parent(pid), []).append(pid)
            if table.marker(pid) in markers:
                known.add(pid)
        if time.monotonic() > deadline:
            break
    # A session keeps its number from being reused only while it has members, so one must be known to be ours.
    ours = {sessions.get(pid) for pid in known} & (programs - {0})
    return [pid for pid, session in sessions.items() if pid in known or session in ours], families


def session_of(pid: int) -> int:
    try:
        return posix.getsid(pid)
    except OSError:
        return 0


def send(pid: int, signal: int) -> bool:
    try:
        posix.kill(pid, signal)
    except OSError:
        return False
    return True


def freeze(table: ProcessTable, records: list[Record]) -> tuple[list[int], list[int]]:
    """Stop the trees and their shims.

    Returns the signalled processes (parents first, without the shims), and those not seen to stop.

    A fork that was under way when the signal came still yields a child. So the trees are complete only
    when a walk that began after every known process had stopped finds nothing new.
    """
    shims = {record.shim for record in records}
    seen = {posix.getpid()}
    stopped: list[int] = []
    forbidden: list[int] = []
    slow: list[int] = []
    deadline = None
    while True:
        before = len(seen)
        last = []
        for pid in walk(table, records):
            if pid in seen:
                continue
            seen.add(pid)
            if pid in shims:
                last.append(pid)
            else:
                (stopped if _stop(pid) else forbidden).append(pid)
        # Shims are stopped last, so that they can finish the work if this process dies part-way.
        # They are waited for first, because one that is thawing its tree undoes the freeze.
        stopped[:0] = filter(_stop, last)
        if len(seen) == before:
            missed = [pid for pid in forbidden + slow if table.state(pid) == RUNNING]
            return [pid for pid in stopped if pid not in shims], missed
        deadline = deadline or time.monotonic() + PATIENCE
        states = {pid: _settle(table, pid, deadline) for pid in stopped}
        stopped = [pid for pid in stopped if states[pid] != GONE]
        slow = [pid for pid in stopped if states[pid] == RUNNING]


def _stop(pid: int) -> bool:
    if pid != posix.getpgrp():
        send(-pid, _signal.SIGSTOP)  # if it leads a group, this stops the whole group at once
    return send(pid, _signal.SIGSTOP)


def _settle(table: ProcessTable, pid: int, deadline: float) -> int:
    while (state := table.state(pid)) == RUNNING and time.monotonic() < deadline:
        send(pid, _signal.SIGSTOP)  # again, in case a relative has continued it
        time.sleep(0.0002)
    return state


def kill(table: ProcessTable, record: Record) -> int:
    """Freeze a tree, kill all of it but the shim, and count the killed."""
    # Children first: the kernel continues a stopped group when the parent that anchors it dies.
    return sum(send(pid, _signal.SIGKILL) for pid in reversed(freeze(table, [record])[0]))


def signal_all(table: ProcessTable, record: Record, *signals: int) -> None:
    """Signal a tree, parents first, so that a shell does not see its job die and go on to the next command.

    SIGCONT goes to children first, so that a waking shell does not find its job stopped.
    """
    members = [pid for pid in walk(table, [record]) if pid != posix.getpid()]
    for signal in signals:
        for pid in reversed(members) if signal == _signal.SIGCONT else members:
            send(pid, signal)


def owner(table: ProcessTable, records: list[Record], pid: int) -> Record | None:
    """Return the launch whose shim is the nearest ancestor, or else whose marker the process or an ancestor has."""
    by_shim = {record.shim: record for record in records}
    ancestors = []
    while pid > 0 and pid not in ancestors and records:
        if pid in by_shim and has_shim(table, by_shim[pid]):
            return by_shim[pid]
        ancestors.append(pid)
        pid = table.parent(pid)
    by_marker: dict[str | None, Record] = {record.marker: record for record in records}
    return next((by_marker[marker] for marker in map(table.marker, ancestors) if marker in by_marker), None)
