"""The pane that lists events, newest first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from textual.binding import BindingType

from tower.amounts import count, dollars
from tower.protocol import requests
from tower.ui import words
from tower.ui.desk import AGENT, Desk
from tower.ui.dialogs import details
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane
from widgets.spans import Span
from widgets.table_view import Column, Row
from widgets.tones import Tone

_KEPT = 2000
_TROUBLE = (
    "refused", "denied", "held", "given_up", "broken", "aborted", "engaged", "dry", "silent", "paused",
    "failed", "lost", "unfit",
)  # fmt: skip
_SUBJECTS = ("agent", "from", "task", "node", "runner", "pipeline", "into", "service", "itinerary")
"""The fields that can say what an event is about, best first."""
_PROSE = ("title", "why", "fault", "detail", "note", "join")
_IDS = ("run", "itinerary", "task", "flight", "flights", "service", "grant", "help", "commit", "repository")
TIME_OF_DAY = Column("TIME", 8)
_DATE_AND_TIME = Column("TIME", 12)


class EventsPane(TablePane):
    TITLE = "Events"
    HELP = f"The newest {_KEPT:,} events. `tower events` prints them all."
    TOPICS = frozenset({"summary", AGENT})
    KINDS: ClassVar[tuple[str, ...]] = ()
    WHEN_EMPTY = "Nothing has happened yet."
    COLUMNS: ClassVar[Sequence[Column]] = (
        TIME_OF_DAY,
        Column("KIND", 20),
        Column("ABOUT", 10, grow=1),
        Column("FACTS", 26, grow=9),
    )
    BINDINGS: ClassVar[list[BindingType]] = [bind("pane.open", "open")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.events: dict[str, dict[str, Any]] = {}

    def row(self, key: str) -> Row:
        event = self.events[key]
        facts = details.facts(event)
        subject = next((name for name in _SUBJECTS if name in facts), None)
        about = self._named(subject, facts.pop(subject)) if subject else ""
        return [
            [(words.clock(event["at"], self.desk.now()), "faint")],
            [(event["kind"], _tone(event))],
            words.cell(about),
            list(_spans(facts)),
        ]

    def _named(self, field: str, id: str) -> str:
        """Name a task by its key or title and an itinerary by its pipeline, while they are on the board."""
        board = self.desk.board
        if field == "itinerary" and (flown := board.itineraries.get(id)):
            return (
                self._named("task", flown["task"]) if flown["task"] else flown["pipeline"] or flown["entry"]
            )
        if field == "task" and (task := board.tasks.get(id)):
            return task["key"] or task["title"]
        return id

    def text(self, key: str) -> str:
        return " ".join((super().text(key), *details.facts(self.events[key]).values()))

    def redraw(self) -> None:
        after = int(next(reversed(self.events), 0))
        self.fetch(
            self.last_event,
            self._take,
            requests.ReadEvents(after=after, kinds=list(self.KINDS), limit=_KEPT, newest=True),
        )
        agent = self.desk.agent
        keys = (
            key
            for key, event in reversed(self.events.items())
            if agent is None or agent in (event.get("agent"), event.get("from"), event.get("to"))
        )
        now = self.desk.now()
        oldest = next((event["at"] for event in self.events.values()), now)
        has_dates = len(words.clock(oldest, now)) > TIME_OF_DAY.width
        self.table.columns = (_DATE_AND_TIME if has_dates else TIME_OF_DAY, *self.COLUMNS[1:])
        self.show(shown := self.filtered(keys), [(self.WHEN_EMPTY, "muted")])
        self.caption(count(len(shown), "event") if shown else "")

    def _take(self, events: list[dict[str, Any]]) -> None:
        everything = (*self.events.values(), *sorted(events, key=lambda event: event["id"]))
        self.events = {str(event["id"]): event for event in everything[-_KEPT:]}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.table.selected is not None

    def action_open(self) -> None:
        self.app.push_screen(details.event(self.desk, self.events[self.table.selected or ""]))


def _tone(event: Mapping[str, Any]) -> Tone:
    if words.symbol(event.get("state", ""))[1] == "bad":
        return "bad"
    return "warn" if event["kind"].endswith(_TROUBLE) else "muted"


def _spans(facts: Mapping[str, str]) -> Iterator[Span]:
    """Format an event's fields, with the outcome and its cause first and the ids last."""
    for name in sorted(facts, key=lambda name: (name != "state", name not in _PROSE, name in _IDS)):
        value = facts[name]
        if name == "state":
            yield from words.state(value)
        elif name in _PROSE:
            yield words.span(value)
        elif name.endswith("usd"):
            yield dollars(float(value)), ""
        elif value in ("0", "False"):
            continue
        elif name in _IDS:
            yield words.span(value, "faint")
        else:
            yield from ((f"{name} ", "faint"), words.span(value))
        yield "  ", ""
