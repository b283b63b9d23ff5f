"""Calls that wait for the operator's approval.

Identical calls share a prompt. If nobody answers, the call is denied or its run is parked. A prompt
stays for as long as a live call or a parked run waits on it.
"""

import asyncio
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.core.parked_runs import ParkedRuns
from tower.engine.gate.grants import Grants
from tower.engine.gate.parked_calls import blanked, record_answer
from tower.factory.model import Label
from tower.protocol import gate_events
from tower.protocol.views import Answer
from tower.rules.calls import Call
from tower.rules.gate import Held, Passed, judge
from tower.rules.policy import always
from tower.rules.records import Run
from tower.rules.refusal import Refusal, quoted
from tower.rules.steering.parking import AGAIN, DENY, ONCE, HeldCall, ParkedRequest, likeness_of_call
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
_KEPT_RULINGS = {ONCE: Ruling(True, "operator", "once"), DENY: Ruling(False, "operator", "deny")}


@dataclass(eq=False)
class Prompt:
    id: str
    likeness: str
    agent: str
    asked: HeldCall
    asked_at: float
    call: Call | None = None
    """`None` until a run of this engine has made it."""
    deadline: Countdown | None = None
    """`None` while only parked runs wait."""
    calls: dict[asyncio.Future[Ruling], str] = field(default_factory=dict)
    """The run of each live call that waits."""


