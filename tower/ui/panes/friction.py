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
from widgets.spans import Paragraph, Span, spread
from widgets.sparkline import Sparkline
from widgets.text_view import TextView
from widgets.tones import Tone

_GAP = 3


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
        signals, agents = (
            self._counts["by_signal"],
            {f"by {agent}": n for agent, n in self._counts["by_agent"].items()},
        )
        left = max(map(len, signals), default=0) + 4
        if width - left - _GAP < 12:
            return [Paragraph(row) for row in _tally(signals, width, "") + _tally(agents, width, "muted")]
        left = max(left, min((width - _GAP) // 2, 30))
        columns = _tally(signals, left, ""), _tally(agents, min(width - left - _GAP, 30), "muted")
        blank: list[Span] = [(" " * left, "")]
        return [
            Paragraph([*(signal or blank), (" " * _GAP, ""), *(agent or ())])
            for signal, agent in zip_longest(*columns)
        ]

    def action_vary(self) -> None:
        windows = [*words.WINDOWS, *words.WINDOWS]
        self.window = windows[windows.index(self.window) + 1]
        self.redraw()


def _tally(counts: Mapping[str, int], width: int, tone: Tone) -> list[list[Span]]:
    return [
        spread(words.cell(name, tone), [(str(number), tone or "warn")], width)
        for name, number in counts.items()
    ]
