"""The panes that list a cluster's nodes, and the runs of the selected one."""

from typing import ClassVar

from textual.binding import BindingType

from tower.amounts import count
from tower.protocol import views
from tower.protocol.cluster import NodeRow
from tower.ui import words
from tower.ui.desk import NODE, TIME, Desk
from tower.ui.dialogs import details
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane, TextPane
from widgets.spans import Paragraph, both_ends, meter
from widgets.table_view import Column, Row

_TAKE_WORK = ("up", "unfit")


class NodesPane(TablePane):
    TITLE = "Nodes"
    HELP = "The hosts of the cluster. An itinerary takes one slot, and all its runs stay on that node."
    TOPICS = frozenset({"cluster"})
    SELECTS = True
    COLUMNS = (
        Column("NODE", 10, grow=1, shorten=both_ends),
        Column("STATE", 10),
        Column("SLOTS", 16),
        Column("TAGS", 10, grow=1, needs=90),
        Column("WHY", 12, grow=4),
    )

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._rows: dict[str, NodeRow] = {}

    def row(self, key: str) -> Row:
        node = self._rows[key]
        used, slots = node["used"], node["slots"]
        gauge = meter(min(used / slots, 1) if slots else 0, 8, "accent" if node["state"] == "up" else "warn")
        return [
            words.cell(key),
            words.state(node["state"]),
            [*gauge, (f" {used}/{slots or '?'}", "muted")],
            words.cell(", ".join(node["tags"]), "muted"),
            words.cell(node["why"] or "", "muted"),
        ]

    def redraw(self) -> None:
        cluster = self.desk.board.cluster
        self._rows = {each["name"]: each for each in cluster["nodes"]} if cluster else {}
        self.show(
            self.filtered(self._rows),
            [("No node has joined.", "")],
            [("Start one with `tower cluster node`.", "muted")],
        )
        serving = [each for each in self._rows.values() if each["state"] in _TAKE_WORK]
        used, slots = sum(each["used"] for each in serving), sum(each["slots"] for each in serving)
        in_use = f"{used} of {count(slots, 'slot')} in use" if serving else ""
        self.caption(in_use, subject=cluster["address"] if cluster else "")
        self.on_table_view_moved()

    def on_table_view_moved(self) -> None:
        self.desk.choose(node=self.table.selected)

    async def action_open(self) -> None:
        await self.run_action("screen.go_to('node_runs')")


class NodeStatePane(TextPane):
    TITLE = "State"
    HELP = "The selected node's state, with its cause and the fix."
    TOPICS = frozenset({"cluster", NODE})

    def redraw(self) -> None:
        cluster = self.desk.board.cluster
        node = (
            next((it for it in cluster["nodes"] if it["name"] == self.desk.node), None) if cluster else None
        )
        text = words.prose(cluster["fault"], "bad") if cluster and cluster["fault"] else []
        for line in cluster["unserved"] if cluster else ():
            text += words.prose(line, "warn")
        if node:
            slots = f" · {node['used']} of {count(node['slots'], 'slot')}" if node["slots"] else ""
            text += [Paragraph([*words.state(node["state"]), (slots, "muted")])]
            text += words.prose(node["why"], "warn") if node["why"] else []
            text += words.prose(f"Tags: {', '.join(node['tags'])}", "muted") if node["tags"] else []
        self.document.when_empty([("No node is selected.", "muted")])
        self.document.show(text)
        self.caption(subject=node["name"] if node else "")


class NodeRunsPane(TablePane):
    TITLE = "Runs"
    HELP = "The runs of the selected node: the live ones, and then the newest that have ended."
    TOPICS = frozenset({"runs", "itineraries", NODE, TIME})
    COLUMNS = (
        Column("AGENT", 12, grow=1),
        Column("TIME", 5, right=True),
        Column("WORK", 14, grow=3),
        Column("DOING", 12, grow=3, needs=60),
    )
    BINDINGS: ClassVar[list[BindingType]] = [bind("pane.open", "open")]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._runs: dict[str, views.RunRow] = {}

    def row(self, key: str) -> Row:
        run = self._runs[key]
        flown, (mark, tone) = self.desk.board.itineraries.get(run["itinerary"]), words.symbol(run["state"])
        is_live = run["ended_at"] is None
        return [
            [(f"{mark} ", tone), words.span(run["agent"], "" if is_live else "muted")],
            [(words.stopwatch((run["ended_at"] or self.desk.now()) - run["started_at"]), "muted")],
            words.cell(flown["title"] if flown else run["itinerary"], "" if is_live else "muted"),
            words.cell(run["doing"], "muted" if is_live else "faint"),
        ]

    def redraw(self) -> None:
        name = self.desk.node
        self._runs = {id: run for id, run in self.desk.board.runs.items() if name and run["node"] == name}
        keys = sorted(self.filtered(reversed(self._runs)), key=lambda id: bool(self._runs[id]["ended_at"]))
        self.show(keys, [("Nothing has run here lately." if name else "No node is selected.", "muted")])
        live = sum(run["ended_at"] is None for run in self._runs.values())
        self.caption(f"{live} live" if self._runs else "", subject=name or "")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.table.selected is not None

    def action_open(self) -> None:
        if id := self.table.selected:
            details.open_run(self.app, self.desk, id)
