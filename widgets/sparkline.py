"""A bar chart of counts over time."""

from collections.abc import Sequence
from math import ceil

from textual.strip import Strip
from textual.widget import Widget

from widgets.inks import paint
from widgets.spans import Span
from widgets.tones import Tone

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LOWEST_PEAK = 4
"""The minimum of the scale, so that a single event does not fill the whole height."""


class Sparkline(Widget):
    """Draws one column per count, newest on the right. Textual's own sparkline draws zero like a small count."""

    counts: Sequence[int] = ()

    def show(self, counts: Sequence[int]) -> None:
        if counts != self.counts:
            self.counts = counts
            self.refresh()

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        counts = ([0] * width + list(self.counts))[-width:]
        peak = max([_LOWEST_PEAK, *counts])
        below = (height - 1 - y) * 8
        line: list[Span] = []
        for count in counts:
            eighths = min(max(ceil(count / peak * height * 8) - below, 0), 8)
            tone: Tone = "warn" if count * 2 > peak else "warn-fading"
            line.append((_EIGHTHS[eighths], tone) if count or below else ("_", "track"))
        return paint(self, line, width)
