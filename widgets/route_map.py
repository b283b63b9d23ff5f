"""A graph widget that is laid out once and recoloured when its state changes."""

import asyncio
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

from rich.cells import cell_len
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from widgets.inks import paint
from widgets.lines import Lines
from widgets.route_layout import BADGE, Drawing, Graph, Piece, diagrams, listing
from widgets.spans import Span, both_ends, fit
from widgets.tones import Tone
from widgets.workers import in_background

LinkTone = Literal["accent", "accent-faded", "bad"]

_HEAVY = str.maketrans("─│┄┆", "━┃┅┇")
_CUT = str.maketrans("►◄▲▼", "✗✗✗✗")


class Badge(NamedTuple):
    mark: str = "○"
    tone: Tone = "faint"
    busy: bool = False


class RouteMap(Lines):
    """Shows the first drawing that fits, or a list if none does."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "move(-1)", show=False),
        Binding("right", "move(1)", show=False),
    ]

    class Clicked(Message):
        """Posted when a node is clicked."""

    class CursorMoved(Message):
        """Posted when a key moves the cursor."""

    class LaidOut(Message):
        """Posted when layout finishes, which may change the result of `size_within`."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()
        self._diagrams: list[Drawing] = []
        self._drawing = Drawing([], 0)
        self._cursor = 0
        self._badges: Mapping[str, Badge] = {}
        self._links: Mapping[tuple[str, str], LinkTone] = {}
        self._chosen: str | None = None

    @property
    def selected(self) -> str | None:
        return self.graph.nodes[self._cursor] if self.graph.nodes else None

    def show(self, graph: Graph) -> None:
        if graph != self.graph:
            self.graph, self._cursor, self._diagrams = graph, 0, []
            self._choose_drawing()
            in_background(self, self._lay_out, exclusive=True)

    def light(
        self, badges: Mapping[str, Badge], links: Mapping[tuple[str, str], LinkTone], chosen: str | None
    ) -> None:
        """Recolour the graph. Links with a tone are drawn heavy, and `bad` ones end in a cross."""
        if (badges, links, chosen) != (self._badges, self._links, self._chosen):
            self._badges, self._links, self._chosen = badges, links, chosen
            self.refresh()

    def size_within(self, room: Size) -> Size:
        best = self._best(room)
        return Size(best.width, len(best.rows))

    async def _lay_out(self) -> None:
        self._diagrams = await asyncio.to_thread(diagrams, self.graph)
        self._choose_drawing()
        self.post_message(self.LaidOut())

    def _best(self, room: Size) -> Drawing:
        fitting = (d for d in self._diagrams if d.width <= room.width and len(d.rows) <= room.height)
        return next(fitting, None) or listing(self.graph, room.width)

    def _choose_drawing(self) -> None:
        self._drawing = self._best(Size(self.room, self.size.height))
        self.virtual_size = Size(0, len(self._drawing.rows))
        self.refresh()

    def on_resize(self) -> None:
        self._choose_drawing()

    def _margin(self) -> Size:
        spare = Size(self.room, self.size.height) - (self._drawing.width, len(self._drawing.rows))
        return Size(spare.width // 2, spare.height // 2)

    def action_move(self, by: int) -> None:
        self._cursor = max(min(self._cursor + by, len(self.graph.nodes) - 1), 0)
        for y, row in enumerate(self._drawing.rows):
            if any(piece.part == "name" and piece.of == self._cursor for piece in row):
                self.scroll_to(y=y - self.size.height // 2, animate=False)
        self.post_message(self.CursorMoved())
        self.refresh()

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * len(self.graph.nodes))

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        x, y = at + self.scroll_offset - self._margin()
        for piece in self._drawing.rows[y] if 0 <= y < len(self._drawing.rows) else ():
            if 0 <= x < cell_len(piece.text) and piece.part in ("name", "box"):
                self._cursor = piece.of
                self.post_message(self.Clicked())
                self.refresh()
            x -= cell_len(piece.text)

    def render_line(self, y: int) -> Strip:
        if not self.graph.nodes:
            return self.render_empty(y)
        left, top = self._margin()
        index = y + self.scroll_offset.y - top
        row = self._drawing.rows[index] if 0 <= index < len(self._drawing.rows) else []
        return paint(
            self, [(" " * left, ""), *(span for piece in row for span in self._ink(piece))], self.room
        )

    def _ink(self, piece: Piece) -> list[Span]:
        if piece.part == "space":
            return [(piece.text, "faint")]
        if piece.part in ("link", "link-name"):
            return [self._ink_link(piece)]
        node = self.graph.nodes[piece.of]
        badge = self._badges.get(node, Badge())
        if piece.part == "box":
            return [(piece.text, badge.tone if badge.busy else "faint")]
        room = len(piece.text) - BADGE - 1
        name = fit(both_ends([(node, "strong" if badge.busy else "")], room), room)
        spans = [*fit([(badge.mark + " ", badge.tone)], BADGE, right=True), *name, (" ", "")]
        if node == self._chosen:
            spans = [(text, "accent-pill") for text, _ in spans]
        elif self.has_focus and piece.of == self._cursor:
            spans = [(text, "cursor") for text, _ in spans]
        return spans

    def _ink_link(self, piece: Piece) -> Span:
        source, target, _ = self.graph.links[piece.of]
        tone = self._links.get((source, target))
        if piece.part == "link-name":
            return piece.text, _name_tone(tone)
        if tone is None:
            return piece.text, "faint"
        return piece.text.translate(_CUT if tone == "bad" else _HEAVY), tone


def _name_tone(link: LinkTone | None) -> Tone:
    """The tone of a link's target in the list form, which has no line to colour."""
    match link:
        case None:
            return "muted"
        case "accent":
            return "accent-strong"
        case "accent-faded":
            return "accent-fading"
        case "bad":
            return "bad-strong"
