"""The pane that lists itineraries and runs, with the operator's actions on them."""

from operator import itemgetter
from typing import ClassVar

from textual.binding import BindingType

from tower.protocol import requests, views
from tower.ui import steering
from tower.ui.desk import AGENT, TIME, Desk
from tower.ui.dialogs import details
from tower.ui.dialogs.base import confirm
from tower.ui.dialogs.forms import Refuel
from tower.ui.dialogs.tell import Tell
from tower.ui.keys import bind
from tower.ui.panes import flight_rows
from tower.ui.panes.base import TablePane
from tower.ui.panes.flight_rows import FlightEntry
from widgets.spans import Line
from widgets.table_view import Row

_FOLD_AFTER = 300


class FlightsPane(TablePane):
    TITLE = "Flights"
    HELP = (
        "Each itinerary with its fuel, and under it its runs, waiting flights and refusals. ● is running, ◆ is held, "
        "◇ is parked, ‖ is frozen, ✓ succeeded, ! succeeded after denied calls, ✗ failed or refused, "
        "▣ is in the sandbox. A cost with ~ is estimated from tokens. A run shows its label if that is private."
    )
    SELECTS = True
    TOPICS = frozenset({"itineraries", "runs", "flights", "refusals", "tasks", TIME, AGENT})
    COLUMNS = flight_rows.COLUMNS
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("pane.open", "open"),
        bind("flights.transcript", "transcript"),
        bind("flights.tell", "tell"),
        bind("flights.cancel", "cancel"),
        bind("flights.retry", "retry"),
        bind("flights.refuel", "refuel"),
        bind("flights.pause", "pause"),
        bind("flights.take_over", "take_over"),
        bind("flights.clear", "clear"),
        bind("flights.fold", "fold", show=False),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._entries: dict[str, FlightEntry] = {}
        self._folded: set[str] = set()
        self._chosen_folds: dict[str, bool] = {}
        self._keys_depend_on: object = None

    @property
    def selected(self) -> FlightEntry:
        return self._entries.get(self.table.selected or "", FlightEntry("", None))

    def row(self, key: str) -> Row:
        return flight_rows.render(
            self._entries[key], self.desk.board, self.desk.now(), folded=key in self._folded
        )

    def text(self, key: str) -> str:
        run = self._entries[key].run
        return f"{key} {run['state'] if run else ''} {super().text(key)}"

    def redraw(self) -> None:
        groups = flight_rows.groups(self.desk.board)
        self._folded = {group[0].key for group in groups if self._is_folded(group)}
        self._entries = {entry.key: entry for group in groups for entry in group}
        self.show([key for group in groups for key in self._shown(group)], *self._when_empty())
        self.caption()
        self.on_table_view_moved()

    def _is_folded(self, group: list[FlightEntry]) -> bool:
        """Unless the operator has chosen, work is folded some time after it has ended without a fault."""
        key, itinerary, *_ = group[0]
        if key in self._chosen_folds:
            return self._chosen_folds[key]
        if itinerary is None or itinerary["ended_at"] is None or self.filter or self.desk.agent:
            return False
        is_old = self.desk.now() - itinerary["ended_at"] >= _FOLD_AFTER
        in_use = any(entry.flight or entry.key == self.table.selected for entry in group[1:])
        return is_old and not (itinerary["fault"] or in_use)

    def _shown(self, group: list[FlightEntry]) -> list[str]:
        head, *rest = group
        if agent := self.desk.agent:
            rest = [entry for entry in rest if entry.involves(agent)]
            if not rest and not head.involves(agent):
                return []
        keys = [entry.key for entry in rest]
        if self.filter and not self.matches(self.text(head.key)) and not (keys := self.filtered(keys)):
            return []
        return [head.key] if head.key in self._folded else [head.key, *keys]

    def _when_empty(self) -> list[Line]:
        if self.desk.board.summary is None:
            return []
        nothing = f"{self.desk.agent} has not run yet." if self.desk.agent else "Nothing has run yet."
        return [[(nothing, "")], self.hint("Press ", "app.new_flight", " to send a flight.")]

    def on_table_view_moved(self) -> None:
        self.desk.choose(run=self._run_in_view())
        if (keys := (self._actions(), self.reworded_hints())) != self._keys_depend_on:
            self._keys_depend_on = keys
            self.refresh_bindings()

    def reworded_hints(self) -> dict[str, str]:
        work = self.selected.run or self.selected.itinerary
        return {"flights.pause": "Resume"} if work and steering.is_paused(self.desk.board, work["id"]) else {}

    def _run_in_view(self) -> str | None:
        """Return the selected run, or else its itinerary's most relevant one: live, then held, then newest."""
        entry = self.selected
        if entry.run or not entry.itinerary:
            return entry.run and entry.run["id"]
        runs = [run for run in self.desk.board.runs.values() if run["itinerary"] == entry.itinerary["id"]]
        runs.sort(key=lambda run: (run["ended_at"] is None, bool(run["held_for"]), run["started_at"]))
        return runs[-1]["id"] if runs else None

    def _to_retry(self) -> views.RunRow | None:
        """Return the selected run if it has ended, or else the last unsuccessful run of an unsuccessful itinerary."""
        _, itinerary, run, flight, refusal, _ = self.selected
        if run or flight or refusal or not itinerary or itinerary["state"] not in ("failed", "aborted"):
            return run if run and not _is_open(run) else None
        runs = (each for each in self.desk.board.runs.values() if each["itinerary"] == itinerary["id"])
        return max(
            (each for each in runs if each["state"] != "succeeded"),
            key=itemgetter("started_at"),
            default=None,
        )

    def _actions(self) -> set[str]:
        key, itinerary, run, flight, *_ = self.selected
        is_running = itinerary is not None and itinerary["ended_at"] is None
        possible = {
            "open": bool(key),
            "transcript": self.desk.run is not None,
            "cancel": _is_open(run) if run else bool(flight) or (is_running and not self.selected.refusal),
            "retry": self._to_retry() is not None,
            "tell": bool(run or itinerary) and not self.selected.refusal,
            "refuel": is_running,
            "pause": _is_open(run) if run else is_running,
            "take_over": self.desk.run is not None,
            "clear": itinerary is not None and bool(itinerary["private_files"]),
            "fold": itinerary is not None,
        }
        return {action for action, is_possible in possible.items() if is_possible}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in self._actions()

    def action_open(self) -> None:
        entry = self.selected
        if entry.run:
            details.open_run(self.app, self.desk, entry.run["id"])
        elif entry.refusal:
            self.app.push_screen(details.refusal(self.desk, entry.refusal))
        elif entry.itinerary:
            self.app.push_screen(details.itinerary(self.desk, entry.itinerary))

    async def action_transcript(self) -> None:
        await self.run_action("screen.read")

    def action_cancel(self) -> None:
        _, itinerary, run, flight, *_ = self.selected
        if run:
            id, what, cost = (
                run["id"],
                f"this run of {run['agent']}",
                "Its request is withdrawn, and its flights are dropped."
                if run["state"] == "parked"
                else "Its processes end, and its flights are dropped.",
            )
        elif flight:
            id, what, cost = flight["id"], f"the flight to {flight['to']}", "It will never start."
        else:
            assert itinerary is not None
            id, what = itinerary["id"], f"this itinerary of {itinerary['pipeline'] or itinerary['entry']}"
            cost = "All its runs end, with all that it spawned."
        about = (flight and flight["title"]) or (itinerary and itinerary["title"])
        cost = f"{id}: {about}\n\n{cost}" if about else f"{id}\n\n{cost}"
        dialog = confirm(
            self.desk, f"Cancel {what}?", cost, "Cancel it", lambda: self.desk.do(requests.CancelWork(id=id))
        )
        self.app.push_screen(dialog)

    def action_retry(self) -> None:
        run = self._to_retry()
        assert run is not None
        self.app.push_screen(
            confirm(
                self.desk,
                f"Run {run['agent']} again?",
                "It gets the same flight, on what is left of the itinerary's fuel.",
                "Retry",
                lambda: self.desk.do(requests.RetryRun(run=run["id"])),
                harmful=False,
            )
        )

    def action_pause(self) -> None:
        if work := self.selected.run or self.selected.itinerary:
            steering.pause_or_resume(self.desk, work["id"])

    def action_take_over(self) -> None:
        if (itinerary := self.selected.itinerary) is not None:
            steering.take_over(
                self.app, self.desk, (self.selected.run or itinerary)["id"], itinerary["title"]
            )

    def action_tell(self) -> None:
        _, itinerary, run, *_ = self.selected
        work = run or itinerary
        assert work is not None
        why = self.desk.board.standstills().get(run["itinerary"] if run else work["id"])
        name = f"{run['agent']} ({run['id']})" if run else work["id"]
        has_ended = work["ended_at"] is not None and work["state"] != "parked"
        self.app.push_screen(Tell(self.desk, work["id"], name, why, has_ended=has_ended))

    def action_refuel(self) -> None:
        assert self.selected.itinerary is not None
        self.app.push_screen(Refuel(self.desk, self.selected.itinerary))

    def action_clear(self) -> None:
        assert self.selected.itinerary is not None
        details.clear_labels(self.desk, self.selected.itinerary["private_files"])

    def action_fold(self) -> None:
        assert self.selected.itinerary is not None
        id = self.selected.itinerary["id"]
        self.table.select(id)
        self._chosen_folds[id] = id not in self._folded
        self.redraw()


def _is_open(run: views.RunRow) -> bool:
    """Whether it is live, or is parked and still waits."""
    return run["ended_at"] is None or run["held_for"] is not None
