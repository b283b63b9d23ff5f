"""The audit view: session grants, labelled files and the gate's decisions."""

from typing import ClassVar

from textual.binding import BindingType

from tower.protocol import requests, views
from tower.rules.calls import DESTROY
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import confirm
from tower.ui.dialogs.details import clear_labels
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane
from tower.ui.panes.events import TIME_OF_DAY, EventsPane
from widgets.spans import Line, Span, end_of
from widgets.table_view import Column, Row

_OUTCOMES: dict[str, Span] = {
    "gate.allowed": ("✓ allowed", "good"),
    "gate.denied": ("✗ denied", "bad"),
    "gate.held": ("◆ held", "warn"),
    "gate.withdrawn": ("○ withdrawn", "muted"),
}
_DECIDERS = {"operator": "you", "once": "you, once", "session": "you, session", "always": "you, always"}


class GrantsPane(TablePane):
    TITLE = "Session grants"
    HELP = "What you have allowed for this session. A grant ends with the engine, unless it is written as a rule."
    TOPICS = frozenset({"grants"})
    COLUMNS = (Column("COVERS", 10, grow=1), Column("ID", 10, needs=90))
    BINDINGS: ClassVar[list[BindingType]] = [bind("audit.revoke", "revoke"), bind("audit.save", "save")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._grants: dict[str, views.GrantRow] = {}

    def row(self, key: str) -> Row:
        return [words.cell(self._grants[key]["covers"]), words.cell(key, "faint")]

    def redraw(self) -> None:
        self._grants = dict(self.desk.board.grants)
        advice = "“Allow for this session” at the gate makes one."
        self.show(self.filtered(self._grants), [("No grants.", "")], [(advice, "muted")])
        self.caption()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.table.selected is not None

    def action_revoke(self) -> None:
        if id := self.table.selected:
            self.desk.do(requests.RevokeGrant(id=id), "Revoked. Such calls will ask again.")

    def action_save(self) -> None:
        grant = self._grants[self.table.selected or ""]
        self.app.push_screen(
            confirm(
                self.desk,
                "Write this grant into the factory?",
                f"{grant['covers']}\nAs a rule, it holds in every later session.",
                "Write rule",
                lambda: self.desk.do(requests.SaveGrant(id=grant["id"]), "The rule is in the factory file."),
                harmful=False,
            )
        )


class LabelledFilesPane(TablePane):
    TITLE = "Labelled files"
    HELP = "Files that carry their writer's label or untrusted mark. A run that reads one takes it too."
    TOPICS = frozenset({"summary"})
    COLUMNS = (
        Column("FILE", 10, grow=4, shorten=end_of),
        Column("LABEL", 18),
        Column("WRITER", 9, grow=1, needs=40),
    )
    BINDINGS: ClassVar[list[BindingType]] = [bind("audit.clear", "clear")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._files: dict[str, views.LabelledFileRow] = {}

    def row(self, key: str) -> Row:
        file = self._files[key]
        label = words.label(file["taint"])
        if file["untrusted"]:
            secrecy: Line = () if file["taint"] == "public" else [*label, (", ", "muted")]
            label = [*secrecy, ("untrusted", "warn")]
        return [words.cell(key), label, words.cell(file["agent"], "muted")]

    def redraw(self) -> None:
        self.fetch(self.last_event, self._take, requests.ListLabels())
        advice = "What a private run writes shows here."
        self.show(self.filtered(self._files), [("No file carries a label.", "")], [(advice, "muted")])
        self.caption()

    def _take(self, files: list[views.LabelledFileRow]) -> None:
        self._files = {file["path"]: file for file in files}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.table.selected is not None

    def action_clear(self) -> None:
        clear_labels(self.desk, [self.table.selected or ""])


class DecisionsPane(EventsPane):
    TITLE = "The gate's decisions"
    HELP = "Every outbound, destructive or denied call, with the label that it carried and who decided."
    KINDS = ("gate.",)
    WHEN_EMPTY = "No outbound, destructive or denied call has been made yet."
    COLUMNS = (
        TIME_OF_DAY,
        Column("OUTCOME", 11),
        Column("AGENT", 9, grow=1),
        Column("CALL", 12, grow=5),
        Column("LABEL", 8),
        Column("CLEARANCE", 9, needs=100),
        Column("DECIDED BY", 12),
    )

    def row(self, key: str) -> Row:
        event = self.events[key]
        by = event.get("answer") or event.get("by", "")
        where = f" → {words.host(event['destination'])}" if event.get("destination") else ""
        return [
            [(words.clock(event["at"], self.desk.now()), "faint")],
            [_OUTCOMES.get(event["kind"]) or words.span(event["kind"])],
            words.cell(event.get("agent", "")),
            [
                words.span(event.get("tool", "") + where),
                ("  ", ""),
                words.span(event.get("call", ""), "muted"),
            ],
            words.label(event["taint"]) if "taint" in event else (),
            words.cell("" if event.get("tool") == DESTROY else event.get("clearance", ""), "faint"),
            words.cell(_DECIDERS.get(by, by), "muted"),
        ]
