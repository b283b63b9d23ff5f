"""One run's clocks: its timeout, the check for silence, and the wait for it to exit after its result."""

from collections.abc import Callable
from time import monotonic

from tower.durations import brief
from tower.engine.core.context import Context
from tower.engine.core.live_runs import GRACE, LiveRun, LiveRuns
from tower.protocol import events
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.records import RunState
from tower.timers import Countdown

REAP_AFTER = 5.0
"""Seconds that a run may stay on after its final result."""
_SAVE_EVERY = 30.0


class RunTimeouts:
    def __init__(self, context: Context, live_runs: LiveRuns, run: LiveRun) -> None:
        """Starts the timeout, which also covers the time that the run takes to start."""
        self.reaped = False
        self.cut_short = ""
        """The background work that was ended with it."""
        self._context = context
        self._live_runs = live_runs
        self._run = run
        self._timeout = timeout = context.factory.run_timeout(run.agent, run.record.pipeline)
        self._deadline = self._after(max(0.0, timeout - run.record.airtime), self._time_out)
        self._silence: Countdown | None = None
        self._reaper: Countdown | None = None
        self._heard_with = 0.0
        """What was left of its timeout when it was last heard. That clock stops whenever silence is excused."""
        self._saved_at = monotonic()
        self._stopped = False

    def heard(self) -> None:
        """Note a sign of life."""
        run, self._heard_with = self._run, self._deadline.left
        if self._silence is None and not self._stopped:
            self._silence = self._after(self._context.factory.silent_after, self._check_silence)
        if run.silent:
            run.silent = False
            self._live_runs.touch(run)
            self._context.friction(FrictionSignal.REGISTRATION_RENEWED, run.record)
        if monotonic() - self._saved_at > _SAVE_EVERY:
            self._save_elapsed()

    def expect_exit(self, may_resume_for: float, still_running: str) -> None:
        if self._reaper is None and not self._stopped:
            self._reaper = self._after(max(REAP_AFTER, may_resume_for), lambda: self._reap(still_running))

    def expect_work(self) -> None:
        self._drop(self._reaper)
        self._reaper = None

    def stop(self) -> None:
        self._stopped = True
        for countdown in self._run.countdowns:
            countdown.cancel()

    def _time_out(self) -> None:
        self._live_runs.end(
            self._run, RunState.TIMED_OUT, f"it ran past its timeout of {brief(self._timeout)}"
        )

    def _reap(self, still_running: str) -> None:
        self.reaped, self.cut_short = True, still_running
        self._run.execution.end(GRACE)
        if still_running:
            self._run.transcript.write("note", f"Ended unfinished background work: {still_running}")

    def _check_silence(self) -> None:
        context, run = self._context, self._run
        self._drop(self._silence)
        self._save_elapsed()
        to_go = context.factory.silent_after - (self._heard_with - self._deadline.left)
        is_silent = to_go <= 0.01
        # A silent run is checked again too, so that its elapsed time is still saved.
        self._silence = self._after(context.factory.silent_after if is_silent else to_go, self._check_silence)
        if is_silent and not run.silent:
            run.silent = True
            self._live_runs.touch(run)
            context.attempt(lambda: context.store.events.add(events.RunSilent(run=run.id)))

    def _save_elapsed(self) -> None:
        self._saved_at = monotonic()
        airtime = self._timeout - self._deadline.left
        self._context.attempt(lambda: self._live_runs.update(self._run, airtime=airtime))

    def _after(self, seconds: float, callback: Callable[[], None]) -> Countdown:
        countdown = self._context.timers.after(seconds, callback)
        for _ in range(self._run.pauses):
            countdown.pause()
        self._run.countdowns.append(countdown)
        return countdown

    def _drop(self, countdown: Countdown | None) -> None:
        if countdown is not None:
            countdown.cancel()
            self._run.countdowns.remove(countdown)
