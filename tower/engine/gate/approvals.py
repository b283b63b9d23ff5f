"""Calls that wait for the operator's approval.

Identical calls share a prompt. If nobody answers, the call is denied.
"""

import asyncio
import json
import secrets
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.gate.grants import Grants
from tower.factory.model import Label
from tower.protocol import events
from tower.protocol.views import Answer
from tower.rules.calls import Call
from tower.rules.gate import Grant, Held, Passed, judge
from tower.rules.policy import always
from tower.rules.records import Run
from tower.rules.refusal import Refusal, quoted
from tower.rules.taint import Taint
from tower.timers import Countdown


@dataclass(frozen=True)
class Ruling:
    allowed: bool
    by: str
    answer: Answer | None = None


WITHDRAWN = Ruling(allowed=False, by="withdrawn")
OUTDATED = Ruling(allowed=False, by="outdated")
"""The factory has changed, so the call is to be judged again."""


@dataclass(eq=False)
class Prompt:
    id: str
    likeness: tuple[object, ...]
    agent: str
    call: Call
    input: dict[str, Any]
    held: Held
    taint: Taint
    asked_at: float
    deadline: Countdown
    calls: dict[asyncio.Future[Ruling], str] = field(default_factory=dict)
    """The run of each call that waits."""

    def grants(self, *, anywhere: bool = False) -> list[Grant]:
        each = (Grant.of(self.agent, use, self.taint.label, anywhere=anywhere) for use in self.held.uses)
        return list(dict.fromkeys(each))


class Approvals:
    def __init__(self, context: Context, grants: Grants) -> None:
        self.all: dict[str, Prompt] = {}
        self._context = context
        self._grants = grants
        context.signals.run_ended.connect(self._run_ended)
        context.signals.factory_changed.connect(self._release_covered)
        context.signals.ground_stop.connect(self._clocks_changed)

    async def ask(self, run: LiveRun, call: Call, held: Held, taint: Taint) -> Ruling:
        """Wait for the operator's decision. Cancelling the wait withdraws the call."""
        prompt = self._prompt_for(run, call, held, taint)
        ruling: asyncio.Future[Ruling] = asyncio.get_running_loop().create_future()
        prompt.calls[ruling] = run.id
        self._context.signals.changed("prompts", prompt.id)
        try:
            return await ruling
        finally:
            self._withdraw(prompt, ruling)

    def answer(self, key: str, answer: Answer, *, anywhere: bool = False) -> Refusal | None:
        prompt = self.all.get(key)
        if prompt is None:
            return Refusal("not_found", f"no prompt {quoted(key)} is waiting; it was answered or withdrawn")
        if answer == "session":
            with self._context.store.transaction():
                for grant in prompt.grants(anywhere=anywhere):
                    self._grants.add(grant)
        self._settle(prompt, Ruling(answer != "deny", "operator", answer))
        self._release_covered()
        return None

    def programs_to_allow(self, key: str) -> tuple[str, ...]:
        """What the answer `always` would add to the factory."""
        if (prompt := self.all.get(key)) is None:
            return ()
        context = self._context
        found = always.programs_to_allow(context.factory.taint, prompt.agent, prompt.taint.label, prompt.held)
        return found if all(context.secrets.blank(name) == name for name in found) else ()

    def outdate(self, prompt: Prompt) -> None:
        if prompt.id in self.all:
            self._settle(prompt, OUTDATED)

    def _prompt_for(self, run: LiveRun, call: Call, held: Held, taint: Taint) -> Prompt:
        context, agent = self._context, run.agent.name
        likeness = (agent, held, taint, json.dumps(call.input, sort_keys=True))
        if same := next((prompt for prompt in self.all.values() if prompt.likeness == likeness), None):
            return same
        key = f"ask-{secrets.token_hex(3)}"
        deadline = context.timers.after(context.factory.taint.timeout, partial(self._time_out, key))
        shown = context.secrets.blank_all(call.input)
        prompt = self.all[key] = Prompt(
            key, likeness, agent, call, shown, held, taint, context.clock.now(), deadline
        )
        where = f" to {held.destination}" if held.destination else ""
        news = f"{agent} wants to use {held.tool}{where} with {taint.label} data"
        if held.losses:
            news = (
                f"{agent} wants to run {held.uses[0].program}, which would destroy work that is not its own"
            )
        # The news may leave the machine, and the run chose the tool, program and host.
        if taint.label is Label.PRIVATE:
            news = f"{agent} has a call held with private data; see `tower gate`"
        context.signals.operator_needed_for(run.record.itinerary, news)
        return prompt

    def _settle(self, prompt: Prompt, ruling: Ruling) -> None:
        self._close(prompt)
        while prompt.calls:
            waiting, _ = prompt.calls.popitem()
            if not waiting.done():
                waiting.set_result(ruling)

    def _withdraw(self, prompt: Prompt, call: asyncio.Future[Ruling]) -> None:
        run = prompt.calls.pop(call, None)
        if run is None:
            return
        if not call.done():
            call.set_result(WITHDRAWN)
        if not prompt.calls:
            self._close(prompt)
        context = self._context
        context.signals.changed("prompts", prompt.id)
        context.attempt(
            lambda: context.store.events.add(
                events.GateWithdrawn(run=run, agent=prompt.agent, tool=prompt.held.tool)
            )
        )

    def _close(self, prompt: Prompt) -> None:
        prompt.deadline.cancel()
        del self.all[prompt.id]
        self._context.signals.changed("prompts", prompt.id)

    def _time_out(self, key: str) -> None:
        self._settle(self.all[key], Ruling(allowed=False, by="timeout"))

    def _run_ended(self, run: Run) -> None:
        for prompt in tuple(self.all.values()):
            for call in [call for call, owner in prompt.calls.items() if owner == run.id]:
                self._withdraw(prompt, call)

    def _release_covered(self) -> None:
        policy, grants = self._context.factory.taint, self._grants.all.values()
        for prompt in tuple(self.all.values()):
            decision = judge(policy, prompt.agent, prompt.taint.label, prompt.held.uses, grants)
            if isinstance(decision, Passed):
                by = decision.outbound[0][2] if decision.outbound else "clearance"
                self._settle(prompt, Ruling(allowed=True, by=by))

    def _clocks_changed(self, _engaged: bool) -> None:
        for key in self.all:
            self._context.signals.changed("prompts", key)
