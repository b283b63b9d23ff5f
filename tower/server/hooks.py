"""A CLI's hook: its request is translated, judged and answered in its own dialect."""

from time import monotonic

from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.rules.calls import Verdict
from tower.runners.interface import Json, Unfit
from tower.server.arguments import whole_characters
from tower.store.opening import StoreError


async def answer(engine: Engine, run: LiveRun, payload: Json) -> Json:
    return run.session.answer(payload, await _verdict(engine, run, payload))


async def _verdict(engine: Engine, run: LiveRun, payload: Json) -> Verdict:
    try:
        hook = run.session.hook(whole_characters(payload))
        engine.supervisor.heard(run)
        engine.supervisor.hooked(run, hook.observations)
    except (Unfit, StoreError, OSError, LookupError, RecursionError) as error:
        return Verdict(False, f"[blocked] Tower could not take this call: {error}")
    if hook.after is not None:
        await engine.gate.review(run, hook.after, hook.result)
    if hook.before is None:
        return Verdict(True)
    if refusal := run.allowance.spend(monotonic()):
        return Verdict(False, f"[blocked] {refusal.message}")
    return await engine.gate.judge(run, hook.before)
