"""Acts on what one run's output and hooks say: its transcript, its cost, its result and its faults."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from tower.engine.coordination.scents import Scents
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun, LiveRuns
from tower.engine.flights.fuel import Fuel
from tower.engine.runs.runner_health import RunnerHealth
from tower.engine.runs.timeouts import RunTimeouts
from tower.factory.clis import capabilities
from tower.process.interface import Exit
from tower.rules.flights.itinerary import Evidence
from tower.rules.health.blame import Failure, crash_cause, diagnose, failure_to_start
from tower.rules.records import RunState
from tower.rules.run_phases import Step
from tower.runners.interface import (
    Conversing,
    EditFailed,
    Fault,
    Finished,
    Line,
    Observation,
    Spent,
    UnderWay,
)
from tower.text import coloured, one_line, plain

_KEPT_ERRORS = 8192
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
        runner_health: RunnerHealth,
    ) -> None:
        self.has_acted = False
        """Whether it may have called a tool."""
        self._context = context
        self._live_runs = live_runs
        self._run = run
        self._timeouts = timeouts
        self._fuel = fuel
        self._scents = scents
        self._runner_health = runner_health
        self._failure: Failure | None = None
        self._result: Finished | None = None
        self._spent: Spent | None = None
        """Its latest figures, until they are stored."""
        self._errors = ""
        """The end of its standard error, or the last error that its CLI showed."""

    def observe(self, observations: Iterable[Observation], *, review_fuel: bool = True) -> None:
        """A batch costs one write, one transaction and one update of the clients, however much it holds."""
        run = self._run
        lines: list[Line] = []
        fault = ""
        has_called = False
        for observation in observations:
            # Nearly all are of these two types, and `match` takes several times as long to tell.
            if type(observation) is Line:
                lines.append(observation)
                if observation.kind in ("message", "call"):
                    self._failure = None
                if observation.kind == "call" and not has_called:
                    has_called = True
                    self._called()
                continue
            if type(observation) is Spent:
                self._spent = observation
                continue
            has_called = False
            match observation:
                case EditFailed(path):
                    self._context.spawn(self._scents.edit_failed(run, path))
                case Conversing(key) if key != run.record.conversation:
                    self._context.insist(partial(self._note_conversation, key))
                case Failure():
                    self._failure = observation
                case Finished():
                    self._result = observation
                    run.take(Step.RESULT)
                    self._timeouts.expect_exit(
                        observation.may_resume_for, self._gist(Line("note", observation.still_running))
                    )
                case UnderWay():
                    self._resumed()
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
        record, result, blank = self._run.record, self._result, self._context.secrets.blank
        failure, errors = self._failure, "\n".join(plain(coloured(line)) for line in self._errors.split("\n"))
        never_began = capabilities(record.cli).has_hooks and not (record.hook_heard or self.has_acted)
        if failure is None and never_began and exit.code:
            failure = failure_to_start(exit.code, errors, sandboxed=record.sandboxed)
        return Evidence(
            exit.code,
            exit.error and blank(exit.error),
            finished_ok=result.ok if result else None,
            detail=one_line(blank(result.detail) if result and result.detail else crash_cause(errors), 300),
            reaped=self._timeouts.reaped,
            cut_short=self._timeouts.cut_short,
            diagnosis=diagnose(replace(failure, message=blank(failure.message))) if failure else None,
        )

    def _note_conversation(self, key: str) -> None:
        if self._run.id in self._context.store.runs.live:
            self._live_runs.update(self._run, conversation=key)
            self._run.transcript.write("note", f"The conversation's id is {key}.")

    def _called(self) -> None:
        self.has_acted = True
        self._runner_health.answered(self._run.record)
        self._resumed()

    def _resumed(self) -> None:
        if self._result is not None:
            self._result = None
            self._run.take(Step.WORK)
            self._timeouts.expect_work()

    def _transcribe(self, lines: list[Line]) -> None:
        run, blank = self._run, self._context.secrets.blank
        run.transcript.write_all(lines)
        for line in lines:
            if line.kind == "stderr":
                self._errors = f"{self._errors}\n{blank(line.text[-_KEPT_ERRORS:])}"[-_KEPT_ERRORS:]
            elif line.kind == "error":
                self._errors = self._gist(line) or self._errors
        gists = (self._gist(line) for line in reversed(lines) if line.kind != "result")
        if doing := next(filter(None, gists), ""):
            run.doing = doing
            self._live_runs.touch(run)

    def _gist(self, line: Line) -> str:
        """Return the last line of a program's output, or the first of anything that was written to be read."""
        blank = self._context.secrets.blank
        if line.kind in ("output", "stderr"):
            return one_line(coloured(blank(line.text[-4096:]).rstrip().rpartition("\n")[2]), 160)
        return one_line(blank(line.text[:4096]).lstrip().partition("\n")[0], 160)
