"""The runs that are in the air, with what only a live engine knows of them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from tower.engine.core.context import Context
from tower.engine.core.transcripts import Transcript
from tower.factory.model import Agent, Label
from tower.process.interface import Tree
from tower.rules.allowance import Allowance
from tower.rules.records import Run, RunState
from tower.runners.interface import Session
from tower.timers import Countdown

Hold = Literal["gate", "help", "fuel"]

GRACE = 3.0
"""Seconds between SIGTERM and SIGKILL, for a run that is not frozen."""


@dataclass(eq=False)
class LiveRun:
    record: Run
    agent: Agent
    """As it was declared when the run began; a change to the factory disturbs no live run."""
    folder: Path
    session: Session
    transcript: Transcript
    tree: Tree | None = None
    helpers: set[Tree] = field(default_factory=set)
    """Other trees that serve this run alone, and are frozen and ended with it."""
    holds: Counter[Hold] = field(default_factory=Counter)
    countdowns: list[Countdown] = field(default_factory=list)
    """These pause while it is held or waits."""
    allowance: Allowance = field(default_factory=Allowance)
    passes: dict[str, Label] = field(default_factory=dict)
    """Hosts that its sandbox may connect to once, for a `web` call that was allowed at that label."""
    pauses: int = 0
    doing: str = ""
    silent: bool = False
    finished: bool = False
    """It has given its final result, or has exited, and so spends no more."""

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def held_for(self) -> Hold | None:
        return "fuel" if self.holds["fuel"] else next(iter(+self.holds), None)

    @property
    def is_over(self) -> bool:
        """It has ended or is being ended, so nothing more may be done in its name."""
        return self.record.state is not RunState.RUNNING or self.record.ending is not None

    @property
    def trees(self) -> list[Tree]:
        return [*self.helpers, *([self.tree] if self.tree else [])]


class LiveRuns:
    def __init__(self, context: Context) -> None:
        self.runs: dict[str, LiveRun] = {}
        self._context = context
        context.store.runs.listeners.append(self._refresh)

    def __iter__(self) -> Iterator[LiveRun]:
        return iter(tuple(self.runs.values()))

    def of(self, itinerary: str) -> list[LiveRun]:
        return [run for run in self.runs.values() if run.record.itinerary == itinerary]

    def update(self, run: LiveRun, **changes: Any) -> None:
        """Store a change to a run's record, as part of the open transaction or else in a quick one."""
        store = self._context.store
        with store.transaction(durable=False):
            store.runs.put(replace(store.runs[run.id], **changes))

    def touch(self, run: LiveRun) -> None:
        self._context.signals.changed("runs", run.id)

    def hold(self, run: LiveRun, reason: Hold) -> None:
        self._pause(run)
        run.holds[reason] += 1
        self._holds_changed(run)

    def unhold(self, run: LiveRun, reason: Hold) -> None:
        run.holds[reason] -= 1
        self._resume(run)
        self._holds_changed(run)

    @contextmanager
    def holding(self, run: LiveRun, reason: Hold) -> Iterator[None]:
        self.hold(run, reason)
        try:
            yield
        finally:
            self.unhold(run, reason)

    @contextmanager
    def waiting(self, run: LiveRun, doing: str) -> Iterator[None]:
        """The run's clocks stop, but it keeps its slot: it needs nobody."""
        self._pause(run)
        run.doing = doing
        self.touch(run)
        try:
            yield
        finally:
            self._resume(run)

    def end(self, run: LiveRun, state: RunState, why: str, *, at_once: bool = False) -> None:
        """Begin to end a run. It lands once its last process has gone."""
        if run.is_over:
            return
        if not self._context.attempt(lambda: self.update(run, ending=state, outcome=why)):
            # Ending a run must not wait for room on the disk; its landing stores the reason.
            run.record = replace(run.record, ending=state, outcome=why)
        frozen = at_once or self._context.stopped or run.held_for == "fuel"
        for tree in run.trees:
            tree.end(0.0 if frozen else GRACE)
        run.transcript.write("note", f"Tower is ending this run: {why}")

    def _pause(self, run: LiveRun) -> None:
        run.pauses += 1
        for countdown in run.countdowns:
            countdown.pause()

    def _resume(self, run: LiveRun) -> None:
        run.pauses -= 1
        for countdown in run.countdowns:
            countdown.resume()

    def _holds_changed(self, run: LiveRun) -> None:
        self.touch(run)
        self._context.signals.run_paused(run.id, run.held_for is not None)
        self._context.signals.wake()

    def _refresh(self, key: str) -> None:
        if (run := self.runs.get(key)) and (record := self._context.store.runs.get(key)):
            run.record = record
