"""Acts on what one run's output and hooks say: its transcript, its cost, its result and its faults."""

from collections.abc import Iterable

from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.flights.fuel import Fuel
from tower.engine.runs.timeouts import RunTimeouts
from tower.factory.clis import capabilities
from tower.process.interface import Exit
from tower.rules.itinerary import Evidence
from tower.rules.records import RunState
from tower.rules.run_phases import Step
from tower.runners.interface import EditFailed, Fault, Finished, Line, Observation, Outage, Spent, UnderWay
from tower.text import coloured, one_line

_UNGATED = "its hook never reached Tower, so its tool calls were not gated; see `tower doctor`"


class RunObserver:
    def __init__(
        self,
        context: Context,
        live_runs: LiveRuns,
        run: LiveRun,
        *,
        timeouts: RunTimeouts,
        fuel: Fuel,
        scents: Scents,
    ) -> None:
        self.outage: Outage | None = None
        self._context = context
        self._live_runs = live_runs
        self._run = run
        self._timeouts = timeouts
        self._fuel = fuel
        self._scents = scents
        self._result: Finished | None = None
        self._spent: Spent | None = None
        """Its latest figures, until they are stored."""
        self._last_error = ""

    def observe(self, observations: Iterable[Observation], *, review_fuel: bool = True) -> None:
        """A batch costs one write, one transaction and one update of the clients, however much it holds."""
        run = self._run
        lines: list[Line] = []
        fault = ""
        for observation in observations:
            match observation:
                case Line():
                    lines.append(observation)
                    if observation.kind == "call" and self._result is not None:
                        self._result = None
                        run.take(Step.WORK)
                        self._timeouts.expect_work()
                case Spent():
                    self._spent = observation
                case EditFailed(path):
                    self._context.spawn(self._scents.edit_failed(run, path))
                case Outage():
                    self.outage = observation
                case Finished():
                    self._result = observation
                    run.take(Step.RESULT)
                    self._timeouts.expect_exit()
                case Fault(detail):
                    fault = fault or self._context.secrets.blank(detail)
            acted = isinstance(observation, UnderWay) or (
                isinstance(observation, Finished) and observation.ok
            )
            if acted and not run.record.hook_heard and capabilities(run.record.cli).has_hooks:
                fault = fault or _UNGATED
        if lines:
            self._transcribe(lines)
        if fault:
            self._live_runs.end(run, RunState.FAILED, fault)
        if self._spent is not None and review_fuel:
            if not self._context.attempt(self.charge):
                self._fuel.freeze_spenders(also=run)
            self._fuel.review_after_charge(run.record.itinerary)

    def charge(self) -> None:
        """Store the latest figures, if they have not been stored."""
        if self._spent is not None:
            self._fuel.charge(self._run, self._spent)
            self._spent = None

    def evidence(self, exit: Exit) -> Evidence:
        result, outage, blank = self._result, self.outage, self._context.secrets.blank
        return Evidence(
            exit.code,
            exit.error and blank(exit.error),
            finished_ok=result.ok if result else None,
            detail=one_line(blank(result.detail), 300) if result and result.detail else self._last_error,
            reaped=self._timeouts.reaped,
            outage=one_line(blank(outage.detail), 300) if outage else None,
        )

    def _transcribe(self, lines: list[Line]) -> None:
        def latest(kinds: tuple[str, ...]) -> str:
            return next(
                filter(None, (self._gist(line) for line in reversed(lines) if line.kind in kinds)), ""
            )

        run = self._run
        run.transcript.write_all((line.kind, line.text) for line in lines)
        self._last_error = latest(("stderr", "error")) or self._last_error
        if doing := latest(("output", "stderr", "message", "call", "error", "note")):
            run.doing = doing
            self._live_runs.touch(run)

    def _gist(self, line: Line) -> str:
        """Return the last line of a program's output, or the first of anything that was written to be read."""
        blank = self._context.secrets.blank
        if line.kind in ("output", "stderr"):
            return one_line(coloured(blank(line.text[-4096:]).rstrip().rpartition("\n")[2]), 160)
        return one_line(blank(line.text[:4096]).lstrip().partition("\n")[0], 160)
