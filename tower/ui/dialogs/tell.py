"""The form for a message to a run, an itinerary or a task."""

from textual.app import ComposeResult

from tower.client.board import Standstill
from tower.protocol import task_requests
from tower.protocol.errors import BadUsage
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Form
from tower.ui.dialogs.fields import text_field
from widgets.text_view import TextView

_IF_LIVE = "The agent reads it at its next tool call, or before it may finish."
_IF_STILL = {
    "paused": "This work is paused. The agent reads it once you resume the work.",
    "parked": "This work is parked, and a message is no answer. The agent reads it once you have answered.",
}
_IF_ENDED = "This work has ended. It flies again with your words, on the same branch."


class Tell(Form):
    VERB = "Tell"
    AUTO_FOCUS = "TextArea"

    def __init__(
        self, desk: Desk, id: str, name: str, why: Standstill | None, *, has_ended: bool = False
    ) -> None:
        super().__init__(desk, f"Tell {name}")
        self._work = id
        self._effect = _IF_ENDED if has_ended else _IF_STILL.get(why or "", _IF_LIVE)
        self._message = text_field("", "Your message")

    def fields(self) -> ComposeResult:
        yield TextView(words.prose(self._effect, "muted"))
        yield self._message

    async def submit(self) -> None:
        if not self._message.text.strip():
            raise BadUsage("write a message, or close this")
        told = await self.desk.link.ask(task_requests.TellTask(id=self._work, text=self._message.text))
        if told["tasks"]:
            self.desk.say("The attempt had ended, so the task was sent back with your words.")
        elif told["follow_up"]:
            self.desk.say("A follow-up is queued.")
        else:
            self.desk.say("Sent. The transcript shows when it is read.")
