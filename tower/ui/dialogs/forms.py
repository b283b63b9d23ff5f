"""Short forms: refuel, answer a question, mark a target and register a service."""

import math
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.widgets import Label

from tower.amounts import dollars
from tower.protocol import requests, views
from tower.protocol.errors import BadUsage
from tower.text import one_line
from tower.ui import words
from tower.ui.desk import Desk
from tower.ui.dialogs.base import Form, confirm
from tower.ui.dialogs.fields import Picker, line_field, text_field
from widgets.text_view import TextView

_KINDS: dict[views.MarkKind, str] = {
    "avoid": "runs may not edit or claim it while the mark is strong",
    "stuck": "tells runs that there is trouble here",
    "done": "tells runs that it needs no more work",
}


class Refuel(Form):
    VERB = "Refuel"
    AUTO_FOCUS = "Input"

    def __init__(self, desk: Desk, itinerary: views.ItineraryRow) -> None:
        super().__init__(desk, f"Refuel {itinerary['pipeline'] or itinerary['entry']}")
        self._itinerary = itinerary
        has_only_tokens = itinerary["fuel_usd"] is None and itinerary["max_tokens"] and not itinerary["needs"]
        self._in_tokens = itinerary["needs"] == "tokens" or bool(has_only_tokens)
        self._amount = line_field(placeholder="200000" if self._in_tokens else "5.00")

    def fields(self) -> ComposeResult:
        itinerary = self._itinerary
        spent = f"It has spent {dollars(itinerary['spent_usd'], itinerary['estimated'])}"
        if self._in_tokens:
            spent = f"It has used {itinerary['tokens']:,} of {itinerary['max_tokens']:,} tokens"
        elif itinerary["fuel_usd"] is not None:
            spent += f" of {words.cap(itinerary['fuel_usd'])}"
        facts = [f"{spent}."]
        if itinerary["needs"] == "reserve":
            facts.append("The factory's reserve is spent; what you add lets this itinerary go past it.")
        if itinerary["needs"] and self.desk.board.factory and self.desk.board.factory["parks"]:
            facts.append("Its work waits until you add more, or cancel it.")
        elif itinerary["needs"]:
            facts.append("Its runs are frozen, and end if an hour passes with no answer.")
        yield TextView([*words.prose(itinerary["title"], "muted"), *words.prose(" ".join(facts))])
        yield Label("Tokens to add" if self._in_tokens else "Dollars to add")
        yield self._amount

    def extra_buttons(self) -> ComposeResult:
        yield self.button("Cancel the itinerary", "cancel", key="dialog.discard", classes="harmful")

    async def submit(self) -> None:
        try:
            amount = float(self._amount.value.strip().removeprefix("$").replace("_", ""))
        except ValueError:
            amount = 0.0
        if not 0 < amount < math.inf or (self._in_tokens and amount < 1):
            raise BadUsage(f"write a number above zero, such as {self._amount.placeholder}")
        usd, tokens = (0.0, round(amount)) if self._in_tokens else (amount, 0)
        await self.ask(requests.AddFuel(itinerary=self._itinerary["id"], usd=usd, tokens=tokens))

    def action_cancel(self) -> None:
        def cancel() -> None:
            self.desk.do(requests.CancelWork(id=self._itinerary["id"]))
            self.close()

        cost = "All its runs end, with all that it spawned."
        self.app.push_screen(confirm(self.desk, "Cancel this itinerary?", cost, "Cancel it", cancel))


class Answer(Form):
    VERB = "Answer"
    AUTO_FOCUS = "TextArea"

    def __init__(self, desk: Desk, question: views.QuestionRow) -> None:
        super().__init__(desk, f"{question['agent']} asks")
        self._question = question
        self._answer = text_field(desk.answers.get(question["id"], ""), "Your answer")

    def on_mount(self) -> None:
        self._answer.move_cursor(self._answer.document.end)

    def on_text_area_changed(self) -> None:
        self.desk.answers[self._question["id"]] = self._answer.text

    def redraw(self) -> None:
        if self._question["id"] not in self.desk.board.questions and not self.is_sending:
            self.desk.say("That question no longer waits: it was answered, or its run has gone on.")
            self.close()

    def fields(self) -> ComposeResult:
        task = words.field("Task", *words.maybe(self._question["task_title"], "muted"))
        yield TextView([*task, *words.prose(self._question["question"])])
        yield self._answer

    async def submit(self) -> None:
        if not self._answer.text.strip():
            raise BadUsage("write an answer, or close this to leave the question waiting")
        await self.ask(requests.AnswerQuestion(id=self._question["id"], text=self._answer.text))


class Mark(Form):
    VERB = "Mark"
    AUTO_FOCUS = "Input"

    def __init__(self, desk: Desk, target: str, project: str | None) -> None:
        super().__init__(desk, "Mark a target")
        self._project = project
        self._target = line_field(one_line(target), "A path, a folder or any label")
        self._kind = Picker(list(_KINDS.items()))

    def fields(self) -> ComposeResult:
        yield Label("Target")
        yield self._target
        yield Label("As")
        yield self._kind

    async def submit(self) -> None:
        if not self._target.value.strip():
            raise BadUsage("name a target, such as src/cart.py")
        kind = list(_KINDS)[self._kind.index]
        await self.ask(requests.MarkScent(kind=kind, target=self._target.value, project=self._project))


class Register(Form):
    VERB = "Register"
    AUTO_FOCUS = "Picker"

    def __init__(self, desk: Desk, templates: Sequence[str]) -> None:
        super().__init__(desk, "Register a service")
        self._templates = templates
        self._template = Picker([(name, "") for name in templates])
        self._service = line_field(placeholder="Letters, digits, - and _")

    def fields(self) -> ComposeResult:
        yield Label("Template")
        yield self._template
        yield Label("Name")
        yield self._service

    async def submit(self) -> None:
        template = self._templates[self._template.index]
        await self.ask(requests.RegisterService(template=template, name=self._service.value.strip()))
