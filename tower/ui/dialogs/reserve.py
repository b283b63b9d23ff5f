"""The form that raises a spent reserve, so that all the work which it holds goes on."""

import math

from textual.app import ComposeResult
from textual.widgets import Label

from tower.amounts import dollars
from tower.durations import brief
from tower.protocol import requests
from tower.protocol.errors import BadUsage
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Form
from tower.ui.dialogs.fields import line_field
from widgets.text_view import TextView


class RaiseReserve(Form):
    VERB = "Raise it"
    AUTO_FOCUS = "Input"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "Raise the reserve")
        assert desk.board.summary is not None
        self._summary = desk.board.summary
        self._amount = line_field(placeholder=str(math.ceil(self._summary["spent_usd"] * 1.5)))

    def fields(self) -> ComposeResult:
        summary = self._summary
        facts = (
            f"The factory has spent {dollars(summary['spent_usd'])} in {brief(summary['window'])}, and its "
            f"reserve is {words.cap(summary['reserve_usd'] or 0)}. All work waits until older spending no longer "
            "counts. A new reserve is saved in the factory file, so it holds from now on."
        )
        yield TextView(words.prose(facts))
        yield Label("New reserve, in dollars")
        yield self._amount

    async def submit(self) -> None:
        spent = self._summary["spent_usd"]
        try:
            usd = float(self._amount.value.strip().removeprefix("$"))
        except ValueError:
            usd = 0.0
        if not spent < usd < math.inf:
            raise BadUsage(f"write more than the {dollars(spent)} spent, such as {self._amount.placeholder}")
        await self.ask(requests.SetReserve(usd=usd))
