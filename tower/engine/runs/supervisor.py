"""Drives each run through the phases of `rules/run_phases.py`, in a task of its own.

Whatever exception a step raises, the run ends as failed with the cause.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.flights.fuel import Fuel
from tower.engine.runs.completion import Completion
from tower.engine.runs.observer import RunObserver
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.runs.timeouts import RunTimeouts
from tower.node.launches.interface import Adopted, Output, RunnerUnfit
from tower.rules.health.blame import Failure
from tower.rules.run_phases import Phase, Step
from tower.runners.interface import Hook, Observation

Start = Callable[[LiveRun], Awaitable[None]]
"""Prepares a run and starts its process."""


@dataclass
class _RunWatch:
    """One run, as its `Execution` sees it."""

    context: Context
    live_runs: LiveRuns
    run: LiveRun
    timeouts: RunTimeouts
    observer: RunObserver
    launch: Start
    position: int = 0

    def is_wanted(self) -> bool:
        return self.run.phase in (Phase.STARTING, Phase.RUNNING)

    async def start(self) -> None:
        try:
            await self.launch(self.run)
        except RunnerUnfit as error:
            self.observer.observe([Failure(str(error), unfit=True)])
            raise
        self._show("")
        self.started()

    def started(self) -> None:
        self.run.take(Step.START)
        self.timeouts.heard()
        self.context.signals.run_started(self.run.record)

    def postpone(self, why: str) -> None:
        if self.run.phase is Phase.RUNNING:
            self.run.take(Step.RETRY)
        self._show(f"waiting to start: {why}")

    def take(self, output: Output) -> None:
        if output.position > self.position:
            self.position = output.position
            self.timeouts.heard()
        else:
            self.live_runs.touch(self.run)  # its pid may be new
        if not output.alive and not output.retryable:
            self.exited()
        # A run whose result follows its last figure must not be frozen between the two.
        self.observer.observe(output.observations, review_fuel=not output.mid_block)

    def exited(self) -> None:
        self.run.take(Step.EXIT)
        self.timeouts.stop()

    def _show(self, doing: str) -> None:
        if doing != self.run.doing and (doing or self.run.doing.startswith("waiting to start")):
            self.run.doing = doing
            self.live_runs.touch(self.run)


class Supervisor:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        *,
        fuel: Fuel,
        scents: Scents,
        completion: Completion,
        runner_health: RunnerHealth,
    ) -> None:
        self._context = context
        self._live_runs = live_runs
        self._fuel = fuel
        self._scents = scents
        self._completion = completion
        self._runner_health = runner_health
        self._watches: dict[str, _RunWatch] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        context.signals.trouble_over.connect(self._charge_all)

    def supervise(self, run: LiveRun, start: Start, adopted: Adopted | None = None) -> None:
        """Take a stored run to its end. It is started, unless an earlier engine's process was `adopted`."""
        context, live_runs = self._context, self._live_runs
        try:
            timeouts = RunTimeouts(context, live_runs, run)
        except Exception as error:
            why = f"Tower could not supervise it: {cause_of(error, run.id)}"
            context.spawn(self._completion.abandon(run.record, why))
            return
        observer = RunObserver(
            context,
            live_runs,
            run,
            timeouts=timeouts,
            fuel=self._fuel,
            scents=self._scents,
            runner_health=self._runner_health,
        )
        watch = self._watches[run.id] = _RunWatch(context, live_runs, run, timeouts, observer, start)
        live_runs.add(run)
        live_runs.follow_pause(run)
        self._tasks.add(task := context.spawn(self._supervise(watch)))
        task.add_done_callback(self._tasks.discard)
        self._runner_health.started(run.record, adopted=adopted is not None)
        if adopted is None:
            return
        observer.has_acted = True  # Its earlier calls are not read again.
        with live_runs.failing(run, "adopt it"):
            run.execution.resume(adopted)
            watch.started()
            if not adopted.alive:
                watch.exited()
            elif run.is_over:
                run.execution.end()

    def heard(self, run: LiveRun) -> None:
        """Note a sign of life."""
        if watch := self._watches.get(run.id):
            watch.timeouts.heard()

    async def hooked(self, run: LiveRun, hook: Hook, position: int) -> None:
        """Take in a hook's call. What the run has spent so far is counted before that call is judged."""
        self.heard(run)
        if not run.record.hook_heard:
            self._live_runs.update(run, hook_heard=True)
        await run.execution.reach(position)
        self._observe(run, hook.observations)

    async def catch_up(self, run: LiveRun) -> None:
        """Take in the output that a run has written so far, before acting on something that it did later."""
        await run.execution.reach(await self._context.nodes.of(run.record).launches.catch_up(run.id))
        self._observe(run, ())

    def close(self) -> None:
        for run in self._live_runs:
            run.execution.cancel_start()
        for task in self._tasks:
            task.cancel()

    async def _supervise(self, watch: _RunWatch) -> None:
        run, exit = watch.run, None
        try:
            with self._live_runs.failing(run, "follow its output"):
                exit = await run.execution.run(watch)
        finally:
            run.execution.stop_following()
        if exit is None or exit.error:
            # An error in starting may have come after the process.
            killed = await run.execution.kill()
            exit = exit or killed
        watch.exited()
        del self._watches[run.id]
        if exit.error:
            run.transcript.write("error", exit.error)
        await self._completion.complete(run, exit, watch.observer)

    def _observe(self, run: LiveRun, observations: Iterable[Observation]) -> None:
        if watch := self._watches.get(run.id):
            with self._live_runs.failing(run, "follow its hooks"):
                watch.observer.observe(observations)

    def _charge_all(self) -> None:
        if all(self._context.attempt(watch.observer.charge) for watch in self._watches.values()):
            self._fuel.thaw_spenders()
