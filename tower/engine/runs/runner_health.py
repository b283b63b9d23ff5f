"""Whether each runner can fly now: its CLI has been vetted, and its model service is not limiting it."""

import asyncio
import os
import shutil
from collections import Counter
from collections.abc import Mapping

from tower.engine.core.context import Context
from tower.factory.model import Runner
from tower.protocol import events
from tower.rules.friction import FrictionSignal
from tower.rules.itinerary import BACK_OFF
from tower.rules.records import Run, RunState
from tower.rules.refusal import Refusal
from tower.runners import prices
from tower.runners.interface import Outage, Unfit
from tower.runners.registry import preset_for

_LONGEST_PAUSE = 8 * 86400.0
_PAST_THE_RESET = 1.0


class RunnerHealth:
    def __init__(self, context: Context) -> None:
        self.paused_until: dict[str, float] = context.store.setting("paused_runners", {})
        self._context = context
        self._outages: Counter[str] = Counter()
        self._vetted: dict[object, Refusal | bool] = {}
        context.signals.run_ended.connect(self._note_success)
        for runner in self.paused_until:
            self._resume_later(runner)

    def fitness(self, runner: Runner, environment: Mapping[str, str]) -> Refusal | bool:
        """False while the CLI is being vetted. One that is installed or upgraded is vetted afresh."""
        if runner.cli is None:
            return True
        found = shutil.which(runner.program or runner.cli, path=environment.get("PATH"))
        identity = (runner.cli, runner.program, found, found and os.stat(found).st_ctime_ns)
        if identity not in self._vetted:
            self._vetted[identity] = False
            self._context.spawn(self._vet(identity, runner, environment))
        verdict = self._vetted[identity]
        if isinstance(verdict, Refusal):
            # It may have failed for a passing reason, so the next flight asks again.
            del self._vetted[identity]
        return verdict

    def pause(self, run: Run, outage: Outage) -> None:
        """Part of the transaction that lands the run."""
        context, now = self._context, self._context.clock.now()
        context.friction(FrictionSignal.RATE_LIMITED, run)
        if outage.resets_at is not None:
            until = min(max(outage.resets_at, now) + _PAST_THE_RESET, now + _LONGEST_PAUSE)
        elif run.runner in self.paused_until:
            return  # Runs that fail together are one outage.
        else:
            until = now + BACK_OFF[min(self._outages[run.runner], len(BACK_OFF) - 1)]
        self._outages[run.runner] += 1
        self.paused_until[run.runner] = until = max(until, self.paused_until.get(run.runner, 0.0))
        context.store.set("paused_runners", self.paused_until)
        context.store.events.add(events.RunnerPaused(runner=run.runner, until=until, why=run.outcome))
        self._resume_later(run.runner)

    async def _vet(self, identity: object, runner: Runner, environment: Mapping[str, str]) -> None:
        try:
            await asyncio.gather(
                asyncio.to_thread(preset_for(runner).vet, runner, environment), asyncio.to_thread(prices.warm)
            )
        except Unfit as unfit:
            self._vetted[identity] = Refusal("runner_unfit", str(unfit))
        else:
            self._vetted[identity] = True
        self._context.signals.wake()

    def _resume_later(self, runner: str) -> None:
        context, until = self._context, self.paused_until[runner]

        def resume() -> None:
            if self.paused_until.get(runner) == until:
                del self.paused_until[runner]
                context.attempt(record)
                context.signals.wake()

        def record() -> None:
            with context.store.transaction():
                context.store.set("paused_runners", self.paused_until)
                context.store.events.add(events.RunnerResumed(runner=runner))

        context.clock.at(until, resume)

    def _note_success(self, run: Run) -> None:
        if run.state is RunState.SUCCEEDED:
            del self._outages[run.runner]
