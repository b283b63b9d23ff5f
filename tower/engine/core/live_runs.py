"""The runs that have not ended, with the state that is kept only in memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from tower.engine.core.context import Context
from tower.engine.core.executions import Execution, cause_of
from tower.engine.core.transcripts import Transcript
from tower.factory.model import Agent
from tower.rules.allowance import Allowance
from tower.rules.records import Run, RunState
from tower.rules.run_phases import OVER, SPENDING, Phase, Step, after
from tower.rules.taint import Taint
from tower.timers import Countdown

Hold = Literal["gate", "help", "fuel"]
Freeze = Literal["fuel", "store", "operator", "silence"]

GRACE = 3.0
"""Seconds between SIGTERM and SIGKILL, for a run that is not frozen."""


@dataclass(eq=False)
class LiveRun:
    record: Run
    agent: Agent
    """As it was declared when the run began; a change to the factory disturbs no live run."""
    transcript: Transcript
    execution: Execution
    phase: Phase = Phase.STARTING
    """Changed only by `take`."""
    reason: tuple[RunState, str | None] | None = None
    """The state that Tower is ending it in, and why. Its record lacks these if the store refused them."""
    holds: Counter[Hold] = field(default_factory=Counter)
    frozen_for: set[Freeze] = field(default_factory=set)
    """Its processes thaw only when the last of these has passed."""
    countdowns: list[Countdown] = field(default_factory=list)
    """These pause while it is held or waits."""
    allowance: Allowance = field(default_factory=Allowance)
    passes: dict[str, Taint] = field(default_factory=dict)
    """Hosts that its sandbox may connect to once, for a `web` call that was allowed at that label."""
    pauses: int = 0
    doing: str = ""
    silent: bool = False

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def held_for(self) -> Hold | None:
        return "fuel" if self.holds["fuel"] else next(iter(+self.holds), None)

    @property
    def is_paused(self) -> bool:
        return "operator" in self.frozen_for

    @property
    def stands_still(self) -> bool:
        """It waits for the operator, so another run may have its slot."""
        return self.is_paused or any(self.holds.values())

    @property
    def is_over(self) -> bool:
        """It has ended or is being ended, so it may make no more calls."""
        return self.phase in OVER

    @property
    def may_spend(self) -> bool:
        return self.phase in SPENDING

    def take(self, step: Step) -> None:
        self.phase = after(self.phase, step)


class LiveRuns:
    def __init__(self, context: Context) -> None:
        self.runs: dict[str, LiveRun] = {}
        self.at_home: dict[str, LiveRun] = {}
        self.by_agent: Counter[str] = Counter()
        self._by_itinerary: dict[str, list[LiveRun]] = {}
        self._context = context
        context.store.runs.listeners.append(self._refresh)

    def __iter__(self) -> Iterator[LiveRun]:
        return iter(tuple(self.runs.values()))

    def of(self, itinerary: str) -> list[LiveRun]:
        return list(self._by_itinerary.get(itinerary, ()))

    def add(self, run: LiveRun) -> None:
        if run.id in self.runs:
            return
        self.runs[run.id] = run
        self.by_agent[run.agent.name] += 1
        self._by_itinerary.setdefault(run.record.itinerary, []).append(run)
        if run.record.node is None:
            self.at_home[run.id] = run

    def remove(self, run: LiveRun) -> None:
        del self.runs[run.id]
        self.by_agent[run.agent.name] -= 1
        self.at_home.pop(run.id, None)
        self._by_itinerary[run.record.itinerary].remove(run)
        if not self._by_itinerary[run.record.itinerary]:
            del self._by_itinerary[run.record.itinerary]

    def update(self, run: LiveRun, **changes: Any) -> None:
        """Store a change to a run's record, as part of the open transaction or else in a quick one."""
        store = self._context.store
        with store.transaction(durable=False):
            store.runs.put(replace(store.runs[run.id], **changes))

    def touch(self, run: LiveRun) -> None:
        self._context.signals.changed("runs", run.id)

    def freeze(self, runs: Sequence[LiveRun], reason: Freeze) -> None:
        for run in runs:
            run.frozen_for.add(reason)
        for node, keys in _by_node(runs).items():
            self._context.at_once(self._context.nodes.named(node).launches.freeze(keys))

    def thaw(self, runs: Sequence[LiveRun], reason: Freeze) -> None:
        for run in runs:
            run.frozen_for.discard(reason)
        for node, keys in _by_node(run for run in runs if not run.frozen_for).items():
            self._context.at_once(self._context.nodes.named(node).launches.thaw(keys))

    def follow_pause(self, run: LiveRun) -> None:
        """Freeze a run and stop its clocks, or undo that, as its record says."""
        if run.record.paused == run.is_paused:
            return
        if run.record.paused:
            self.freeze([run], "operator")
            self._pause(run)
        else:
            self._resume(run)
            self.thaw([run], "operator")
        self._holds_changed(run)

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
        """Begin to end a run. It completes once its last process has gone."""
        if run.is_over:
            return
        run.take(Step.END)
        run.reason = state, why
        try:
            # Ending a run must not wait for room on the disk; its completion stores the reason too.
            self._context.attempt(lambda: self.update(run, ending=state, outcome=why))
        finally:
            frozen = at_once or self._context.stopped or bool(run.frozen_for)
            run.execution.end(0.0 if frozen else GRACE)
        run.transcript.write("note", f"Tower is ending this run: {why}")

    def displace(self, run: LiveRun, why: str) -> None:
        """End a run for its node's fault. That is an outage, unless the run was being ended on purpose."""
        state = RunState.INTERRUPTED
        if run.reason is None or run.reason[0] in (RunState.FAILED, RunState.TIMED_OUT):
            self._context.attempt(lambda: self.update(run, outage=True, ending=state, outcome=why))
            self.end(run, state, why, at_once=True)
            run.reason = state, why

    def follow_silence(self, run: LiveRun, is_silent: bool, *, since: float | None = None) -> None:
        """Stop a run's clocks while its node is silent, perhaps as of an earlier loop time, or undo that."""
        if is_silent == ("silence" in run.frozen_for):
            return
        if is_silent:
            run.frozen_for.add("silence")  # The node does the freezing, at its lease.
            self._pause(run, since)
        else:
            self._resume(run)
            self.thaw([run], "silence")
        self.touch(run)

    @contextmanager
    def failing(self, run: LiveRun, step: str) -> Iterator[None]:
        """End the run as failed if the block raises. `step` completes "Tower could not ..."."""
        try:
            yield
        except Exception as error:
            why = self._context.secrets.blank(f"Tower could not {step}: {cause_of(error, run.id)}")
            self.end(run, RunState.FAILED, why, at_once=True)

    def _pause(self, run: LiveRun, since: float | None = None) -> None:
        run.pauses += 1
        for countdown in run.countdowns:
            countdown.pause(since)

    def _resume(self, run: LiveRun) -> None:
        run.pauses -= 1
        for countdown in run.countdowns:
            countdown.resume()

    def _holds_changed(self, run: LiveRun) -> None:
        self.touch(run)
        self._context.signals.run_paused(run.id, run.stands_still)
        self._context.signals.wake()

    def _refresh(self, key: str) -> None:
        if (run := self.runs.get(key)) and (record := self._context.store.runs.get(key)):
            run.record = record


def _by_node(runs: Iterable[LiveRun]) -> dict[str | None, list[str]]:
    found: dict[str | None, list[str]] = {}
    for run in runs:
        found.setdefault(run.record.node, []).append(run.id)
    return found
