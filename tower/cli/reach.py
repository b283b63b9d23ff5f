"""How a command finds its factory's state, with or without an engine."""

from __future__ import annotations

import os

from tower.client import control
from tower.protocol import requests
from tower.protocol.errors import BadUsage, NoEngine
from tower.protocol.home import AbortMark, Home, factory_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.protocol.requests import R, StoreChange, StoreQuery
    from tower.protocol.views import GroundStopState


def locate(given: str | None) -> Home:
    """The factory that the command means. Its file may be gone, so long as its state is not."""
    home = Home(factory_file(given))
    if os.path.exists(home.factory) or os.path.isdir(home.folder):
        return home
    folder = os.path.dirname(home.factory)
    # Only one that has state counts, so that somebody else's file in a parent folder is never used.
    while not (given or os.environ.get("TOWER_FACTORY")) and folder != (folder := os.path.dirname(folder)):
        above = Home(factory_file(folder))
        if os.path.isdir(above.folder) or (os.path.exists(above.factory) and _has_processes(above)):
            return above
    raise BadUsage(
        f"there is no factory at {home.factory}; "
        "name one with -f FILE, write one with `tower init`, or try `tower demo`"
    )


def _has_processes(home: Home) -> bool:
    from tower.client import leftovers

    return bool(leftovers.survey(home).all)


def command_line(home: Home, words: str) -> str:
    """A command to suggest, which names the factory unless it is the one that would be meant anyway."""
    from shlex import quote

    try:
        is_meant = home.factory == factory_file() or home.factory == locate(None).factory
    except BadUsage:
        is_meant = False
    named = "" if is_meant else f" -f {quote(home.factory)}"
    return f"tower{named} {words}".rstrip()


def query(home: Home, request: StoreQuery[R]) -> R:
    """Ask the engine, or read the store when none runs."""
    try:
        return control.ask(home, request)
    except NoEngine:
        from tower.engine.status import offline

        return offline.answer(home, request)


def change(home: Home, request: StoreChange[R]) -> R:
    """Have the engine make a change, or store it when none runs."""
    while True:
        try:
            return control.ask(home, request)
        except NoEngine:
            from contextlib import suppress

            from tower.server.control import offline_changes

        # An engine may start meanwhile, and end again before it is asked.
        with suppress(NoEngine):
            return offline_changes.apply(home, request)


def answer(home: Home, request: requests.AnswerPrompt | requests.AnswerQuestion) -> None:
    """Give the engine an answer. When none runs, the answer to a parked request is stored for the next."""
    try:
        control.ask(home, request)
    except NoEngine:
        status = query(home, requests.GetStatus())
        if not (status["prompts"] or status["questions"]):
            raise
        from tower.cli import output
        from tower.server.control import offline_answers

        offline_answers.apply(home, request)
        output.tell("No engine is running; the work goes on when you start Tower.")


def abort(home: Home) -> tuple[GroundStopState, str]:
    """Engage the Ground Stop and end every run under it. Also returns the report of `clear_leftovers`."""
    from tower.client import ground_stop

    stop, report = ground_stop.engage(home), ""
    try:
        ground_stop.require_answer(home)
        stop = control.ask(home, requests.AbortRuns(), patience=120)
    except NoEngine:
        report = clear_leftovers(home, deferred_too=True)
        stop["frozen"], stop["unanswered"] = 0, nodes_with_work(home)
    return stop, report


def nodes_with_work(home: Home) -> list[str]:
    """Name the nodes that have an itinerary, for when no engine can. A store that cannot be read names none."""
    import sqlite3
    from contextlib import closing
    from urllib.parse import quote

    query = "SELECT DISTINCT node FROM itineraries WHERE ended_at IS NULL AND node IS NOT NULL ORDER BY node"
    try:
        with closing(sqlite3.connect(f"file:{quote(home.store)}?mode=ro", uri=True, timeout=1)) as store:
            return [name for (name,) in store.execute(query)]
    except (sqlite3.Error, ValueError):
        return []


def clear_leftovers(home: Home, *, deferred_too: bool = False) -> str:
    """Abort what a dead engine left, with an engine that does nothing else.

    Returns a report for the operator if the state folder did not hold all the work, and otherwise "".
    """
    from contextlib import suppress

    from tower.client import leftovers
    from tower.client.start import Starter
    from tower.protocol.errors import TowerError

    report = leftovers.kill_unrecorded(home, deferred_too=deferred_too)
    if not report and not os.path.exists(home.store):
        report = (
            f"Found no run, and no stored work in {home.folder}. If you have moved the factory or its state, "
            "move it back and repeat this command, or its work may run again."
        )
    if deferred_too and os.path.exists(home.store):
        with suppress(OSError):  # a full disk must not keep the runs from being killed
            AbortMark(home.folder).set(deferred_too=True)
    starter = Starter(home, "clear")
    starter.wait_until_open()
    starter.let_go()
    if starter.process.wait():
        raise TowerError(f"what the last engine left could not be cleared; its log is {home.log}")
    leftovers.require_none(home)
    return report
