"""Stores the answer to a parked request for a command that finds no engine. The next engine continues the run."""

from tower.engine.coordination.questions import Questions
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRuns
from tower.engine.core.parked_runs import ParkedRuns
from tower.engine.gate.parked_calls import record_answer
from tower.engine.reloads import Reloads
from tower.protocol.home import Home
from tower.protocol.requests import AnswerPrompt, AnswerQuestion
from tower.rules import prefixes
from tower.rules.refusal import Refusal, quoted
from tower.rules.steering.parking import DENY, ONCE
from tower.server.control import offline


def apply(home: Home, request: AnswerPrompt | AnswerQuestion) -> None:
    offline.serve(home, request, _answer)


async def _answer(
    context: Context, _reloads: Reloads, request: AnswerPrompt | AnswerQuestion
) -> Refusal | None:
    is_call = isinstance(request, AnswerPrompt)
    known = [each.request for each in context.store.parked.unanswered() if (each.call is not None) == is_call]
    if isinstance(key := prefixes.expand(request.id, known), Refusal):
        return key
    if isinstance(request, AnswerQuestion):
        live_runs = LiveRuns(context)
        return Questions(context, live_runs, ParkedRuns(context, live_runs)).answer(key, request.text)
    if key not in known:
        return Refusal("not_found", f"no prompt {quoted(key)} is waiting; `tower gate` lists those that are")
    if request.answer not in (ONCE, DENY):
        return Refusal(
            "not_now", f"`{request.answer}` needs an engine; start Tower, or answer `once` or `deny`"
        )
    record_answer(context.store, key, request.answer)
    return None
