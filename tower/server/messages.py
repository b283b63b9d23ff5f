"""Puts the operator's messages in the reply to a run's request, and confirms them once that is written."""

from collections.abc import MutableMapping
from typing import Any

from tower.engine.core.idempotency import Result
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.rules.refusal import Refusal
from tower.rules.steering.messages import worded
from tower.runners.interface import Json

Scope = MutableMapping[str, Any]

CARRIES_FOR = "tower.carries_for"
"""The key in a request's scope for the run whose messages its reply carries."""


async def with_hook_reply(
    engine: Engine, scope: Scope, run: LiveRun, payload: Json, reply: Json, *, after_a_call: bool
) -> Json:
    context, messages = engine.context, engine.messages
    if not (batch := await messages.next_for_cli(run, after_a_call=after_a_call)):
        return reply
    words = worded(batch, context.tokens.seal(run.record))
    fuller = await context.nodes.of(run.record).launches.carry(run.id, payload, reply, words)
    if fuller is None or not messages.begin_reply(run, batch):
        return reply
    scope[CARRIES_FOR] = run
    return fuller


def with_result(
    engine: Engine, scope: Scope, holder: object, result: Result, operation: str | None = None
) -> Result:
    """Only a script's results carry messages. A CLI gets them from its hooks, under the seal."""
    if not isinstance(holder, LiveRun) or holder.record.cli or isinstance(result, Refusal):
        return result
    texts = engine.messages.carried_by(holder, operation)
    if engine.messages.waits_for(holder.id):
        batch = engine.messages.next_for_script(holder, operation)
        if engine.messages.begin_reply(holder, batch, operation):
            scope[CARRIES_FOR] = holder
            texts += [message.text for message in batch]
    return {**result, "messages": texts} if texts else result
