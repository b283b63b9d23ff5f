"""The status line, the Ground Stop button, the tabs and the key hints."""

from typing import Protocol, runtime_checkable

from textual.binding import ActiveBinding
from textual.content import Content
from textual.widgets import Static

from tower.amounts import dollars
from tower.durations import brief
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.keys import KEYS
from tower.ui.waits import needing_operator
from widgets.bar import Bar, Item
from widgets.spans import Line, both_ends
from widgets.tones import Tone

VIEWS = tuple(id.removeprefix("view.") for id in KEYS if id.startswith("view."))
_HINT_RANKS = {
    "app.help": 9,
    "tasks.approve": 8,
    "tasks.comment": 8,
    "tasks.send_back": 8,
    "tasks.retry": 8,
    "tasks.revert": 8,
    "pane.back": 7,
    "app.new_flight": 6,
    "app.quit": 5,
    "pane.next": 4,
    "pane.filter": 2,
    "app.palette": 1,
    "tasks.import": 1,
    "tasks.summary": 1,
    "flights.take_over": 1,
    "flights.refuel": 1,
    "app.attend": 1,
    "pane.zoom": 0,
}
"""Hints leave a narrow bar from the lowest rank up. A banner names the key for whatever waits, fuel included."""
_USUAL_RANK = 3
_ARMED = "■ GROUND STOP"


@runtime_checkable
class Rewording(Protocol):
    def reworded_hints(self) -> dict[str, str]:
        """Return the hints that depend on the selection, by the id of their key."""


class StopButton(Static):
    """The Ground Stop button. It cannot be focused, so a stray Enter cannot press it."""

    ALLOW_SELECT = False

    def __init__(self, desk: Desk) -> None:
        super().__init__(Content(f"{_ARMED} {desk.key('app.ground_stop')}"))
        self._desk = desk
        self._says = _ARMED

    def on_mount(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        desk, says = self._desk, _ARMED
        if desk.stopped:
            is_confirmed = not (desk.board.summary and desk.board.summary.get("unanswered"))
            says = "‖ ALL STOPPED" if is_confirmed else "‖ UNCONFIRMED"
        if says != self._says:
            self._says = says
            self.set_class(desk.stopped, "engaged")
            self.update(Content(f"{says} {desk.key('app.ground_stop')}"))

    async def on_click(self) -> None:
        await self.run_action("app.ground_stop")


def status(desk: Desk, waiting: int) -> list[Item]:
    summary, factory = desk.board.summary, desk.board.factory
    title = Item([("TOWER", "accent-strong")], 3)
    if summary is None or factory is None:
        return [title, Item([("starting the engine…", "muted")])]
    runs = () if desk.stopped else desk.board.runs.values()
    paused = sum(run["paused"] and run["ended_at"] is None for run in runs)
    flying, queued = max(summary["flying"] - paused, 0), summary["queued"]
    items = [
        title,
        Item(both_ends([words.span(factory["name"], "strong")], 32), 2),
        Item([(f"{flying} {'frozen' if desk.stopped else 'flying'}", "accent" if flying else "muted")], 6),
    ]
    if paused:
        items.append(Item([(f"{paused} paused", "warn")], 5))
    if queued:
        items.append(Item([(f"{queued} queued", "")], 4))
    if waiting:
        items.append(Item([(f" {waiting:,} WAITING FOR YOU ", "warn-pill")], 9, "screen.attend"))
    return items + _spending(desk)


def _spending(desk: Desk) -> list[Item]:
    summary = desk.board.summary
    assert summary is not None
    spent, reserve, unmetered = summary["spent_usd"], summary["reserve_usd"], summary["unmetered"]
    tone: Tone = "warn-strong" if reserve and spent >= 0.8 * reserve else "strong"
    amount = "cost unknown" if unmetered and not spent else dollars(spent)
    of = f" of {words.cap(reserve)}" if reserve and (spent or not unmetered) else ""
    window = "24h" if summary["window"] == 86400 else brief(summary["window"])
    show = "screen.show('spend')"
    items = [Item([(amount, tone), (f"{of} in {window}", "muted")], 8, show, right=True)]
    if unmetered and spent:
        items.append(Item([(f"+{unmetered} unmetered", "muted")], 1, show, right=True))
    return items


def has_view(desk: Desk, view: object) -> bool:
    return view != "nodes" or desk.board.cluster is not None


def gap_between_tabs(desk: Desk) -> int:
    """With the Nodes tab, they fit in 80 columns only if they touch."""
    return 0 if has_view(desk, "nodes") else 1


def tabs(desk: Desk, current: str) -> list[Item]:
    ranks = {"nodes": 1, current: 3}  # A banner leads to the nodes whenever one needs a look.
    items = [
        Item(_tab(desk, view, view == current), ranks.get(view, 2), f"screen.show('{view}')")
        for view in VIEWS
        if has_view(desk, view)
    ]
    summary = desk.board.summary
    if desk.agent:
        only: Line = [words.span(f"only {desk.agent}", "info-strong"), (f" {desk.key('pane.back')}", "faint")]
        items.append(Item(only, 3, "screen.back", right=True))
    if summary and summary["deferred"]:
        items.append(Item([(f"{summary['deferred']} deferred ", "faint")], right=True))
    if summary and summary["next_firings"]:
        name, at = min(summary["next_firings"].items(), key=lambda firing: firing[1])
        firing = words.span(f"next: {name[:24]} at {words.clock(at, desk.now())}", "faint")
        items.append(Item([firing, (" ", "")], 1, "screen.show('preflight')", right=True))
    return items


def _tab(desk: Desk, view: str, is_current: bool) -> Line:
    name = f" {KEYS[f'view.{view}'].hint} "
    if is_current:
        return [(name, "accent-pill")]
    needy = len(needing_operator(desk.board)) if view == "tasks" else 0
    badge = f"{needy:,} " if needy else ""
    name = name.rstrip() if view == VIEWS[-1] else name
    return [(f" {desk.key(f'view.{view}')}", "accent"), (name, "muted"), (badge, "warn-strong")]


class Hints(Bar):
    """Shows the active key bindings. Clicking a hint presses its key."""

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _screen: self.redraw())
        self.redraw()

    def redraw(self) -> None:
        live = {each.binding.id: each for each in reversed(self.screen.active_bindings.values())}
        if "tasks.add" in live:
            live.pop("app.new_flight", None)  # Among tasks, work is added as a task.
        shown = (live[id] for id in KEYS if id in live and live[id].binding.show and live[id].enabled)
        self.show([self._hint(each) for each in shown])

    def _hint(self, active: ActiveBinding) -> Item:
        binding = active.binding
        id = binding.id or ""
        rank = _HINT_RANKS.get(id, _USUAL_RANK)
        reworded = active.node.reworded_hints() if isinstance(active.node, Rewording) else {}
        says = reworded.get(id, binding.description)
        line: Line = [(self._desk.key(id), "accent-strong"), (f" {says}", "muted")]
        is_general = id in ("app.help", "app.palette", "app.quit")
        return Item(line, rank, f"app.simulate_key({binding.key!r})", right=is_general)
