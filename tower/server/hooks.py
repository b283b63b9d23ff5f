"""Answers a CLI's hook: the node translates the request, the gate judges it, and the node words the reply."""

from time import monotonic

from tower.engine.core.executions import cause_of
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.node.launches.interface import LaunchError
from tower.protocol.characters import whole_characters
from tower.rules.calls import Verdict
from tower.rules.refusal import Refusal
from tower.runners.interface import Hook, Json
from tower.server import messages
from tower.server.http import HOOK_OF, TRANSLATED, Rejected


async def answer(engine: Engine, scope: messages.Scope, run: LiveRun, payload: Json) -> Json | Verdict:
    """Return the reply. A node that sent the request translated gets the bare verdict, which saves a round trip."""
    scope[HOOK_OF], translated = run.id, scope.get(TRANSLATED)
    hook = await _take(engine, run, payload, translated)
    verdict = hook if isinstance(hook, Verdict) else await _judge(engine, run, hook)
    if translated and not engine.messages.waits_for(run.id):
        return verdict
    try:
        reply = await engine.context.nodes.of(run.record).launches.answer(run.id, payload, verdict)
        if engine.messages.waits_for(run.id):
            is_after = isinstance(hook, Hook) and hook.after is not None
            return await messages.with_hook_reply(engine, scope, run, payload, reply, after_a_call=is_after)
        return reply
    except LaunchError as error:
        # The hook client denies the call on any status but 200.
        raise Rejected(409, Refusal("not_now", f"Tower could not answer this call: {error}")) from None


async def _take(
    engine: Engine, run: LiveRun, payload: Json, translated: tuple[Hook, int] | None = None
) -> Hook | Verdict:
    """Return what the request says, or a denial if it cannot be read."""
    try:
        hook, position = translated or await engine.context.nodes.of(run.record).launches.hook(
            run.id, whole_characters(payload)
        )
        await engine.supervisor.hooked(run, hook, position)
    except (LookupError, RecursionError) as error:
        return Verdict(False, f"[blocked] Tower could not take this call: {error}")
    except Exception as error:
        return Verdict(False, f"[blocked] Tower could not take this call: {cause_of(error, run.id)}")
    return hook


async def _judge(engine: Engine, run: LiveRun, hook: Hook) -> Verdict:
    if hook.after is not None:
        await engine.gate.review(run, hook.after, hook.result)
    if hook.before is None:
        return Verdict(True)
    if refusal := run.allowance.spend(monotonic()):
        return Verdict(False, f"[blocked] {refusal.message}")
    return await engine.gate.judge(run, hook.before)
