"""Shows, positions and focuses the panes of the current view."""

from pkgutil import resolve_name

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region
from textual.widget import Widget

from tower.ui import layout
from tower.ui.desk import TIME, Desk
from tower.ui.panes.base import Pane
from tower.ui.panes.routes import RoutesPane

VIEWS: dict[str, dict[str, str]] = {
    "tower": {
        "flights": "panes.flights:FlightsPane",
        "scents": "panes.scents:ScentsPane",
        "transcript": "panes.transcript:TranscriptPane",
        "routes": "panes.routes:RoutesPane",
        "friction": "panes.friction:FrictionPane",
    },
    "tasks": {
        "tasks": "tasks.listing:TasksPane",
        "story": "tasks.story:StoryPane",
        "diff": "tasks.diff:DiffPane",
    },
    "services": {
        "services": "panes.services:ServicesPane",
        "history": "panes.services:HistoryPane",
        "output": "panes.transcript:ServiceOutputPane",
    },
    "nodes": {
        "nodes": "panes.nodes:NodesPane",
        "node_state": "panes.nodes:NodeStatePane",
        "node_runs": "panes.nodes:NodeRunsPane",
    },
    "audit": {
        "grants": "panes.audit:GrantsPane",
        "files": "panes.audit:LabelledFilesPane",
        "decisions": "panes.audit:DecisionsPane",
    },
    "spend": {"spend": "panes.spend:SpendPane"},
    "events": {"events": "panes.events:EventsPane"},
    "preflight": {
        "agents": "panes.preflight:AgentsPane",
        "pipelines": "panes.preflight:PipelinesPane",
        "report": "panes.preflight:ReportPane",
    },
    "problems": {"problems": "panes.preflight:ProblemsPane"},
}
"""Each view's panes in focus order, with their classes in `tower.ui`, which are imported on first use."""
_SHARE_A_PLACE = ("flights", "routes", "transcript")


class Deck(Widget):
    """The container of the panes. It creates a view's panes on first use, to keep start-up fast."""

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.view = "tower"
        self.zoomed = False
        self.panes = {name: _pane(kind, desk) for name, kind in VIEWS[self.view].items()}
        self._desk = desk
        self._current = {view: next(iter(panes)) for view, panes in VIEWS.items()}
        self._zoomed_from = ""
        self._scents_height = layout.scents_height(0)
        self._places: dict[str, Region] = {}

    @property
    def pane(self) -> Pane:
        return self.panes[self._current[self.view]]

    @property
    def has_several_panes(self) -> bool:
        return len(VIEWS[self.view]) > 1

    def compose(self) -> ComposeResult:
        yield from self.panes.values()

    async def show(self, view: str) -> None:
        fresh = {
            name: _pane(kind, self._desk) for name, kind in VIEWS[view].items() if name not in self.panes
        }
        self.panes |= fresh
        await self.mount_all(fresh.values())
        self.view = view
        self.go_to(self._current[view])

    def go_to(self, name: str, *, zoomed: bool = False) -> None:
        """Focus a pane. If the view has since changed to one without that pane, focus that view's current one."""
        if name in VIEWS[self.view]:
            self._current[self.view], self.zoomed = name, zoomed
        self.arrange_panes()
        self.pane.take_focus()

    def step(self, by: int) -> None:
        names = list(VIEWS[self.view])
        self.go_to(names[(names.index(self._current[self.view]) + by) % len(names)], zoomed=self.zoomed)

    def zoom(self, name: str | None = None) -> None:
        """Maximise a pane, or restore the previous layout."""
        current = self._current[self.view]
        if self.zoomed and name is None:
            self.go_to(self._zoomed_from)
        else:
            self._zoomed_from = current
            self.go_to(name or current, zoomed=True)

    def redraw(self, topics: frozenset[str]) -> None:
        before, self._scents_height = self._scents_height, layout.scents_height(len(self._desk.board.scents))
        if self._places and (self.view == "tasks" or self._scents_height != before):
            self.arrange_panes()
        for name in VIEWS[self.view]:
            pane = self.panes[name]
            if pane.TOPICS & topics and (name in self._places or pane.SELECTS):
                pane.tick() if pane.TOPICS & topics == {TIME} else pane.redraw()

    def arrange_panes(self) -> None:
        before, self._places = self._places, self._lay_out(self.size.region)
        if self._places == before:
            return
        for name, pane in self.panes.items():
            pane.display = name in self._places
            if (place := self._places.get(name)) is not None:
                pane.styles.offset, pane.styles.width, pane.styles.height = place.offset, *place.size
                if name not in before:
                    pane.redraw()

    def _lay_out(self, room: Region) -> dict[str, Region]:
        names = list(VIEWS[self.view])
        if self.zoomed or not self.has_several_panes:
            return {self._current[self.view]: room}
        if self.view == "tasks":
            tasks, current = self._desk.board.tasks, self._current["tasks"]
            if not tasks:
                return {current: room}
            task = tasks.get(self._desk.task or "")
            has_diff, is_blocked = (
                (bool(task["files"]), task["state"] == "blocked") if task else (False, False)
            )
            return layout.tasks(room, current, has_diff=has_diff, is_blocked=is_blocked)
        if self.view != "tower":
            return layout.pair_and_one(room, names, pair_on_top=self.view not in ("services", "nodes"))
        front = self._current["tower"] if self._current["tower"] in _SHARE_A_PLACE else "flights"
        routes_within = self.query_one(RoutesPane).map.size_within
        return layout.tower(self.screen.size, room, routes_within, front, self._scents_height)

    def on_resize(self) -> None:
        self.arrange_panes()

    def on_route_map_laid_out(self) -> None:
        self.arrange_panes()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        for name in VIEWS[self.view]:
            if self.panes[name] is event.widget.parent and event.widget is self.screen.focused:
                self._current[self.view] = name
                self.arrange_panes()


def _pane(kind: str, desk: Desk) -> Pane:
    pane: Pane = resolve_name(f"tower.ui.{kind}")(desk)
    return pane
