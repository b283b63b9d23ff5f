"""The pane that shows friction over time, by signal and by agent."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from tower.protocol import requests
from tower.protocol.views import FrictionSummary
from tower.ui import words
from tower.ui.desk import TIME, Desk
from tower.ui.keys import bind
from tower.ui.panes.base import Pane
from widgets.spans import Line, Paragraph, fit, spread, width_of
from widgets.sparkline import Sparkline
from widgets.text_view import TextView

_RULE: Line = [(" │ ", "track")]
_NARROWEST, _WIDEST = 11, 26


class FrictionPane(Pane):
    TITLE = "Friction"
    HELP = "Refusals, collisions, failures and waits that came to nothing. The newest are at the right."
    TOPICS = frozenset({"summary", TIME})
    BINDINGS: ClassVar[list[BindingType]] = [bind("pane.vary", "vary", "Window")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.window = next(iter(words.WINDOWS))
        self.sparkline, self.breakdown = Sparkline(), TextView()
        self._counts: FrictionSummary = {"buckets": [], "by_signal": {}, "by_agent": {}}

    def compose(self) -> ComposeResult:
        yield self.sparkline
        yield self.breakdown

    def on_resize(self) -> None:
        self.sparkline.styles.height = min(max(self.size.height // 3, 1), 8)
        self.redraw()

    def redraw(self) -> None:
        summary, counts, width = self.desk.board.summary, self._counts, self.size.width - 2
        seconds, total = words.WINDOWS[self.window], sum(counts["buckets"])
        if summary and width > 0:
            column = int(self.desk.now() * width / seconds) if total else 0
            version = (summary["last_friction"], column)
            self.fetch(version, self._take, requests.SummariseFriction(since=seconds, buckets=width))
        self.sparkline.show(counts["buckets"])
        self.breakdown.when_empty([("All is smooth.", "")], [("Refusals would show here.", "muted")])
        self.breakdown.show(self._rows(width))
        self.caption(f"{total or 'none'} in {self.window}")

    def _take(self, counts: FrictionSummary) -> None:
        self._counts = counts

    def _rows(self, width: int) -> list[Paragraph]:
        """Lay out the signals beside the agents if both fit, otherwise above them."""
        signals = {name.replace("_", " "): number for name, number in self._counts["by_signal"].items()}
        agents = self._counts["by_agent"]
        if not signals:
            return []
        left = max(map(len, signals)) + 4
        if width - left - width_of(_RULE) < _NARROWEST:
            rows = [*_table("SIGNAL", signals, width), *_table("AGENT", agents, width)]
            return [Paragraph(row) for row in rows]
        left = max(left, min((width - width_of(_RULE)) // 2, _WIDEST))
        right = min(width - left - width_of(_RULE), _WIDEST)
        pairs = zip_longest(_table("SIGNAL", signals, left), _table("AGENT", agents, right), fillvalue=())
        return [Paragraph([*fit(signal, left), *_RULE, *agent]) for signal, agent in pairs]

    def action_vary(self) -> None:
        windows = [*words.WINDOWS, *words.WINDOWS]
        self.window = windows[windows.index(self.window) + 1]
        self.redraw()


def _table(title: str, counts: Mapping[str, int], width: int) -> list[Line]:
    rows = (spread(words.cell(name), [(str(number), "warn")], width) for name, number in counts.items())
    return [[(title, "faint")], *rows] if counts else []
