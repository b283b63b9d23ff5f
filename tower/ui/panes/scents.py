"""The pane that lists scents. It computes their decay with the engine's formula."""

from collections.abc import Callable
from typing import Any, ClassVar

from textual.binding import BindingType

from tower.amounts import count
from tower.protocol import requests
from tower.protocol.views import FadingScentRow
from tower.ui import words
from tower.ui.desk import AGENT, TIME, Desk
from tower.ui.dialogs.base import confirm
from tower.ui.dialogs.forms import Mark
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane
from widgets.spans import end_of, meter
from widgets.table_view import Column, Row
from widgets.tones import Tone

_TONES: dict[str, tuple[Tone, Tone, Tone]] = {
    "claimed": ("accent", "accent-fading", "accent-faded"),
    "stuck": ("warn", "warn-fading", "warn-faded"),
    "done": ("good", "good-fading", "good-faded"),
    "avoid": ("bad", "bad-fading", "bad-faded"),
}
_STRONGEST, _GONE_BELOW = 3.0, 0.05
_BAR = 6
_SORT_EVERY = 14.0
_ORDERS: dict[str, Callable[[FadingScentRow], Any] | None] = {
    "strength": None,
    "target": lambda scent: scent["target"],
    "kind": lambda scent: scent["kind"],
}


def strength(scent: FadingScentRow, now: float) -> float:
    half_lives = max(now - scent["at"], 0.0) / scent["half_life"] if scent["half_life"] else 0.0
    return float(scent["intensity"] * 0.5**half_lives)


class ScentsPane(TablePane):
    TITLE = "Scent field"
    HELP = (
        "Fading marks by which runs keep out of each other's way. An edit claims its file, and another run's "
        "edit of that file is refused while the claim is at 0.3 or more."
    )
    TOPICS = frozenset({"scents", TIME, AGENT})
    COLUMNS = (
        Column("KIND", 7),
        Column("TARGET", 8, grow=8, shorten=end_of),
        Column("STRENGTH", _BAR + 4),
        Column("BY", 9, grow=1, needs=46),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("scents.mark", "mark"),
        bind("scents.clear", "clear"),
        bind("scents.order", "order"),
        bind("pane.vary", "vary", "Project"),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.order = "strength"
        self.project: str | None = None
        self._scents: dict[str, FadingScentRow] = {}
        self._sorted_at = 0.0

    def row(self, key: str) -> Row:
        scent = self._scents[key]
        now = strength(scent, self.desk.now())
        kind, names = ("tasks", scent["tasks"]) if scent["tasks"] else ("agents", scent["agents"])
        fresh, fading, faded = _TONES[scent["kind"]]
        tone = fresh if now >= 0.8 else fading if now >= 0.3 else faded
        return [
            [(scent["kind"].upper(), tone)],
            words.cell(scent["target"], "" if now >= 0.3 else "muted"),
            [*meter(now / _STRONGEST, _BAR, tone), (f" {now:.1f}", "muted")],
            words.cell(names[0] if len(names) == 1 else f"{len(names)} {kind}", "muted"),
        ]

    def text(self, key: str) -> str:
        scent = self._scents[key]
        return " ".join((scent["kind"], scent["target"], *scent["agents"], *scent["tasks"]))

    def tick(self) -> None:
        # Decay rarely changes the order, and sorting many scents on every tick would delay keys.
        self.table.repaint() if abs(self.desk.now() - self._sorted_at) < _SORT_EVERY else self.redraw()

    def redraw(self) -> None:
        board, now, agent = self.desk.board, self.desk.now(), self.desk.agent
        self._scents = scents = dict(board.scents)
        self._sorted_at = now
        strengths = {
            key: strength(scent, now)
            for key, scent in scents.items()
            if self.project in (None, scent["project"]) and (agent is None or agent in scent["agents"])
        }
        keys = self.filtered(key for key, value in strengths.items() if value >= _GONE_BELOW)
        keys.sort(key=strengths.__getitem__, reverse=True)
        if by := _ORDERS[self.order]:
            keys.sort(key=lambda key: by(scents[key]))
        self.show(
            keys, [("No scents yet.", "")], self.hint("Edits leave them, as does ", "scents.mark", " here.")
        )
        prevented = board.summary["claims_rejected"] if board.summary else 0
        self.caption(
            f"by {self.order}" if by else "",
            f"{count(prevented, 'collision')} prevented" if prevented else "",
            subject=(self.project or "").rpartition("/")[2],
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in ("mark", "vary") or self.table.selected is not None

    def action_order(self) -> None:
        orders = [*_ORDERS, "strength"]
        self.order = orders[orders.index(self.order) + 1]
        self.redraw()
        self.table.rewind()

    def action_vary(self) -> None:
        projects = sorted({scent["project"] for scent in self._scents.values()})
        self.project = next((each for each in projects if each > (self.project or "")), None)
        self.redraw()

    def action_mark(self) -> None:
        scent = self._scents.get(self.table.selected or "")
        target, project = (scent["target"], scent["project"]) if scent else ("", self.project)
        self.app.push_screen(Mark(self.desk, target, project))

    def action_clear(self) -> None:
        scent = self._scents[self.table.selected or ""]
        self.app.push_screen(
            confirm(
                self.desk,
                f"Clear {scent['target']}?",
                "Every scent on it goes, so a claim on it no longer keeps other runs off.",
                "Clear",
                lambda: self.desk.do(requests.ClearScents(target=scent["target"], project=scent["project"])),
            )
        )
