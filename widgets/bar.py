"""A one-line bar of items that drops the least important ones when it is too narrow."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from widgets.inks import paint
from widgets.spans import Line, Span, spread, width_of

_SHORTEST = 56


class Item(NamedTuple):
    line: Line
    rank: int = 0
    """Items with the lowest rank are dropped first; among equals, the last one."""
    action: str | None = None
    """The action that a click runs."""
    right: bool = False
    elastic: bool = False
    """Truncate this item before dropping any. Only valid for the last item on the left."""


class Bar(Widget):
    DEFAULT_CSS = "Bar { height: 1; }"

    def __init__(self, *, gap: int = 2, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items: Sequence[Item] = ()
        self.gap = gap

    def show(self, items: Sequence[Item]) -> None:
        if items != self.items:
            self.items = items
            self.refresh()

    def _sides(self) -> tuple[list[Item], list[Item]]:
        items = list(self.items)
        while len(items) > 1 and self._least_width(items) > self.size.width:
            items.remove(min(reversed(items), key=lambda item: item.rank))
        return [item for item in items if not item.right], [item for item in items if item.right]

    def _least_width(self, items: Sequence[Item]) -> int:
        give = sum(max(width_of(item.line) - _SHORTEST, 0) for item in items if item.elastic)
        return width_of(self._join(items)) - give

    def _join(self, items: Sequence[Item]) -> list[Span]:
        return [span for item in items for span in ((" " * self.gap, ""), *item.line)][1:]

    def render_line(self, y: int) -> Strip:
        left, right = self._sides()
        return paint(self, spread(self._join(left), self._join(right), self.size.width), self.size.width)

    async def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        left, right = self._sides()
        for x, side in ((self.size.width - width_of(self._join(right)), right), (0, left)):
            for item in side:
                if item.action and x <= at.x < x + width_of(item.line):
                    await self.run_action(item.action)
                    return
                x += width_of(item.line) + self.gap
