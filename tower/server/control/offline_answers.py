"""Stores the answer to a parked request for a command that finds no engine. The next engine continues the run."""

import asyncio
import os

from tower.client import control, leftovers
from tower.engine.coordination.questions import Questions
from tower.engine.core.clock import Clock
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRuns
from tower.engine.core.opening import close_store, open_context
from tower.engine.core.parked_runs import ParkedRuns
from tower.engine.gate.parked_calls import record_answer
from tower.engine.reloads import Reloads
from tower.process.local import LocalHost
from tower.protocol.characters import whole_characters
from tower.protocol.errors import from_reply
from tower.protocol.home import Home
from tower.protocol.requests import AnswerPrompt, AnswerQuestion
from tower.rules import prefixes
from tower.rules.refusal import Refusal, quoted
from tower.rules.steering.parking import DENY, ONCE
from tower.server import arguments
from tower.server.engine_lock import engine_lock


def apply(home: Home, request: AnswerPrompt | AnswerQuestion) -> None:
    with engine_lock(home) as is_held:
        refusal = asyncio.run(_serve(home, request)) if is_held else control.ask(home, request)
    if refusal:
        raise from_reply(refusal.as_json())


async def _serve(home: Home, given: AnswerPrompt | AnswerQuestion) -> Refusal | None:
    request = arguments.build(type(given), whole_characters(vars(given)))
    if isinstance(request, Refusal):
        return request
    assert isinstance(request, AnswerPrompt | AnswerQuestion)
    context, _ = open_context(home, LocalHost(tag=leftovers.tag_of(home, "")), Clock(), dict(os.environ))
    try:
        Reloads(context).begin()  # The factory names the secrets to blank.
        return _answer(context, request)
    finally:
        await context.node.close()
        close_store(context)


def _answer(context: Context, request: AnswerPrompt | AnswerQuestion) -> Refusal | None:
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
