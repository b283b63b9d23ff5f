"""The form that sends a new flight."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Label

from tower.protocol import requests, views
from tower.protocol.errors import BadUsage
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Form
from tower.ui.dialogs.fields import Picker, Tick, text_field


@dataclass
class Draft:
    """The unsent contents of the form, kept after it closes."""

    target: str = ""
    message: str = ""


class Way(NamedTuple):
    name: str
    about: str
    flags: Mapping[str, views.FlagRow]
    has_message: bool = False


def ways_in(factory: views.FactoryView) -> list[Way]:
    """List the pipelines and entry agents. A pipeline hides an agent of the same name, as in `tower send`."""
    ways = {
        each["name"]: Way(
            each["name"],
            each["description"] or f"starts at {each['entry']}",
            each["flags"],
            each["has_message"],
        )
        for each in factory["pipelines"]
    }
    for agent in factory["agents"]:
        if agent["entry"]:
            about = f"agent: {agent['description']}" if agent["description"] else "agent"
            ways.setdefault(agent["name"], Way(agent["name"], about, factory["flags"]))
    return list(ways.values())


class NewFlight(Form):
    VERB = "Send"

    def __init__(self, desk: Desk, ways: list[Way], draft: Draft) -> None:
        super().__init__(desk, "New flight")
        self._ways = ways
        self._draft = draft
        self._warned = False
        names = [way.name for way in ways]
        first = next((names.index(name) for name in (desk.agent, draft.target) if name in names), 0)
        self._target = Picker([(way.name, way.about) for way in ways], first)
        self._message = text_field(draft.message, "What should be done? Enter starts a new line.")
        self._flags = {
            (way.name, name): Tick(name, flag["description"], flag["default"])
            for way in ways
            for name, flag in way.flags.items()
        }

    def fields(self) -> ComposeResult:
        yield Label("To")
        yield self._target
        yield Label("Message")
        yield self._message
        yield VerticalScroll(*self._flags.values(), classes="flags", can_focus=False)

    def on_mount(self) -> None:
        self._message.move_cursor(self._message.document.end)
        self.set_focus(self._target if self._ways[1:] else self._message)
        self.on_option_list_option_highlighted()

    def on_option_list_option_highlighted(self) -> None:
        way = self._ways[self._target.index]
        self._draft.target = way.name
        self.query_one(".flags").display = bool(way.flags)
        for (owner, _), box in self._flags.items():
            box.display = owner == way.name

    def before_text(self) -> None:
        """Move the focus to the message when the operator starts typing in the list."""
        if self.focused is self._target:
            self.set_focus(self._message)

    def on_text_area_changed(self) -> None:
        self._draft.message = self._message.text

    async def submit(self) -> None:
        target, _, _, has_message = self._ways[self._target.index]
        if not (self._message.text.strip() or has_message or self._warned):
            self._warned = True
            raise BadUsage(f"the message is empty; write one, or send again to start {target} with none")
        flags = {name: box.value for (owner, name), box in self._flags.items() if owner == target}
        await self.ask(requests.SendFlight(target=target, message=self._message.text, flags=flags))
        self._draft.message = ""
