"""Base classes for panes, which have a border and a filter, and redraw only when their topics change."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget

from tower.protocol.errors import TowerError
from tower.protocol.requests import Request
from tower.text import one_line
from tower.ui.desk import Desk
from widgets.lines import Lines
from widgets.spans import Line, text_of
from widgets.table_view import Column, Row, TableView
from widgets.text_view import TextView
from widgets.workers import in_background

R = TypeVar("R")


class Pane(Widget):
    TITLE: ClassVar[str]
    HELP: ClassVar[str]
    TOPICS: ClassVar[frozenset[str]]
    FILTERS: ClassVar[bool] = False
    SELECTS: ClassVar[bool] = False
    """Its selection decides what other panes of its view show, so it is redrawn even while hidden."""

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self.filter = ""
        self.border_title = Content(self.TITLE)
        self._caption = ("", "")
        self._fetched: object = None
        self._fetching = False

    @abstractmethod
    def redraw(self) -> None: ...

    def tick(self) -> None:
        """Called instead of `redraw` when only the time has changed."""
        self.redraw()

    def take_focus(self) -> None:
        self.screen.set_focus(self.query(Lines).first())

    def set_filter(self, text: str) -> None:
        self.filter = text
        self.redraw()

    def select(self, key: str) -> None:
        """Go to a row, in a pane that has rows."""

    def caption(self, *facts: str, subject: str = "") -> None:
        """Set the border's title to `subject` and its subtitle to `facts`."""
        title = f"{self.TITLE}: {subject}" if subject else self.TITLE
        note = " · ".join(filter(None, (f"/{self.filter}" if self.filter else "", *facts)))
        if (title, note) != self._caption:
            self._caption = title, note
            self.border_title, self.border_subtitle = Content(one_line(title)), Content(one_line(note))

    def hint(self, before: str, key: str, after: str) -> Line:
        return [(before, "muted"), (self.desk.key(key), "accent-strong"), (after, "muted")]

    def fetch(self, version: object, take: Callable[[R], None], request: Request[R]) -> None:
        """Request data that is not on the board, unless this version is cached or a request is in progress."""

        async def fetch() -> None:
            take(await self.desk.link.ask(request))

        self.load((version, vars(request)), fetch)

    def load(self, version: object, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` in the background and then redraw, unless it has run for this version or is running."""
        wanted = (self.desk.link.restarts, version)
        if wanted == self._fetched or self._fetching or self.desk.board.summary is None:
            return

        async def load() -> None:
            try:
                await work()
            except TowerError:
                return  # A banner reports the outage, and reconnecting redraws everything.
            finally:
                self._fetching = False
            self._fetched = wanted
            self.redraw()

        self._fetching = True
        in_background(self, load)

    @property
    def last_event(self) -> int:
        summary = self.desk.board.summary
        return summary["last_event"] if summary else 0


class TextPane(Pane):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.document = TextView()

    def compose(self) -> ComposeResult:
        yield self.document


class TablePane(Pane):
    COLUMNS: ClassVar[Sequence[Column]]
    FILTERS = True

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.table = TableView(self.COLUMNS, self.row)

    def compose(self) -> ComposeResult:
        yield self.table

    @abstractmethod
    def row(self, key: str) -> Row:
        """Build a row at paint time. The board may have changed by then, so use the data that `redraw` saved."""

    def text(self, key: str) -> str:
        """Return the text that the filter searches."""
        return " ".join(map(text_of, self.row(key)))

    def matches(self, text: str) -> bool:
        folded = text.casefold()
        return all(word in folded for word in self.filter.casefold().split())

    def filtered(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if self.matches(self.text(key))] if self.filter else list(keys)

    def show(self, keys: Sequence[str], *when_empty: Line) -> None:
        if self.filter:
            when_empty = (self.hint("Nothing matches. ", "pane.back", " shows everything."),)
        self.table.when_empty(*when_empty)
        self.table.show(keys)

    def select(self, key: str) -> None:
        if key in self.table.keys:
            self.table.select(key)

    def on_table_view_moved(self) -> None:
        self.refresh_bindings()

    async def on_table_view_chosen(self) -> None:
        await self.run_action("open")
