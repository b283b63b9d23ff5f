"""The panes that list services and their history, with the same actions that agents have."""

from typing import ClassVar

from textual.binding import BindingType

from tower.protocol import requests, views
from tower.ui import words
from tower.ui.desk import SERVICE, Desk
from tower.ui.dialogs.base import confirm
from tower.ui.dialogs.forms import Register
from tower.ui.keys import bind
from tower.ui.panes.base import TablePane, TextPane
from widgets.spans import Paragraph, Span
from widgets.table_view import Column, Row


class ServicesPane(TablePane):
    TITLE = "Services"
    HELP = "Long-lived processes that runs share. Each is made from one of the factory's templates."
    TOPICS = frozenset({"services", "factory", "summary"})
    COLUMNS = (
        Column("SERVICE", 16, grow=2),
        Column("STATE", 11),
        Column("ADDRESS", 15),
        Column("ID", 12, needs=100),
        Column("LAST", 12, grow=3),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("services.register", "register"),
        bind("services.start", "start"),
        bind("services.stop", "stop"),
        bind("services.retire", "retire"),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._services: dict[str, views.ServiceRow] = {}

    @property
    def _templates(self) -> list[str]:
        return self.desk.board.factory["templates"] if self.desk.board.factory else []

    def row(self, key: str) -> Row:
        service = self._services[key]
        last, state = service["history"][-1], words.state(service["state"])
        if service["running"] and self.desk.stopped:
            state = words.state("frozen")
        elif service["running"] and service["state"] != "live":
            state = [("◌ starting" if service["state"] == "asleep" else "◌ stopping", "accent")]
        when = f"{words.clock(last['at'], self.desk.now())} by {last['by']}"
        return [
            words.cell(service["subjects"][0], "faint" if service["state"] == "retired" else ""),
            state,
            words.cell(service["address"] or ""),
            words.cell(key, "faint"),
            words.cell(last["note"], "warn") if "note" in last else words.cell(when, "muted"),
        ]

    def redraw(self) -> None:
        if (services := self.desk.board.services) != self._services:
            self._services = dict(services)
            self.refresh_bindings()
        advice = self.hint("Press ", "services.register", " to make one from a template.")
        if not self._templates:
            advice = [("Declare a [templates.NAME] in the factory to have one.", "muted")]
        keys = sorted(self.filtered(services), key=lambda key: services[key]["state"] == "retired")
        self.show(keys, [("No services yet.", "")], advice)
        self.caption(f"{sum(each['state'] == 'live' for each in services.values())} live" if services else "")

    def on_table_view_moved(self) -> None:
        self.desk.choose(service=self.table.selected)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        service = self._services.get(self.table.selected or "")
        if action == "register":
            return bool(self._templates)
        if service is None or service["state"] == "retired":
            return False
        return action == "retire" or (action == "stop") == service["running"]

    def action_register(self) -> None:
        self.app.push_screen(Register(self.desk, self._templates))

    def action_start(self) -> None:
        if id := self.table.selected:
            self.desk.do(requests.StartService(id=id))

    def action_stop(self) -> None:
        self._confirm(requests.StopService, "Stop", "Runs that use it lose it. It can be started again.")

    def action_retire(self) -> None:
        self._confirm(
            requests.RetireService, "Retire", "It stops for good, and its name cannot be used again."
        )

    def _confirm(self, move: type[requests.MoveService], verb: str, cost: str) -> None:
        service = self._services[self.table.selected or ""]
        self.app.push_screen(
            confirm(
                self.desk,
                f"{verb} {service['subjects'][0]}?",
                cost,
                verb,
                lambda: self.desk.do(move(id=service["id"])),
            )
        )


class HistoryPane(TextPane):
    TITLE = "History"
    HELP = "Each move of the selected service, the newest first."
    TOPICS = frozenset({"services", SERVICE})

    def redraw(self) -> None:
        service = self.desk.board.services.get(self.desk.service or "")
        self.document.when_empty([("Select a service to see its moves.", "muted")])
        self.document.show([self._move(move) for move in reversed(service["history"])] if service else [])

    def _move(self, move: views.Transition) -> Paragraph:
        what = "registered" if move["from"] is None else f"{move['from']} → {move['to']}"
        line: list[Span] = [(what, ""), (" ", ""), words.span(f"by {move['by']}", "muted")]
        if "note" in move:
            line += [(": ", "muted"), words.span(move["note"], "warn")]
        return Paragraph(line, [(words.clock(move["at"], self.desk.now()) + "  ", "faint")])
