"""Parked runs: what is kept of their requests, which calls count as the same, and what they are told."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tower.rules.calls import SHELL, Call
from tower.rules.files.paths import relative
from tower.rules.gate import Grant, Held, grants_for
from tower.rules.records import Run
from tower.rules.taint import Taint

ONCE, DENY, AGAIN = "once", "deny", "again"
"""The answers to a parked call. With `again`, the rules have changed and the gate judges it anew."""

CANNOT_GO_ON = "it is answered, but cannot go on: "
"""Begins the outcome of a parked run whose next flight was refused."""

_COSMETIC = frozenset({"description", "justification", "timeout", "timeout_ms", "initial_wait"})
"""A shell tool's arguments that a model words anew each time, and that do not change what runs."""


@dataclass(frozen=True)
class ParkedRun:
    """A run that has given up its process, until a flight is queued to continue it."""

    id: str
    itinerary: str
    agent: str


@dataclass(frozen=True)
class HeldCall:
    """A call that waits for the operator."""

    input: Mapping[str, Any]
    excerpt: str
    held: Held
    taint: Taint

    def grants(self, agent: str, *, anywhere: bool = False) -> list[Grant]:
        """What the answer `session` gives."""
        return grants_for(
            agent, self.held, self.taint.label, anywhere=anywhere, untrusted=self.taint.untrusted
        )


@dataclass(frozen=True)
class ParkedRequest:
    """One parked run's call or question. It is kept after its answer, for the run that continues that one."""

    id: str
    request: str
    """The id of the prompt or question, which many runs may share."""
    run: str
    itinerary: str
    agent: str
    likeness: str
    asked_at: float
    call: HeldCall | None = None
    question: str | None = None
    answer: str | None = None

    @classmethod
    def of(
        cls,
        run: Run,
        request: str,
        likeness: str,
        asked_at: float,
        *,
        call: HeldCall | None = None,
        question: str | None = None,
    ) -> "ParkedRequest":
        return cls(
            f"{request} {run.id}",
            request,
            run.id,
            run.itinerary,
            run.agent,
            likeness,
            asked_at,
            call,
            question,
        )


def likeness_of_call(agent: str, call: Call, held: Held, taint: Taint, work_dir: str) -> str:
    """Return a digest that is equal for calls that one answer covers."""
    ignored = _COSMETIC if call.tool == SHELL else ()
    given = {name: value for name, value in call.input.items() if name not in ignored}
    folder = relative(call.cwd or work_dir, work_dir)
    return _digest(agent, call.tool, given, folder, repr(held), taint.label, taint.untrusted)


def likeness_of_question(agent: str, question: str) -> str:
    return _digest(agent, question)


def why_parked(requests: Sequence[str]) -> str:
    return f"it waits for an answer to {', '.join(requests)}" if requests else "it waits for fuel"


def on_resuming(requests: Sequence[ParkedRequest]) -> str:
    """Tell a run why it was stopped, and what the operator answered."""
    answers = [_answer(each) for each in requests] or ["The fuel had run out, and there is more now."]
    opening = "Tower parked this work while it waited for the operator, and ended its processes."
    return "\n".join((opening, *(f"- {each}" for each in answers), "Go on from where you were."))


def _answer(request: ParkedRequest) -> str:
    # An agent's words are quoted as JSON, so that they cannot pass for a line of Tower's.
    if request.call is None:
        return f"You asked {json.dumps(request.question)}. The operator answers: {request.answer}"
    held = request.call.held
    call = f"Your {held.tool} call {json.dumps(request.call.excerpt or held.destination)} did not run."
    if request.answer == DENY:
        return f"{call} The operator denied it. Do not try another way; carry on without it."
    if request.answer == ONCE:
        return f"{call} The operator allows it once: make exactly the same call again."
    return f"{call} The gate's rules have changed since: make the same call again."


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
