"""Opening the screen."""

import gc
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable

from tower.cli import output, reach
from tower.client import leftovers
from tower.protocol.home import Home

_SWITCH_INTERVAL = 0.0005
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_SIGNAL_COMES_WITHIN = 0.5


def open_screen(home: Home, tidy: Callable[[], None] = lambda: None) -> int:
    """`tidy` is called however the screen ends."""

    def hung_up(number: int, _frame: object) -> None:
        # Textual waits for ever to write to a terminal that has gone, so it is given no chance to close.
        signal.signal(number, signal.SIG_IGN)
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        # Textual's replacements for these claim to be a terminal, but have no descriptor.
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        try:
            tidy()
        finally:
            os._exit(128 + number)

    signal.signal(signal.SIGHUP, hung_up)
    try:
        return _show(home)
    finally:
        tidy()


def _hang_up_with(terminal: int) -> None:
    """Send this process SIGHUP once the terminal has closed.

    The kernel tells only the session's leader, and one such as `make` neither ends nor passes it on.
    """
    closed = select.poll()
    closed.register(terminal, select.POLLHUP)
    if any(events & select.POLLHUP for _, events in closed.poll()):
        time.sleep(_SIGNAL_COMES_WITHIN)  # A second signal must not interrupt the handling of a first.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGHUP)


def _show(home: Home) -> int:
    gc.disable()  # What imports make is kept, so collecting it only delays the first frame.
    from tower.ui.link import Link

    leftovers.refuse_agents(home)
    link = Link(home)
    # Before Textual is imported, so that the engine and the screen start side by side.
    link.start_engine()

    from tower.ui.app import LEFT_FLYING, TowerApp
    from tower.ui.settings import read_settings

    # Keys must not wait for a thread that parses a long diff, nor for the collections that it sets off.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    app = TowerApp(link, read_settings())
    threading.Thread(target=_hang_up_with, args=[sys.stdin.fileno()], daemon=True).start()
    outcome = app.run()
    if isinstance(outcome, Exception):
        raise outcome
    if outcome == LEFT_FLYING:
        back, end = (reach.command_line(home, words).strip() for words in ("", "stop"))
        output.tell(f"{outcome} Go back with `{back}`; end it with `{end}`.")
    elif outcome:
        output.tell(outcome)
    return app.return_code or 0
