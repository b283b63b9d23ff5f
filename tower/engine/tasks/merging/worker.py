"""Takes the steps of one merge queue, one at a time, until it is empty."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from tower.engine.core.context import Context, Signal, log
from tower.engine.tasks.merging.branches import TaskBranches
from tower.engine.tasks.merging.checks import BatchChecks
from tower.engine.tasks.merging.intents import MergeIntents
from tower.engine.tasks.merging.pauses import QueuePause
from tower.engine.tasks.merging.returns import FAILURES, Returns
from tower.engine.tasks.merging.target import GIT_LIMITS, LOOK_EVERY, MergeTarget, squash_of
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verifier
from tower.node.repositories.interface import AdvanceResult
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.refusal import listing
from tower.rules.tasks.merging import (
    AdvanceStep,
    BlameStep,
    BuildStep,
    Built,
    Candidate,
    MergeMachine,
    PauseStep,
    RejectStep,
    VerifyStep,
)
from tower.rules.tasks.records import PauseCause, Task
from tower.store.opening import StoreError

_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10.0
"""Seconds between tries at a step that keeps being refused."""

_T = TypeVar("_T")


class QueueWorker:
    def __init__(
        self,
        context: Context,
        target: MergeTarget,
        members: Callable[[], list[Task]],
        *,
        transitions: Transitions,
        verifier: Verifier,
        unchanged_since: float,
    ) -> None:
        self.is_resting = False
        """It is paused, and only looks now and then whether it may go on."""
        self.rest_changed: Signal[()] = Signal()
        self._context = context
        self._store = context.store
        self._repositories = context.node.repositories
        self._target = target
        self._members = members
        self._unchanged_since = unchanged_since
        self._machine = MergeMachine()
        self._branches = TaskBranches(context, transitions, target)
        self._checks = BatchChecks(context, verifier, target)
        self._intents = MergeIntents(context, transitions, target)
        self._returns = Returns(context, transitions)
        self._pause = QueuePause(context, target)
        self._faults: dict[str, str] = {}
        """By task: why git could not squash it in the last build."""
        self._wait = _FIRST_WAIT
        self._woken = asyncio.Event()

    def wake(self) -> None:
        """The queue's tasks have changed."""
        self._wait = _FIRST_WAIT
        self._set_resting(False)
        self._woken.set()

    def resume(self) -> None:
        """End a pause, and find out afresh whether its cause remains."""
        if self._pause.record is not None:
            self._pause.end()
            self.start_again(self._unchanged_since)

    def start_again(self, unchanged_since: float) -> None:
        """Forget every check, as when the pipelines have changed."""
        self._machine, self._unchanged_since = MergeMachine(), unchanged_since
        self.wake()

    async def run(self) -> None:
        while self._members() or self._intents.stored:
            await self._context.released.wait()
            self._woken.clear()
            try:
                await self._turn()
            except StoreError as error:
                self._context.report_trouble(str(error))
                await self._back_off()
            except Exception as error:
                await self._pause_for(error)
        self._context.attempt(self._pause.end)

    async def _turn(self) -> None:
        tip = await self._look()
        if (pause := self._pause.record) and pause.tip not in (tip, None):
            self._set_resting(False)
            self._pause.end()
        if self._intents.stored:
            await self._carry_out_intents(tip)
            return
        machine = self._machine
        machine.see(tip, self._candidates())
        step = machine.next_step()
        if isinstance(step, BuildStep):
            await self._build(machine, step, tip)
            # Any other step acts on a task, and so needs another look first.
            if not isinstance(step := machine.next_step(), VerifyStep) or not self._holds(machine, tip):
                return
        match step:
            case VerifyStep():
                await self._verify(machine, step)
            case RejectStep(built):
                await self._reject(machine, built, tip)
            case BlameStep(built):
                self._blame(built)
            case AdvanceStep():
                self._intend(step, tip)
                await self._carry_out_intents(tip)
            case PauseStep(pipeline):
                await self._pause_for_check(pipeline, tip)
            case None if unknown := {task.pipeline for task in self._members()}:
                raise WorkspaceError(
                    f"the factory has no pipeline {listing(unknown)}; restore it, or drop its tasks"
                )

    async def _look(self) -> str:
        """Return the target's tip, after taking out of the queue each task whose branch was merged or changed."""
        tasks, (repository, into) = self._members(), self._target
        tip, branches = await self._branches.tips(tasks)
        if tip is None:
            raise WorkspaceError(f"{repository} has no branch {into}; create it, or drop the tasks")
        intents = self._intents.stored
        if not intents or tip == intents[0].parent:  # otherwise Tower may have deleted their branches
            await self._branches.follow(tasks, tip, branches)
        return tip

    def _candidates(self) -> list[Candidate]:
        factory = self._context.factory
        return [
            Candidate(task.id, task.pipeline, task.tip, factory.max_tasks(pipeline) if pipeline.verify else 0)
            for task in self._members()
            if (pipeline := factory.pipelines.get(task.pipeline))
        ]

    def _holds(self, machine: MergeMachine, tip: str) -> bool:
        return machine is self._machine and machine.holds(tip, self._candidates())

    async def _build(self, machine: MergeMachine, step: BuildStep, tip: str) -> None:
        batches, self._faults = [], {}
        for selection in step.selections:
            changes = [squash_of(self._store.tasks[each.task]) for each in selection]
            results = await self._repositories.squash(self._target.repository, tip, changes, GIT_LIMITS)
            self._faults.update({each.task: each.fault for each in results if each.fault})
            pairs = zip(selection, results, strict=True)
            batches.append([Built(candidate, each.commit, each.conflicts) for candidate, each in pairs])
        self._checks.begin(batches, tip, unchanged_since=self._unchanged_since)
        machine.built(batches)

    async def _verify(self, machine: MergeMachine, step: VerifyStep) -> None:
        async def is_of_use() -> bool:
            return self._holds(machine, await self._look())

        self._set_resting(False)
        # Checks go on during a pause for a failing target, to find a task that fixes it.
        if (pause := self._pause.record) and pause.cause is not PauseCause.CHECK:
            self._pause.end()
        checks = self._checks.run(self._context.factory.pipelines[step.pipeline], step.commits)
        if results := await self._while(is_of_use, checks):
            for commit, passed in zip(step.commits, results, strict=True):
                machine.checked(commit, passed=passed)

    async def _reject(self, machine: MergeMachine, built: Built, tip: str) -> None:
        task = self._store.tasks[built.candidate.task]
        if fault := self._faults.get(task.id):
            self._returns.for_fault(task, fault)
        elif built.conflicts:
            merged = await self._repositories.merged_tasks(*self._target, [str(task.base)], GIT_LIMITS)
            if not self._holds(machine, tip):
                return
            self._returns.for_conflict(self._store.tasks[task.id], built.conflicts, merged)
        else:
            branches = {task.id: str(task.tip)}
            await self._branches.finish([(task, tip)], branches, f"{task.into} already has its change")
        machine.rejected()

    def _blame(self, built: Built) -> None:
        task = self._store.tasks[built.candidate.task]
        with self._store.transaction():
            self._checks.record(built, [task.id])
            self._returns.for_check(task, self._checks.last(task.pipeline, str(built.commit)))

    def _intend(self, step: AdvanceStep, tip: str) -> None:
        with self._store.transaction():
            self._checks.record(step.merged[-1], [each.candidate.task for each in step.merged])
            self._intents.store(step, tip)

    async def _carry_out_intents(self, tip: str) -> None:
        async def is_wanted() -> bool:
            return self._intents.are_wanted()

        intents, advance = self._intents.stored, None
        if tip == intents[0].parent and self._intents.are_wanted():
            advance = await self._while(is_wanted, self._intents.advance())
        if advance and advance.result is AdvanceResult.HELD:
            self._pause.begin(PauseCause.HELD, str(advance.detail), tip)
            await self._back_off()
            return
        self._set_resting(False)
        if advance and advance.result is AdvanceResult.ADVANCED:
            await self._intents.settle({each.id: each.commit for each in intents})
            self._machine.advanced(intents[-1].commit)
            self._pause.end()
        else:
            await self._intents.settle(await self._intents.find_on_target())

    async def _pause_for_check(self, pipeline: str, tip: str) -> None:
        check, into = self._checks.last(pipeline, tip), self._target.into
        failure = f"`{check.command}` {FAILURES[check.result]} on {into} itself"
        why = f"{failure}; commit a fix to {into}, or fix the cause and retry a task of the queue"
        self._pause.begin(PauseCause.CHECK, why, tip, output=check.output)
        await self._rest(LOOK_EVERY)

    async def _pause_for(self, error: Exception) -> None:
        why = str(error)
        if not isinstance(error, WorkspaceError | OSError):
            why = f"{type(error).__name__}: {error}"
            if not self.is_resting:
                self._context.background_failures += 1
                log.error("a merge queue failed unexpectedly", exc_info=error)
        self._context.attempt(lambda: self._pause.begin(PauseCause.FAULT, why, None))
        await self._back_off()

    async def _back_off(self) -> None:
        wait, self._wait = self._wait, min(self._wait * 1.5, _LONGEST_WAIT)
        await self._rest(wait)

    async def _rest(self, seconds: float) -> None:
        if not self._woken.is_set():
            self._set_resting(True)
            await self._context.timers.wait(self._woken, seconds)

    def _set_resting(self, is_resting: bool) -> None:
        if is_resting != self.is_resting:
            self.is_resting = is_resting
            self.rest_changed()

    async def _while(
        self, is_wanted: Callable[[], Awaitable[bool]], work: Coroutine[Any, Any, _T]
    ) -> _T | None:
        """Return the result of some work, or cancel it and return `None` as soon as it is not wanted."""
        running = asyncio.create_task(work)
        running.add_done_callback(lambda _: self._woken.set())
        try:
            while True:
                await self._context.timers.wait(self._woken, LOOK_EVERY)
                self._woken.clear()
                if running.done():
                    return running.result()
                if not await is_wanted():
                    return None
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
