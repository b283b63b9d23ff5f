"""Watching a run fly: its output, its hooks' news, its timeouts and its exit."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from time import monotonic

from tower.durations import brief
from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.live_runs import GRACE, LiveRun, LiveRuns
from tower.engine.core.transcripts import Follower
from tower.engine.flights.fuel import Fuel
from tower.engine.runs.completion import Completion
from tower.process.interface import Exit, Tree
from tower.protocol import events
from tower.rules.friction import FrictionSignal
from tower.rules.itinerary import Evidence
from tower.rules.records import RunState
from tower.runners.interface import EditFailed, Fault, Finished, Line, Observation, Outage, Spent, UnderWay
from tower.text import coloured, one_line
from tower.timers import Countdown

REAP_AFTER = 5.0
"""Seconds that a run may stay on after its final result."""
_NOTE_AIRTIME_EVERY = 30.0
_UNPROVED = "its hook never reached Tower, so its tool calls were not gated; see `tower doctor`"


@dataclass
class _RunWatch:
    run: LiveRun
    follower: Follower
    timeout: float
    deadline: Countdown
    silence: Countdown | None = None
    heard_with: float = 0.0
    """What was left of its timeout when it was last heard. That clock stops whenever silence is excused."""
    reaper: Countdown | None = None
    reaped: bool = False
    result: Finished | None = None
    outage: Outage | None = None
    spent: Spent | None = None
    """Its latest figures, until they are stored."""
    last_error: str = ""
    airtime_noted_at: float = 0.0


class Supervisor:
    def __init__(
        self, context: Context, live_runs: LiveRuns, fuel: Fuel, scents: Scents, completion: Completion
    ) -> None:
        self._context = context
        self._live_runs = live_runs
        self._fuel = fuel
        self._scents = scents
        self._completion = completion
        self._watches: dict[str, _RunWatch] = {}
        context.signals.trouble_over.connect(self._charge_all)

    def attach(self, run: LiveRun, tree: Tree) -> None:
        context = self._context
        run.tree = tree
        timeout = context.factory.run_timeout(run.agent, run.record.pipeline)
        time_out = partial(
            self._live_runs.end, run, RunState.TIMED_OUT, f"it ran past its timeout of {brief(timeout)}"
        )
        deadline = self._countdown(run, max(0.0, timeout - run.record.airtime), time_out)
        follower = Follower(context, run.folder, partial(self._read, run.id), run.transcript)
        follower.also(run.session.side_files())
        watch = self._watches[run.id] = _RunWatch(
            run, follower, timeout, deadline, airtime_noted_at=monotonic()
        )
        self.heard(run)
        tree.on_exit(lambda exit: self._exited(watch, exit))
        if run.record.ending is not None:
            tree.end()
        context.signals.run_started(run.record)

    def stillborn(self, run: LiveRun, exit: Exit) -> None:
        run.transcript.write("error", exit.error or "Its process was never started.")
        land = partial(self._completion.land, run, Evidence(exit.code, exit.error), None)
        asyncio.get_running_loop().call_soon(self._context.insist, land)

    def heard(self, run: LiveRun) -> None:
        """The run has shown a sign of life."""
        watch = self._watches.get(run.id)
        if watch is None:
            return
        watch.heard_with = watch.deadline.left
        if watch.silence is None:
            self._listen(watch, self._context.factory.silent_after)
        if run.silent:
            run.silent = False
            self._live_runs.touch(run)
            self._context.friction(FrictionSignal.REGISTRATION_RENEWED, run.record)
        if monotonic() - watch.airtime_noted_at > _NOTE_AIRTIME_EVERY:
            self._note_airtime(watch)

    def hooked(self, run: LiveRun, observations: Iterable[Observation]) -> None:
        """A hook has called. What the run has spent so far is counted before its call is judged."""
        if not run.record.hook_heard:
            self._live_runs.update(run, hook_heard=True)
        if watch := self._watches.get(run.id):
            watch.follower.also(run.session.side_files())
            watch.follower.catch_up()
            self._observe(watch, observations)

    def catch_up(self, run: LiveRun) -> None:
        if watch := self._watches.get(run.id):
            watch.follower.catch_up()

    def close(self) -> None:
        for watch in self._watches.values():
            watch.follower.close()

    def _read(self, key: str, source: str, lines: bytes, replayed: bool) -> None:
        watch = self._watches[key]
        observations = watch.run.session.read(source, lines)
        if replayed:
            observations = [each for each in observations if not isinstance(each, Line | EditFailed)]
        self.heard(watch.run)
        self._observe(watch, observations)

    def _observe(self, watch: _RunWatch, observations: Iterable[Observation]) -> None:
        """A block of output costs one write, one transaction and one word to the clients, however much it holds."""
        run = watch.run
        lines: list[Line] = []
        fault = ""
        for observation in observations:
            match observation:
                case Line():
                    lines.append(observation)
                    if observation.kind == "call" and watch.reaper is not None:
                        # A CLI with background tasks may take up work again after a result.
                        self._drop(run, watch.reaper)
                        watch.reaper, watch.result, run.finished = None, None, False
                case Spent():
                    watch.spent = observation
                case EditFailed(path):
                    self._context.spawn(self._scents.edit_failed(run, path))
                case Outage():
                    watch.outage = observation
                case Finished():
                    self._finished(watch, observation)
                case Fault(detail):
                    fault = fault or self._context.secrets.blank(detail)
            acted = isinstance(observation, UnderWay) or (
                isinstance(observation, Finished) and observation.ok
            )
            if acted and run.record.cli is not None and not run.record.hook_heard:
                fault = fault or _UNPROVED
        if lines:
            self._transcribe(watch, lines)
        if fault:
            self._live_runs.end(run, RunState.FAILED, fault)
        # Judged after the whole block, so that a run whose result came with its last figure is not frozen.
        if watch.spent is not None:
            if not self._context.attempt(partial(self._charge, watch)):
                self._fuel.freeze_spenders(also=run)
            self._fuel.review_after_charge(run.record.itinerary)

    def _charge(self, watch: _RunWatch) -> None:
        if watch.spent is not None:
            self._fuel.charge(watch.run, watch.spent)
            watch.spent = None

    def _charge_all(self) -> None:
        if all(self._context.attempt(partial(self._charge, watch)) for watch in self._watches.values()):
            self._fuel.thaw_spenders()

    def _transcribe(self, watch: _RunWatch, lines: list[Line]) -> None:
        def latest(kinds: tuple[str, ...]) -> str:
            return next(
                filter(None, (self._gist(line) for line in reversed(lines) if line.kind in kinds)), ""
            )

        run = watch.run
        run.transcript.write_all((line.kind, line.text) for line in lines)
        watch.last_error = latest(("stderr", "error")) or watch.last_error
        if doing := latest(("output", "stderr", "message", "call", "error", "note")):
            run.doing = doing
            self._live_runs.touch(run)

    def _gist(self, line: Line) -> str:
        """The last line of a program's output, or the first of anything that was written to be read."""
        blank = self._context.secrets.blank
        if line.kind in ("output", "stderr"):
            return one_line(coloured(blank(line.text[-4096:]).rstrip().rpartition("\n")[2]), 160)
        return one_line(blank(line.text[:4096]).lstrip().partition("\n")[0], 160)

    def _finished(self, watch: _RunWatch, result: Finished) -> None:
        watch.result, watch.run.finished = result, True
        if watch.reaper is None:
            watch.reaper = self._countdown(watch.run, REAP_AFTER, partial(self._reap, watch))

    def _reap(self, watch: _RunWatch) -> None:
        watch.reaped = True
        for tree in watch.run.trees:
            tree.end(GRACE)

    def _listen(self, watch: _RunWatch, seconds: float) -> None:
        watch.silence = self._countdown(watch.run, seconds, partial(self._check_silence, watch))

    def _check_silence(self, watch: _RunWatch) -> None:
        assert watch.silence is not None
        self._drop(watch.run, watch.silence)
        watch.silence = None
        self._note_airtime(watch)
        to_go = self._context.factory.silent_after - (watch.heard_with - watch.deadline.left)
        if to_go > 0.01:
            self._listen(watch, to_go)
            return
        self._listen(watch, self._context.factory.silent_after)  # so that its airtime is still noted
        if not watch.run.silent:
            watch.run.silent = True
            self._live_runs.touch(watch.run)
            self._context.attempt(lambda: self._context.store.events.add(events.RunSilent(run=watch.run.id)))

    def _note_airtime(self, watch: _RunWatch) -> None:
        watch.airtime_noted_at = monotonic()
        self._context.attempt(
            lambda: self._live_runs.update(watch.run, airtime=watch.timeout - watch.deadline.left)
        )

    def _countdown(self, run: LiveRun, seconds: float, callback: partial[None]) -> Countdown:
        countdown = self._context.timers.after(seconds, callback)
        for _ in range(run.pauses):
            countdown.pause()
        run.countdowns.append(countdown)
        return countdown

    @staticmethod
    def _drop(run: LiveRun, countdown: Countdown) -> None:
        countdown.cancel()
        run.countdowns.remove(countdown)

    def _exited(self, watch: _RunWatch, exit: Exit) -> None:
        watch.run.finished = True
        for countdown in watch.run.countdowns:
            countdown.cancel()
        watch.follower.finish(partial(self._drained, watch, exit))

    def _drained(self, watch: _RunWatch, exit: Exit) -> None:
        run = watch.run
        self._observe(watch, run.session.exited(exit.code))
        del self._watches[run.id]
        for countdown in run.countdowns:
            countdown.cancel()
        if exit.error:
            run.transcript.write("error", exit.error)
        blank = self._context.secrets.blank
        seen = Evidence(
            exit.code,
            exit.error,
            finished_ok=watch.result.ok if watch.result else None,
            detail=one_line(blank(watch.result.detail), 300)
            if watch.result and watch.result.detail
            else watch.last_error,
            reaped=watch.reaped,
            outage=one_line(blank(watch.outage.detail), 300) if watch.outage else None,
        )

        def land() -> None:
            self._charge(watch)
            self._completion.land(run, seen, watch.outage)

        self._context.insist(land)
