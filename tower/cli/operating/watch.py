"""Following work on an engine's board until it ends, for `tower run` and `tower tasks run`."""

import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from tower.cli import output, reach
from tower.cli.operating.commentary import Commentary
from tower.client import control
from tower.client.board import Board
from tower.client.start import Starter, is_running
from tower.protocol import requests
from tower.protocol.errors import NoAnswer, NoEngine, Refused, TowerError
from tower.protocol.home import Home

if TYPE_CHECKING:
    from tower.protocol.fields import Attendance

_TOPICS = [
    *("summary", "factory", "cluster", "itineraries", "runs", "flights", "refusals"),
    *("prompts", "questions", "tasks", "merge_queues"),
]
_RESTARTS = 3
_GRACE = 5.0
"""How long an engine that is not ours has to come back, and one that is ours to end."""


class Watch:
    """The board of an engine, which is started when none runs and again when it dies.

    With `backlog`, the engine also starts waiting tasks for as long as it is watched.
    """

    def __init__(self, home: Home, *, backlog: "Attendance | None" = None) -> None:
        self.began = time.time()
        self._home = home
        self._backlog = backlog
        self._starter: Starter | None = None
        self._restarts = 0
        self._board = Board()

    def __enter__(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            self._connect()
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        self._close()

    def follow(self, commentary: Commentary, is_over: Callable[[Board], bool]) -> None:
        """Report progress until the work is over. An interrupt cancels what has begun under this watch."""
        try:
            while not self._look(commentary, is_over):
                if not self._advance():
                    self._recover(commentary)
        except KeyboardInterrupt:
            commentary.progress.note("Cancelling…", "yellow")
            self._cancel(commentary)
            raise

    def _look(self, commentary: Commentary, is_over: Callable[[Board], bool]) -> bool:
        commentary.tell(self._board)
        with suppress(NoAnswer):  # The stream shows next that the engine has gone.
            if is_over(self._board):
                return True
        if self._board.ended:
            raise TowerError(
                self._board.failure
                or "the engine was stopped with this work unfinished; the next one resumes it"
            )
        return False

    def _connect(self) -> None:
        if not is_running(self._home):
            self._starter = Starter(self._home, "run")
            self._starter.wait_until_open()
        self._subscribe()

    def _subscribe(self) -> None:
        request = requests.WatchBoard(topics=_TOPICS, stay=True, backlog=self._backlog)
        self._updates = control.stream(self._home, request)
        self._board = Board()
        self._advance()

    def _advance(self) -> bool:
        """Take the next update. False when the engine has hung up."""
        with suppress(NoAnswer):
            if (update := next(self._updates, None)) is not None:
                self._board.apply(update)
                return True
        return False

    def _cancel(self, commentary: Commentary) -> None:
        self._backlog = None  # or each cancelled attempt would make room for another
        cancelled: set[str] = set()
        with suppress(NoEngine):
            while unfinished := self._unfinished(commentary, cancelled):
                for itinerary in unfinished:
                    with suppress(Refused):  # It has just ended by itself.
                        control.ask(self._home, requests.CancelWork(id=itinerary))
                cancelled.update(unfinished)
                time.sleep(0.1)

    def _unfinished(self, commentary: Commentary, cancelled: set[str]) -> list[str]:
        """The itineraries begun under this watch that fly, or that a check or another attempt has yet to follow."""
        self._subscribe()  # An old stream may trail the store.
        commentary.tell(self._board)
        tasks = (task for task in commentary.tasks.values() if task["state"] in ("working", "waiting"))
        followed = {id for task in tasks for id in task["itineraries"][-1:]} - cancelled
        ours = (row for row in commentary.itineraries.values() if row["started_at"] >= self.began)
        return [row["id"] for row in ours if row["state"] == "flying" or row["id"] in followed]

    def _close(self) -> None:
        self._updates = iter(())  # An engine stays for as long as it is watched.
        if self._starter is None:
            return
        self._starter.let_go()
        try:
            self._starter.process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            output.tell("The engine has other work, and ends when that is done.", "dim")

    def _recover(self, commentary: Commentary) -> None:
        if self._restarts == _RESTARTS:
            raise TowerError(
                f"the engine keeps dying; its log is {self._home.log}. The runs are frozen: "
                f"the next engine resumes them, or `{reach.command_line(self._home, 'stop --now')}` ends them"
            )
        self._restarts += 1
        commentary.progress.note("The engine has gone. Its runs are frozen until one is back.", "yellow")
        if self._starter:
            self._close()
        else:
            # Its screen or its service manager has the first chance, as their engine fires the triggers.
            deadline = time.monotonic() + _GRACE
            while time.monotonic() < deadline:
                time.sleep(0.2)
                if is_running(self._home):
                    break
        self._connect()
        commentary.progress.note("An engine is back.")
