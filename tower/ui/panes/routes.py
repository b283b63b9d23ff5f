"""The pane that shows the route graph and highlights current activity."""

from collections import Counter
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from tower.protocol import views
from tower.ui import words
from tower.ui.desk import AGENT, TIME, Desk
from tower.ui.keys import bind
from tower.ui.panes.base import Pane
from widgets.route_layout import Graph, graph_of
from widgets.route_map import Badge, LinkTone, RouteMap

GLOW = 6.0
"""Seconds to highlight an edge after a flight, and an agent after a refusal."""


class RoutesPane(Pane):
    TITLE = "Routes"
    HELP = (
        "Who may send to whom. ● is running, ◆ is held, ✗ last failed or was just refused. A heavy line has just "
        "been used, and a dotted one spawns. Choosing an agent keeps the other panes to it."
    )
    TOPICS = frozenset({"factory", "runs", "flights", "refusals", TIME, AGENT})
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("pane.open", "choose", "Only this agent"),
        bind("pane.vary", "vary", "Pipeline"),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.map = RouteMap()
        self.pipeline: str | None = None
        self._drawn: tuple[views.FactoryView, str | None] | None = None

    def compose(self) -> ComposeResult:
        yield self.map

    def redraw(self) -> None:
        if (factory := self.desk.board.factory) is None:
            return
        if (factory, self.pipeline) != self._drawn:
            self.map.show(self._graph(factory))
            self._drawn = factory.copy(), self.pipeline
        since = self.desk.now() - GLOW
        refused = [each for each in self.desk.board.refusals.values() if each["at"] > since]
        self.map.light(self._badges(refused), self._links(since, refused), self.desk.agent)
        agent = next((each for each in factory["agents"] if each["name"] == self.map.selected), None)
        if agent and self.map.has_focus:
            note = f"{agent['name']}: {words.guards(agent)}"
        else:
            note = next(
                (f"✗ {each['from']} → {each['to']}: {each['code']}" for each in reversed(refused)), ""
            )
        self.caption(note, subject=self.pipeline or "")

    def _graph(self, factory: views.FactoryView) -> Graph:
        entry = next((each["entry"] for each in factory["pipelines"] if each["name"] == self.pipeline), None)
        if entry is None:
            self.pipeline = None
        targets: dict[str, dict[str, bool]] = {agent["name"]: {} for agent in factory["agents"]}
        for route in factory["routes"]:
            if entry is None or route["pipelines"] is None or self.pipeline in route["pipelines"]:
                spawns = dict.fromkeys(route["to"], route["spawn"])
                for sender in route["senders"]:
                    targets[sender] |= spawns
        if entry is None:
            return graph_of(targets)
        names, reached = [entry], {entry: targets[entry]}
        for name in names:
            names += (further := [to for to in targets[name] if to not in reached])
            reached |= {to: targets[to] for to in further}
        return graph_of(reached)

    def _badges(self, refused: list[views.RefusalRow]) -> dict[str, Badge]:
        runs = self.desk.board.runs.values()
        last = {run["agent"]: run["state"] for run in runs}
        badges = {
            agent: Badge("✗", "bad") for agent, state in last.items() if words.symbol(state)[1] == "bad"
        }
        live = [run for run in runs if run["ended_at"] is None]
        held = {run["agent"] for run in live if run["held_for"]}
        for agent, number in Counter(run["agent"] for run in live).items():
            mark, tone = words.symbol(
                "frozen" if self.desk.stopped else "held" if agent in held else "running"
            )
            badges[agent] = Badge(
                mark + ("" if number == 1 else str(number) if number < 10 else "+"), tone, True
            )
        return badges | {each["from"]: Badge("✗", "bad", True) for each in refused}

    def _links(self, since: float, refused: list[views.RefusalRow]) -> dict[tuple[str, str], LinkTone]:
        board = self.desk.board
        links: dict[tuple[str, str], LinkTone] = {
            (flight["sender"], flight["to"]): "accent-faded" for flight in board.flights.values()
        }
        for run in board.runs.values():
            if run["started_at"] > since:
                links |= {(sender, run["agent"]): "accent" for sender in run["senders"]}
        return links | {(each["from"], each["to"]): "bad" for each in refused}

    def action_choose(self) -> None:
        self.desk.choose(agent=None if self.desk.agent == self.map.selected else self.map.selected)

    def action_vary(self) -> None:
        factory = self.desk.board.factory
        choices = [None, *(each["name"] for each in (factory["pipelines"] if factory else ())), None]
        self.pipeline = choices[choices.index(self.pipeline) + 1]
        self.redraw()

    def on_route_map_clicked(self) -> None:
        self.action_choose()

    def on_route_map_cursor_moved(self) -> None:
        self.redraw()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def on_descendant_blur(self) -> None:
        self.redraw()
