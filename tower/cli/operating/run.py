"""`tower run`: start an itinerary, and stay until it and all that it spawned have ended."""

import signal
import subprocess
import time
from contextlib import suppress

import click

from tower.cli import output, reach
from tower.cli.operating.commentary import Commentary
from tower.cli.operating.flights import message_argument, target_argument
from tower.cli.options import examples, flag_option, json_option, with_home
from tower.cli.progress import Progress
from tower.client import control
from tower.client.board import Board
from tower.client.start import Starter, is_running
from tower.protocol import requests, views
from tower.protocol.errors import NoAnswer, NoEngine, Refused, TowerError
from tower.protocol.home import Home

_TOPICS = ["summary", "factory", "itineraries", "runs", "flights", "refusals", "prompts", "questions"]
_RESTARTS = 3
_GRACE = 5.0
"""How long an engine that is not ours has to come back, and one that is ours to end."""


@click.command(
    epilog=examples("tower run build 'Fix the rounding bug'", "tower run review - --json < diff.txt")
)
@target_argument
@message_argument
@flag_option
@click.option("--ask", is_flag=True, help="Wait for an operator at the gate, and for fuel and help.")
@with_home
@json_option
def run(home: Home, target: str, message: str, flags: dict[str, bool], ask: bool, as_json: bool) -> int:
    """Start an itinerary, and watch it to its end.

    Exits 0 only if it, and all that it spawned, succeeded. Without --ask, a call that the gate holds is
    denied at once. With no engine running, it starts one that fires no triggers and ends with it.
    Ctrl-C cancels the work.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    watch = Watch(home)
    try:
        watch.connect()
        root = control.ask(
            home, requests.SendFlight(target=target, message=message, flags=flags, attended=ask)
        )["itinerary"]
        if not as_json:
            print(root, flush=True)
        with Progress() as progress:
            commentary = Commentary(home, root, progress, attended=ask)
            try:
                status = watch.follow(commentary)
            except KeyboardInterrupt:
                progress.note("Cancelling…", "yellow")
                watch.cancel(commentary)
                raise
    finally:
        watch.close()
    if as_json:
        output.data(status)
    return 0 if all(itinerary["state"] == "succeeded" for itinerary in status["itineraries"]) else 1


class Watch:
    """The board of an engine, which is started when none runs and again when it dies."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._starter: Starter | None = None
        self._restarts = 0
        self._board = Board()

    def connect(self) -> None:
        if not is_running(self._home):
            self._starter = Starter(self._home, "run")
            self._starter.wait_until_open()
        self._subscribe()

    def _subscribe(self) -> None:
        self._updates = control.stream(self._home, requests.WatchBoard(topics=_TOPICS, stay=True))
        self._board = Board()
        self._advance()

    def _advance(self) -> bool:
        """Take the next update. False when the engine has hung up."""
        with suppress(NoAnswer):
            if (update := next(self._updates, None)) is not None:
                self._board.apply(update)
                return True
        return False

    def follow(self, commentary: Commentary) -> views.Status:
        """Report progress until the itinerary and all that it spawned have ended, and return their status."""
        while True:
            commentary.tell(self._board)
            if self._board.ended or commentary.is_over():
                # The board may trail the store, which has the last word on whether more was spawned.
                status = self._status(commentary)
                if not _flying(status):
                    return status
                if self._board.ended:
                    raise TowerError(
                        self._board.failure
                        or "the engine was stopped with this work unfinished; the next one resumes it"
                    )
            if not self._advance():
                self._recover(commentary)

    def cancel(self, commentary: Commentary) -> None:
        while flying := _flying(self._status(commentary)):
            for itinerary in flying:
                with suppress(Refused):  # It has just ended by itself.
                    control.ask(self._home, requests.CancelWork(id=itinerary))
            time.sleep(0.1)
        with suppress(NoEngine):
            self._subscribe()
            commentary.tell(self._board)

    def close(self) -> None:
        self._updates = iter(())  # An engine stays for as long as it is watched.
        if self._starter is None:
            return
        self._starter.let_go()
        try:
            self._starter.process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            output.tell("The engine has other work, and ends when that is done.", "dim")

    def _status(self, commentary: Commentary) -> views.Status:
        try:
            return reach.query(self._home, requests.GetStatus(itineraries=[commentary.root]))
        except NoAnswer:
            self._recover(commentary)
            return self._status(commentary)

    def _recover(self, commentary: Commentary) -> None:
        if self._restarts == _RESTARTS:
            raise TowerError(
                f"the engine keeps dying; its log is {self._home.log}. The runs are frozen: "
                f"the next engine resumes them, or `{reach.command_line(self._home, 'stop --now')}` ends them"
            )
        self._restarts += 1
        commentary.progress.note("The engine has gone. Its runs are frozen until one is back.", "yellow")
        if self._starter:
            self.close()
        else:
            # Its screen or its service manager has the first chance, as their engine fires the triggers.
            deadline = time.monotonic() + _GRACE
            while time.monotonic() < deadline:
                time.sleep(0.2)
                if is_running(self._home):
                    break
        self.connect()
        commentary.progress.note("An engine is back.")


def _flying(status: views.Status) -> list[str]:
    return [itinerary["id"] for itinerary in status["itineraries"] if itinerary["state"] == "flying"]
