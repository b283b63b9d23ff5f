"""The pane that lists events, newest first."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual.binding import BindingType

from tower.protocol import requests
from tower.ui import words
from tower.ui.desk import AGENT, Desk
from tower.ui.dialogs import details
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane
from widgets.spans import Span
from widgets.table_view import Column, Row

_KEPT = 2000
_TROUBLE = ("refused", "denied", "given_up", "broken", "aborted", "dry", "silent", "paused")


class EventsPane(TablePane):
    TITLE = "Events"
    HELP = f"The newest {_KEPT:,} events. `tower events` prints them all."
    TOPICS = frozenset({"summary", AGENT})
    KINDS: ClassVar[tuple[str, ...]] = ()
    WHEN_EMPTY = "Nothing has happened yet."
    COLUMNS: ClassVar[Sequence[Column]] = (
        Column("TIME", 12),
        Column("KIND", 20),
        Column("FACTS", 10, grow=1),
    )
    BINDINGS: ClassVar[list[BindingType]] = [bind("pane.open", "open")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.events: dict[str, dict[str, Any]] = {}

    def row(self, key: str) -> Row:
        event = self.events[key]
        facts: list[Span] = []
        for name, value in sorted(details.facts(event).items(), key=lambda fact: fact[0] in details.IDS):
            facts += [
                (f"{name} ", "faint"),
                words.span(value, "muted" if name in details.IDS else ""),
                ("  ", ""),
            ]
        return [
            [(words.clock(event["at"], self.desk.now()), "faint")],
            [(event["kind"], "warn" if event["kind"].endswith(_TROUBLE) else "accent")],
            facts,
        ]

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
        self.show(self.filtered(keys), [(self.WHEN_EMPTY, "muted")])
        self.caption()

    def _take(self, events: list[dict[str, Any]]) -> None:
        everything = (*self.events.values(), *sorted(events, key=lambda event: event["id"]))
        self.events = {str(event["id"]): event for event in everything[-_KEPT:]}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.table.selected is not None

    def action_open(self) -> None:
        self.app.push_screen(details.event(self.desk, self.events[self.table.selected or ""]))