class Approvals:
    def __init__(self, context: Context, grants: Grants, parked: ParkedRuns) -> None:
        self._context = context
        self._store = store = context.store
        self._grants = grants
        self._parked = parked
        self.all = {
            each.request: Prompt(each.request, each.likeness, each.agent, each.call, each.asked_at)
            for each in store.parked.unanswered()
            if each.call
        }
        parked.sources.append(self._requests_of)
        store.parked.runs.listeners.append(self._parked_run_changed)
        context.signals.run_ended.connect(self._run_ended)
        context.signals.factory_changed.connect(self.release_covered)
        context.signals.ground_stop.connect(self._clocks_changed)

    def earlier_ruling(self, run: LiveRun, call: Call, held: Held, taint: Taint) -> Ruling | None:
        """Take what the operator decided about this very call while the run's work was parked."""
        likeness = likeness_of_call(run.agent.name, call, held, taint, run.record.work_dir)
        return _KEPT_RULINGS.get(self._parked.take_answer(run, likeness) or "")

    async def ask(self, run: LiveRun, call: Call, asked: HeldCall) -> Ruling:
        """Wait for the operator's decision. Cancelling the wait withdraws the call."""
        context, prompt = self._context, self._prompt_for(run, call, asked)
        prompt.call = call
        self._start_clock(prompt)
        ruling: asyncio.Future[Ruling] = asyncio.get_running_loop().create_future()
        prompt.calls[ruling] = run.id
        context.signals.changed("prompts", prompt.id)
        try:
            return await ruling
        finally:
            self._withdraw(prompt, ruling)

    def runs(self, prompt: Prompt) -> list[str]:
        """Return the run of each call that waits, parked ones first."""
        parked = [each.run for each in self._store.parked.waiting_on(prompt.id)]
        return parked + [run for run in prompt.calls.values() if run not in parked]

    def answer(self, key: str, answer: Answer, *, anywhere: bool = False) -> Refusal | None:
        prompt = self.all.get(key)
        if prompt is None:
            return Refusal("not_found", f"no prompt {quoted(key)} is waiting; it was answered or withdrawn")
        if answer == "session":
            with self._store.transaction():
                for grant in prompt.asked.grants(prompt.agent, anywhere=anywhere):
                    self._grants.add(grant)
        self._settle(prompt, Ruling(answer != "deny", "operator", answer))
        self.release_covered()
        return None

    def programs_to_allow(self, key: str) -> tuple[str, ...]:
        """What the answer `always` would add to the factory."""
        if (prompt := self.all.get(key)) is None:
            return ()
        context, asked = self._context, prompt.asked
        found = always.programs_to_allow(
            context.factory.taint,
            prompt.agent,
            asked.taint.label,
            asked.held,
            untrusted=asked.taint.untrusted,
        )
        return found if all(context.secrets.blank(name) == name for name in found) else ()

    def outdate(self, prompt: Prompt) -> None:
        if prompt.id in self.all:
            self._settle(prompt, OUTDATED)

    def release_covered(self) -> None:
        """Let each call through that a rule or a grant now covers."""
        policy, grants = self._context.factory.taint, self._grants.all.values()
        for prompt in tuple(self.all.values()):
            taint, uses = prompt.asked.taint, prompt.asked.held.uses
            decision = judge(policy, prompt.agent, taint.label, uses, grants, untrusted=taint.untrusted)
            if isinstance(decision, Passed):
                by = decision.outbound[0][2] if decision.outbound else "clearance"
                self._settle(prompt, Ruling(allowed=True, by=by))

    def _prompt_for(self, run: LiveRun, call: Call, asked: HeldCall) -> Prompt:
        context, agent, held, taint = self._context, run.agent.name, asked.held, asked.taint
        likeness = likeness_of_call(agent, call, held, taint, run.record.work_dir)
        for prompt in self.all.values():
            # Where runs park, calls share a prompt even if their labels have different trails.
            if prompt.likeness == likeness and (context.factory.parks or prompt.asked.taint == taint):
                return prompt
        key = f"ask-{secrets.token_hex(3)}"
        shown = replace(asked, input=context.secrets.blank_all(asked.input))
        prompt = self.all[key] = Prompt(key, likeness, agent, shown, context.clock.now())
        where = f" to {held.destination}" if held.destination else ""
        news = f"{agent} wants to use {held.tool}{where} with {taint.label} data"
        news += ", and has seen untrusted text" * taint.untrusted
        if held.losses:
            news = (
                f"{agent} wants to run {held.uses[0].program}, which would destroy work that is not its own"
            )
        # The news may leave the machine, and the run chose the tool, program and host.
        if taint.label is Label.PRIVATE:
            news = f"{agent} has a call held with private data; see `tower gate`"
        context.signals.operator_needed_for(run.record.itinerary, news)
        return prompt

    def _requests_of(self, run: Run) -> Iterator[ParkedRequest]:
        for prompt in self.all.values():
            if run.id in prompt.calls.values():
                call = blanked(prompt.asked, self._context.secrets.blank)
                yield ParkedRequest.of(run, prompt.id, prompt.likeness, prompt.asked_at, call=call)

    def _settle(self, prompt: Prompt, ruling: Ruling) -> None:
        if self._store.parked.waiting_on(prompt.id):
            record_answer(self._store, prompt.id, ruling.answer if ruling.answer in (ONCE, DENY) else AGAIN)
        self._close(prompt)
        while prompt.calls:
            waiting, run = prompt.calls.popitem()
            if not waiting.done():
                waiting.set_result(WITHDRAWN if run in self._store.parked else ruling)

    def _withdraw(self, prompt: Prompt, call: asyncio.Future[Ruling]) -> None:
        run = prompt.calls.pop(call, None)
        if run is None:
            return
        if not call.done():
            call.set_result(WITHDRAWN)
        self._review(prompt)
        if run not in self._store.parked:
            event = gate_events.GateWithdrawn(run=run, agent=prompt.agent, tool=prompt.asked.held.tool)
            self._context.attempt(lambda: self._store.events.add(event))

    def _review(self, prompt: Prompt) -> None:
        if all(run in self._store.parked for run in prompt.calls.values()):
            _stop_clock(prompt)
        if not prompt.calls and not self._store.parked.waiting_on(prompt.id):
            self._close(prompt)
        self._context.signals.changed("prompts", prompt.id)

    def _close(self, prompt: Prompt) -> None:
        _stop_clock(prompt)
        self.all.pop(prompt.id, None)
        self._context.signals.changed("prompts", prompt.id)

    def _start_clock(self, prompt: Prompt) -> None:
        if prompt.deadline is None:
            patience = self._parked.patience(self._context.factory.taint.timeout)
            prompt.deadline = self._context.timers.after(patience, partial(self._time_out, prompt))

    def _time_out(self, prompt: Prompt) -> None:
        _stop_clock(prompt)
        for call, run in tuple(prompt.calls.items()):
            if self._store.runs[run].paused:
                self._start_clock(prompt)
            elif self._context.factory.parks:
                self._context.insist(partial(self._parked.park, run))
            elif not call.done():
                del prompt.calls[call]
                call.set_result(Ruling(allowed=False, by="timeout"))
        self._review(prompt)

    def _parked_run_changed(self, _run: str) -> None:
        for prompt in tuple(self.all.values()):
            self._review(prompt)

    def _run_ended(self, run: Run) -> None:
        for prompt in tuple(self.all.values()):
            for call in [call for call, owner in prompt.calls.items() if owner == run.id]:
                self._withdraw(prompt, call)

    def _clocks_changed(self, _engaged: bool) -> None:
        for key in self.all:
            self._context.signals.changed("prompts", key)


def _stop_clock(prompt: Prompt) -> None:
    if prompt.deadline is not None:
        prompt.deadline.cancel()
        prompt.deadline = None
