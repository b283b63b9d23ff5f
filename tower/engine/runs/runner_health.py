"""Tracks whether each runner can be used: its CLI has been vetted, and its model service is not limiting it."""

from collections import Counter
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.factory.model import Runner
from tower.node.launches.interface import Variables
from tower.node.shortage import patiently
from tower.protocol import events
from tower.rules.friction import FrictionSignal
from tower.rules.itinerary import BACK_OFF
from tower.rules.records import Run, RunState
from tower.rules.refusal import Refusal
from tower.runners.interface import Outage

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

    def fitness(self, runner: Runner, variables: Variables) -> Refusal | bool:
        """Return False while the CLI is being vetted. The node vets it again if it is replaced."""
        if runner.cli is None:
            return True
        identity = _identity(runner, variables)
        if identity not in self._vetted:
            self._vetted[identity] = False
            self._context.spawn(self._vet(identity, runner, variables))
        verdict = self._vetted[identity]
        if isinstance(verdict, Refusal):
            # It may have failed for a passing reason, so the next flight asks again.
            del self._vetted[identity]
        return verdict

    def doubt(self, runner: Runner, variables: Variables) -> None:
        """A run could not be prepared, so the next flight waits for its CLI to be vetted again."""
        if self._vetted.get(identity := _identity(runner, variables)) is True:
            del self._vetted[identity]

    def pause(self, run: Run, outage: Outage) -> None:
        """Pause a runner after an outage, in the transaction that completes the run."""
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

    async def _vet(self, identity: object, runner: Runner, variables: Variables) -> None:
        try:
            await patiently(partial(self._context.node.launches.vet, runner, variables))
        except Exception as error:
            self._vetted[identity] = Refusal("runner_unfit", cause_of(error, f"the runner {runner.name}"))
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


def _identity(runner: Runner, variables: Variables) -> object:
    return runner.cli, runner.program, variables.literal.get("PATH")
