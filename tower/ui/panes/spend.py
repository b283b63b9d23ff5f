"""The pane that shows cost by pipeline and agent."""

from typing import ClassVar

from textual.binding import BindingType

from tower.amounts import dollars
from tower.protocol import requests, views
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane
from widgets.spans import meter
from widgets.table_view import Column, Row

_WINDOWS = {"a day": 86400, "a week": 7 * 86400, "30 days": 30 * 86400, "all history": None, "an hour": 3600}
_BAR = 20


class SpendPane(TablePane):
    TITLE = "Spend"
    HELP = "A cost with ~ is estimated from tokens. An unmetered run gave no figure, and is in no total."
    TOPICS = frozenset({"summary"})
    COLUMNS = (
        Column("PIPELINE / AGENT", 18, grow=1),
        Column("RUNS", 5, right=True),
        Column("UNMETERED", 9, right=True),
        Column("TOKENS", 7, right=True),
        Column("COST", 10, right=True),
        Column("SHARE", _BAR, grow=3, needs=80),
    )
    BINDINGS: ClassVar[list[BindingType]] = [bind("pane.vary", "vary", "Window")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.window = next(iter(_WINDOWS))
        self._rows: dict[str, views.SpendRow] = {}
        self._total = _sum([])

    def row(self, key: str) -> Row:
        spend = self._rows[key]
        name = f"  {spend['agent']}" if spend["agent"] else spend["pipeline"] or "(no pipeline)"
        share = (spend["usd"] or 0.0) / (self._total["usd"] or 1.0)
        return [
            [(name, "" if spend["agent"] else "strong")],
            words.cell(spend["runs"], "muted"),
            words.cell(spend["unmetered"] or "", "warn"),
            words.cell(words.tokens(spend["tokens"]) if spend["tokens"] else "", "muted"),
            words.cost(spend["usd"], spend["estimated"]),
            meter(share, _BAR, "accent-faded" if spend["agent"] else "accent"),
        ]

    def text(self, key: str) -> str:
        return key

    def redraw(self) -> None:
        summary = self.desk.board.summary
        version = (self.last_event, summary and summary["spent_usd"])
        self.fetch(version, self._take, requests.GetSpend(since=_WINDOWS[self.window]))
        self.show(self.filtered(self._rows), [(f"Nothing has run in {self.window}.", "muted")])
        total = f"{dollars(self._total['usd'], self._total['estimated'])} in " if self._rows else ""
        self.caption(total + self.window)

    def _take(self, rows: list[views.SpendRow]) -> None:
        rows.sort(key=lambda row: row["usd"] or 0.0, reverse=True)
        pipelines = {
            row["pipeline"]: [each for each in rows if each["pipeline"] == row["pipeline"]] for row in rows
        }
        groups = sorted(
            ([_sum(own), *own] for own in pipelines.values()), key=lambda g: -(g[0]["usd"] or 0.0)
        )
        self._rows = {f"{row['pipeline'] or ''} {row['agent']}": row for group in groups for row in group}
        self._total = _sum(rows)

    def action_vary(self) -> None:
        windows = [*_WINDOWS, *_WINDOWS]
        self.window = windows[windows.index(self.window) + 1]
        self.redraw()


def _sum(rows: list[views.SpendRow]) -> views.SpendRow:
    known = [row["usd"] for row in rows if row["usd"] is not None]
    return {
        "pipeline": rows[0]["pipeline"] if rows else None,
        "agent": "",
        "runs": sum(row["runs"] for row in rows),
        "unmetered": sum(row["unmetered"] for row in rows),
        "usd": sum(known) if known else None,
        "estimated": any(row["estimated"] for row in rows),
        "tokens": sum(row["tokens"] for row in rows),
    }
