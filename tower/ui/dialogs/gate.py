"""The approval dialog for a held call. It shows the whole call, and ignores accidental typing."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.timer import Timer

from tower.amounts import count
from tower.protocol import requests, views
from tower.protocol.errors import TowerError
from tower.rules.calls import UNKNOWN
from tower.text import one_line
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import READING, Frame
from tower.ui.dialogs.details import clear_labels
from tower.ui.dialogs.fields import Tick
from tower.ui.dialogs.help import help_on
from tower.ui.keys import bind
from widgets.bar import Bar, Item
from widgets.spans import Line, Paragraph
from widgets.text_view import TextView

DEAF_FOR = 0.5
"""Seconds to ignore answers after a prompt appears, and after any key that looks like typing."""
_CONTROLS = 3
"""The rows taken by the checkbox and the gaps around the facts."""
_HELP = (
    "This call could send out data that its tool is not cleared for. The trail shows how the run came by it."
)
_DAMAGE_HELP = "This command would destroy what is listed, which is not its itinerary's own work."


class GatePrompt(Frame):
    AUTO_FOCUS = "Button.safe"
    BINDINGS: ClassVar[list[BindingType]] = [
        *READING,
        bind("gate.once", "answer('once')"),
        bind("gate.session", "answer('session')"),
        bind("gate.deny", "answer('deny')"),
        bind("gate.always", "answer('always')"),
        bind("gate.later", "later"),
        bind("gate.widen", "widen"),
        bind("gate.clear", "clear"),
        bind("app.help", "help"),
    ]

    def __init__(self, desk: Desk, first: str = "") -> None:
        """Step through the held calls, beginning with the one whose id is `first`, or else the oldest."""
        super().__init__(desk, "Held at the gate", classes="wide urgent deaf")
        self._first = first
        self.prompt: views.PromptRow | None = None
        self.document, self.facts = TextView(classes="arguments"), TextView(classes="facts")
        self.document.can_focus = self.facts.can_focus = False
        self.widen = Tick("Grant any destination", desk.key("gate.widen"))
        self._status = Bar()
        self._deny = self.button("Deny", "answer('deny')", key="gate.deny", classes="safe")
        self._always = self.button("Always allow this program", "answer('always')", key="gate.always")
        self._answered: set[str] = set()
        self._hearing: Timer | None = None

    def contents(self) -> ComposeResult:
        yield self.document
        yield self.facts
        with Horizontal(classes="switches"):
            yield self.widen
            yield self._always
            yield self._status
        with Horizontal(classes="buttons"):
            yield self.button("Allow once", "answer('once')", key="gate.once")
            yield self.button("Allow for this session", "answer('session')", key="gate.session")
            yield self._deny
            yield self.button("Later", "later", key="gate.later")

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self._go_deaf()
        self.redraw()

    def redraw(self) -> None:
        waiting = {id: each for id, each in self.desk.board.prompts.items() if id not in self._answered}
        shown = self.prompt and self.prompt["id"]
        if shown and shown not in waiting and shown not in self._answered:
            self.desk.say("That call no longer waits: it was answered, timed out or withdrawn.")
        self.prompt = prompt = waiting.get(shown or self._first) or next(iter(waiting.values()), None)
        if prompt is None:
            self.close()
            return
        if prompt["id"] != shown:
            self._begin(prompt)
        self._always.display = bool(prompt["always"])
        self.facts.show(list(_facts(prompt, anywhere=self.widen.value)))
        room = self.room - _CONTROLS
        facts = min(
            len(self.facts.rows) or len(self.facts.paragraphs), max(room - len(self.document.rows), room // 2)
        )
        self.facts.styles.max_height, self.document.styles.max_height = facts, room - facts
        self._status.show(list(self._notes(prompt)))
        more = f" · {len(waiting) - 1} more waiting" if len(waiting) > 1 else ""
        self.frame.border_subtitle = Content(self._clock(prompt) + more)

    def _clock(self, prompt: views.PromptRow) -> str:
        if prompt["expires_at"]:
            left = words.stopwatch(prompt["expires_at"] - self.desk.now())
            return f"{'parks' if prompt['parks'] else 'denied'} in {left}"
        return f"{count(prompt['parked'], 'run')} parked" if prompt["parked"] else "its clock is stopped"

    def _begin(self, prompt: views.PromptRow) -> None:
        self._go_deaf()
        self.widen.value, self.widen.display = False, prompt["can_widen"]
        wish = words.wish(prompt) or f"wants to use {prompt['tool']}"
        self.frame.border_title = Content(one_line(f"◆ {prompt['agent']} {wish}", 200))
        self.document.show(list(_arguments(prompt["input"])))
        self.document.scroll_home(animate=False)
        self.set_focus(self._deny)
        self.call_after_refresh(self.redraw)

    def _notes(self, prompt: views.PromptRow) -> Iterator[Item]:
        if below := self.document.rows_below + self.facts.rows_below:
            yield Item([(f"↓ {count(below, 'more line')}", "warn-strong")], 2, right=True)
        if prompt["files"]:
            clear: Line = [(self.desk.key("gate.clear"), "strong"), (" Clear the files' labels", "muted")]
            yield Item(clear, 1, "screen.clear", right=True)

    def _go_deaf(self) -> None:
        self.add_class("deaf")
        if self._hearing is not None:
            self._hearing.stop()
        self._hearing = self.set_timer(DEAF_FOR, lambda: self.remove_class("deaf"))

    def on_key(self, event: events.Key) -> None:
        # Someone who has not noticed the prompt may be typing a sentence with a digit in it.
        is_a_command = event.key in self.active_bindings and not self.has_class("deaf")
        if event.is_printable and not is_a_command:
            self._go_deaf()

    def on_paste(self) -> None:
        self._go_deaf()

    def on_checkbox_changed(self) -> None:
        self.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("answer", "widen", "clear") or not self.has_class("deaf")

    def action_read(self, action: str, by: int) -> None:
        for document in (self.document, self.facts):
            getattr(document, f"action_{action}")(by)
        self.call_after_refresh(self.redraw)

    def action_answer(self, answer: views.Answer) -> None:
        if self.prompt is None or (answer == "always" and not self.prompt["always"]):
            return
        id, anywhere = self.prompt["id"], answer == "session" and self.widen.value

        async def send() -> None:
            try:
                await self.desk.link.ask(requests.AnswerPrompt(id=id, answer=answer, anywhere=anywhere))
            except TowerError:
                self._answered.discard(id)
                raise

        self._answered.add(id)
        self.desk.attempt(send)
        self.redraw()

    def action_help(self) -> None:
        about = _DAMAGE_HELP if self.prompt and self.prompt["losses"] else _HELP
        self.app.push_screen(help_on(self.desk, self, "The gate's prompt", about))

    def action_later(self) -> None:
        self.close()

    def action_widen(self) -> None:
        self.widen.value = self.widen.display and not self.widen.value

    def action_clear(self) -> None:
        if self.prompt and self.prompt["files"]:
            clear_labels(self.desk, self.prompt["files"])


def _arguments(given: dict[str, Any]) -> Iterator[Paragraph]:
    """Format a call's arguments. Each value line has a prefix, so it cannot imitate a name or Tower's own text."""
    names = {name: one_line(words.verbatim(name)[0], 24) for name in given}
    widest = max([9, *map(len, names.values())])
    for name, value in given.items():
        text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
        lines = text.split("\n") if names[name] == name else [f"{name}:", *text.split("\n")]
        for index, line in enumerate(lines):
            gutter: Line = [(("" if index else names[name]).ljust(widest), "faint"), (" │ ", "warn-faded")]
            yield Paragraph([words.verbatim(line, "strong")], gutter)
    if not given:
        yield Paragraph([("It has no arguments.", "muted")])


def _destination(named: str | None) -> str:
    if named == UNKNOWN:
        return "any host; Tower cannot tell which"
    return named or "no host that Tower can see"


def _facts(prompt: views.PromptRow, *, anywhere: bool) -> Iterator[Paragraph]:
    yield from words.field("Task", *words.maybe(prompt["task_title"]))
    yield from words.field("Loses", *([words.verbatim(line, "warn-strong")] for line in prompt["losses"]))
    is_outbound = bool(prompt["why"]) or not prompt["losses"]
    above: Line = []
    if views.is_above_clearance(prompt):
        above = [(", above the clearance of ", "muted"), (prompt["clearance"], "strong")]
    mark: Line = [("; ", "muted"), ("untrusted", "warn")] if prompt["untrusted"] else []
    if is_outbound:
        yield from words.field("To", [words.verbatim(_destination(prompt["destination"]), "strong")])
        yield from words.field("Label", [*words.label(prompt["taint"]), *above, *mark])
    if prompt["count"] > 1:
        yield from words.field("Calls", [(f"{prompt['count']} identical; one answer settles all", "warn")])
    if prompt["why"]:
        yield from words.field("Outbound", [words.verbatim(prompt["why"], "muted")])
    grant: Line = [("would mean: ", "faint"), words.verbatim(prompt["grant"], "muted")]
    wider: list[Line] = [[("and to any other destination", "warn-strong")]] if anywhere else []
    yield from words.field("Session", grant, *wider)
    if prompt["always"]:
        always = f"every agent may run {', '.join(prompt['always'])} as a build, saved in the factory file"
        yield from words.field("Always", [("would mean: ", "faint"), words.verbatim(always, "muted")])
    steps: Iterator[Line] = (
        [(f"{number}. ", "faint"), words.verbatim(step)] for number, step in enumerate(prompt["trail"], 1)
    )
    if is_outbound:
        yield from words.field("Trail", *steps)
    yield from words.untrusted(prompt["untrusted_trail"])
