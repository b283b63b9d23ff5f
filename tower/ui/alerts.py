"""Alerts the operator: rings the bell, sets the terminal's title, and opens a prompt or the summary when idle."""

from typing import Any

from textual.app import App
from textual.timer import Timer

from tower.text import one_line
from tower.ui.desk import Desk
from tower.ui.dialogs.gate import GatePrompt
from tower.ui.main_screen import MainScreen
from tower.ui.waiting.news import TaskNews, announcement
from tower.ui.waiting.summary import SummaryDialog
from tower.ui.waits import OF_STEERING, OF_TASKS

QUIET_FOR = 1.0
"""Seconds without a key before a prompt may open by itself."""
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class Alerts:
    def __init__(self, app: App[Any], desk: Desk, main: MainScreen) -> None:
        self.title = ""
        self._app = app
        self._desk = desk
        self._main = main
        self._rung: set[str] = set()
        self._offered: set[str] = set()
        """Prompts that were already shown. Each opens automatically only once, so that Later is respected."""
        self._news = TaskNews(desk, self._offer)
        self._restarts = 0
        self._quiet: Timer | None = None

    def review(self, topics: frozenset[str]) -> None:
        waiting = {wait.key for wait in self._main.waiting if wait.kind not in (*OF_TASKS, *OF_STEERING)}
        needy = self._news.look() if "tasks" in topics and self._desk.board.summary else []
        if needy and self._main.deck.view != "tasks":
            self._desk.say(announcement(needy))
        if needy or waiting - self._rung:
            self._app.bell()
        self._rung = waiting
        if self._restarts != self._desk.link.restarts:
            self._restarts = self._desk.link.restarts
            self._desk.say("The engine crashed, and has been started again. It has adopted its runs.")
        self._set_title(len(self._main.waiting))
        self._offer()

    def note_activity(self) -> None:
        if self._quiet is not None:
            self._quiet.stop()
        self._quiet = self._app.set_timer(QUIET_FOR, self._fell_quiet)

    def close(self) -> None:
        if self.title:
            self._write(_RESTORE_TITLE)

    def _fell_quiet(self) -> None:
        self._quiet = None
        self._offer()

    def _offer(self) -> None:
        if self._news.is_fetching or not self._app.is_running:
            return
        prompts, main = set(self._desk.board.prompts), self._main
        is_free = self._quiet is None and main.focused is not main.field
        # The summary lists the prompts that already wait, so only a later one opens over it.
        if is_free and self._app.screen is main and (summary := self._news.take_summary()):
            self._offered = prompts
            self._app.push_screen(summary)
        in_use = not is_free or not (self._app.screen is main or isinstance(self._app.screen, SummaryDialog))
        if any(isinstance(screen, GatePrompt) for screen in self._app.screen_stack):
            self._offered = prompts
        elif prompts - self._offered and not in_use and not self._desk.stopped:
            self._offered = prompts
            self._app.push_screen(GatePrompt(self._desk))

    def _set_title(self, waiting: int) -> None:
        factory = self._desk.board.factory
        marks = ("GROUND STOP" * self._desk.stopped, f"{waiting} waiting" if waiting else "")
        title = " · ".join(
            (*filter(None, marks), one_line(f"Tower {factory['name'] if factory else ''}", 60))
        )
        if title != self.title:
            self._write(f"{'' if self.title else _SAVE_TITLE}\x1b]2;{title}\x07")
            self.title = title

    def _write(self, sequence: str) -> None:
        # Textual has no API for the title, so write to the driver, as its own `bell` does.
        if (driver := self._app._driver) is not None:
            driver.write(sequence)
