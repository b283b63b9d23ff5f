"""What a client does to a factory's processes by itself, when no engine answers."""

import os
import time
from contextlib import suppress

from tower.amounts import count
from tower.process.rescue import Survey, kill_process
from tower.process.tag import Tag, inode
from tower.protocol.errors import Refused, TowerError
from tower.protocol.home import AbortMark, Home, StopFlag

_FREEZE_PATIENCE = 5.0


def tag_of(home: Home, engine: str = "") -> Tag:
    return Tag(home.folder, StopFlag(home).path, home.factory, inode(os.path.dirname(home.factory)), engine)


def survey(home: Home) -> Survey:
    try:
        return Survey(home.live_folders, tag_of(home))
    except OSError as error:
        raise TowerError(f"cannot look for the factory's processes: {error}") from None


def refuse_agents(home: Home) -> Survey:
    """Raise if this process belongs to a run, since only the operator may act without an engine."""
    found = survey(home)
    if found.owner(os.getpid()):
        raise Refused("only the operator may do this, and this process belongs to a run", "not_operator")
    return found


def refuse_if_unrecorded(home: Home) -> None:
    """Raise if the factory has live runs that its state folder does not know, and no engine could adopt."""
    if problem := describe_unrecorded(survey(home)):
        raise Refused(f"runs of this factory {problem}", "already_running")


def describe_unrecorded(found: Survey) -> str | None:
    """Name the live runs that the state folder does not know, and the fix, as the predicate of a sentence."""
    if not (pids := found.members(found.unrecorded)):
        return None
    engines = found.other_engines()
    engine = f", as is their engine (pid {_listed(engines)})" if engines else ""
    return (
        f"are still alive (pids {_listed(pids)}){engine}, but the factory's folder or its state folder was "
        "moved or deleted since they started; move it back, or end them with `tower stop --now`"
    )


def freeze(home: Home) -> int:
    """Freeze every tree, set the stop's flag, and return the number of frozen processes."""
    found, unwritten = refuse_agents(home), None
    try:
        found.freeze()
        for folder in found.other_state_folders():
            with suppress(OSError):
                StopFlag(folder).set()
        try:
            home.create()
            StopFlag(home).set()
        except OSError as error:
            unwritten = error
        # Again, because a slow engine may have started or thawed a run before it could see the flag.
        deadline = time.monotonic() + _FREEZE_PATIENCE
        frozen, missed = survey(home).freeze()
        while missed and time.monotonic() < deadline:
            time.sleep(0.1)
            frozen, missed = survey(home).freeze()
    except OSError as error:
        raise TowerError(f"the runs could not all be frozen: {error}") from None
    if missed:
        raise TowerError(
            f"some processes have not stopped (pids {_listed(missed)}): they belong to another user, "
            "or are busy in the kernel. The rest are frozen"
        )
    if unwritten:
        raise TowerError(f"the runs are frozen, but the stop could not be recorded: {unwritten}")
    return frozen


def kill_engine(home: Home) -> None:
    """Kill the engine that holds the factory's lock. Its runs are frozen first."""
    refuse_agents(home).freeze()
    with suppress(OSError), open(home.lock, errors="replace") as lock:
        _require_ended(kill_process(lock.read().strip()))


def kill_unrecorded(home: Home, *, deferred_too: bool = False) -> str:
    """Kill the runs that the factory's state folder does not know, and their engine if it is still there.

    Returns what was and was not done, in words for the operator, or "" if there were no such runs.
    """
    found = refuse_agents(home)
    if not found.unrecorded:
        return ""
    killed = count(len(found.unrecorded), "run or service", "runs or services")
    if engines := found.other_engines():
        killed = f"an engine (pid {_listed(engines)}) and {killed}"
    # Before the kill, since only a live shim shows where its state folder is.
    marks = {_mark_aborted(found.state_folder(record), deferred_too) for record in found.unrecorded}
    _require_ended(found.kill_unrecorded())
    return " ".join([f"Killed {killed}, from before a folder was moved or deleted.", *sorted(marks)])


def _mark_aborted(folder: str | None, deferred_too: bool) -> str:
    fix = "run `tower stop --now` before you start Tower with that state, or the work may run again."
    if folder is None:
        return (
            f"The abort is not recorded, because their state folder was not found. If you restore it, {fix}"
        )
    try:
        AbortMark(folder).set(deferred_too=deferred_too)
    except OSError as error:
        return f"The abort could not be recorded in {folder} ({error.strerror}); {fix}"
    return f"The next engine to use {folder} aborts all the work there."


def require_none(home: Home) -> None:
    """Raise if any process of the factory's runs, services or jobs is alive."""
    _require_ended(survey(home).survivors())


def _require_ended(pids: list[int]) -> None:
    if pids:
        raise TowerError(
            f"some of the factory's processes are still alive (pids {_listed(pids)}); `tower stop --now` ends "
            "them, unless they belong to another user"
        )


def _listed(pids: list[int]) -> str:
    return ", ".join(map(str, pids[:10])) + (f" and {len(pids) - 10} more" if len(pids) > 10 else "")
