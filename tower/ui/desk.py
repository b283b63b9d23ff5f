"""State shared by the whole screen: the board, the clock, the key map and requests to the engine."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from textual.app import App

from tower.client.board import Board
from tower.protocol.errors import TowerError
from tower.protocol.requests import Request
from tower.protocol.views import PipelineRow
from tower.text import plain
from tower.ui import keys
from tower.ui.link import Link
from tower.ui.review import Review
from widgets.workers import in_background

TIME = "time"
AGENT, RUN, SERVICE, NODE, TASK, COMMENTS = CHOICES = ("agent", "run", "service", "node", "task", "comments")
"""Redraw topics in addition to the board's: a clock tick, or a change that the operator made."""
R = TypeVar("R")


class Desk:
    def __init__(
        self,
        app: App[Any],
        link: Link,
        now: Callable[[], float],
        keymap: Mapping[str, str],
        changed: Callable[[frozenset[str]], None],
    ) -> None:
        self.link = link
        self.now = now
        self.agent: str | None = None
        """The agent selected on the route map. The other panes are filtered to it."""
        self.run: str | None = None
        self.service: str | None = None
        """`run` and `service` select whose output is shown."""
        self.node: str | None = None
        self.task: str | None = None
        self.review = Review()
        self.answers: dict[str, str] = {}
        """The unsent answer to each question."""
        self.changed = changed
        """Schedules a redraw of some topics."""
        self._app = app
        self._keymap = keymap

    @property
    def board(self) -> Board:
        return self.link.board

    @property
    def stopped(self) -> bool:
        return bool(self.board.summary and self.board.summary["ground_stop"])

    @property
    def pipelines(self) -> list[PipelineRow]:
        return self.board.factory["pipelines"] if self.board.factory else []

    def task_title(self, id: str | None) -> str | None:
        return self.board.tasks[id]["title"] if id and id in self.board.tasks else id

    def keys(self, id: str) -> list[str]:
        return keys.written(self._keymap.get(id) or keys.KEYS[id].keys)

    def key(self, id: str) -> str:
        return self.keys(id)[0]

    def choose(self, **choices: str | None) -> None:
        if any(getattr(self, name) != value for name, value in choices.items()):
            vars(self).update(choices)
            self.changed(frozenset(choices))

    def say(self, words: str, *, trouble: bool = False, seconds: float | None = None) -> None:
        text = plain(words)[:600]
        self._app.notify(
            text[:1].upper() + text[1:],
            severity="error" if trouble else "information",
            markup=False,
            timeout=seconds,
        )

    def do(self, request: Request[R], then: str | Callable[[R], object] | None = None) -> None:
        """Send a request in the background. On success, show `then`, or call it with the result."""
        self.attempt(partial(self.link.ask, request), then)

    def attempt(
        self, work: Callable[[], Awaitable[R]], then: str | Callable[[R], object] | None = None
    ) -> None:
        async def attempt() -> None:
            try:
                result = await work()
            except TowerError as error:
                self.say(error.message, trouble=True)
            else:
                if isinstance(then, str):
                    self.say(then)
                elif then is not None:
                    then(result)

        in_background(self._app, attempt)
