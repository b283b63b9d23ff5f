"""The dialog that lists everything waiting for the operator."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal

from tower.ui.attention import Wait
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Dialog
from tower.ui.dialogs.fields import Picker

_NAMES = {
    "prompt": "Gate",
    "question": "Question",
    "fuel": "Fuel",
    "runner": "Runner",
    "queue": "Merging",
    "change": "Change",
}


class Waiting(Dialog):
    AUTO_FOCUS = "Picker"

    def __init__(self, desk: Desk, waits: Sequence[Wait], take: Callable[[Wait], None]) -> None:
        super().__init__(desk, "Waiting for you", classes="wide urgent")
        self._waits = waits
        self._take = take
        self._list = Picker([(_NAMES[wait.kind], wait.summary) for wait in waits])

    def contents(self) -> ComposeResult:
        yield self._list
        with Horizontal(classes="buttons"):
            yield self.button("Open", "open", classes="main")
            yield self.button("Later", "close", key="dialog.close")

    def on_option_list_option_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if not self.has_class("closed"):
            self.close()
            self._take(self._waits[self._list.index])
