"""Decides when an itinerary's worktree is opened, set up and closed, and records it. The node does the work.

An itinerary has at most one step under way. Every step can be cancelled and repeated.

Under a Ground Stop all steps freeze, with one exception: the worktree of an itinerary that the operator
has ended during it (`cancel`, abort or `tower stop --now`) is still closed, so that its work reaches its branch.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from tower.engine.coordination.services import Services
from tower.engine.core.command_sites import CommandRunner
from tower.engine.core.context import Context, Signal
from tower.engine.core.executions import cause_of
from tower.engine.flights import late_changes, remote_targets
from tower.engine.flights.measuring import measure_work
from tower.engine.flights.merged_labels import (
    forget_merged_labels,
    inherit_merged_labels,
    inherit_source_labels,
)
from tower.engine.flights.origins import Origins
from tower.engine.flights.saved_work import SavedWork
from tower.engine.flights.task_links import TaskLinks
from tower.engine.flights.worktree_setup import WorktreeSetup
from tower.engine.health.node_health import NodeHealth
from tower.factory.model import Agent, Pipeline
from tower.node.cluster import NodeLost
from tower.node.jobs import Limits
from tower.node.repositories.interface import Measurement
from tower.node.workspaces.interface import ClosedWorktree, DiskFull, OpenedWorktree, Worktree
from tower.protocol import events
from tower.rules.flights.itinerary import UNFINISHED, with_fault
from tower.rules.health.node_health import DISK
from tower.rules.records import Itinerary
from tower.rules.refusal import Refusal, listing
from tower.rules.tasks.inert import inert
from tower.rules.tasks.records import Task

_LEAST_TIME_TO_CLOSE = 300.0
"""Seconds. A short `timeout` for runs must not stop their work from being committed."""


@dataclass(frozen=True)
class _WorktreeStep:
    kind: Literal["open", "save", "close", "close despite the stop"]
    task: asyncio.Task[None]


class Worktrees:
    def __init__(
        self,
        context: Context,
        commands: CommandRunner,
        tasks: TaskLinks,
        services: Services,
        health: NodeHealth,
    ) -> None:
        self.closed: Signal[str] = Signal()
        """A step has ended, so the itinerary should be looked at again."""
        self._context = context
        self._store = context.store
        self._setup = WorktreeSetup(context, commands)
        self._origins = Origins(context, tasks, self._worktree)
        self._tasks = tasks
        self._services = services
        self._nodes = context.nodes
        self._health = health
        self._saved = SavedWork(context)
        self._steps: dict[str, _WorktreeStep] = {}
        self._opening: set[str] = set()
        self._interrupted: set[str] = set()
        self._outcomes: dict[str, dict[str, Refusal | Literal[True]]] = {}
        """By itinerary and agent's folder: how opening went. Each answers one flight."""
        self._work_dirs: dict[str, dict[str, str]] = {}
        """By itinerary and agent's folder: the same place in the worktree."""
        self._exempt: set[str] = set()
        context.signals.freezing.connect(self._end_exemption)
        context.signals.ground_stop.connect(lambda _engaged: self._end_exemption())
        context.signals.ground_stop.connect(self._save_after_stop)
        health.leaving.connect(self._leave_node)
        health.moved.connect(self._leave_node)

    @property
    def preparing(self) -> int:
        """How many worktrees are being made ready on the engine's machine."""
        return len(self._opening)

    def work_dir(self, itinerary: Itinerary, agent: Agent) -> str:
        """Return where an agent works, once `readiness` is true."""
        return self._work_dirs.get(itinerary.id, {}).get(str(agent.work_dir), str(agent.work_dir))

    def readiness(self, key: str, agent: Agent) -> Refusal | bool:
        """Return whether a flight may depart. False while the worktree is being made or checked."""
        itinerary = self._store.itineraries[key]
        pipeline = self._pipeline(itinerary)
        if key in self._steps:
            return False
        if itinerary.repository is None and not (pipeline and pipeline.per_itinerary):
            return True
        if (outcome := self._outcomes.get(key, {}).pop(str(agent.work_dir), None)) is not None:
            return outcome
        needed = pipeline.env_from if pipeline and pipeline.setup and not itinerary.set_up else ()
        if not itinerary.node and (
            unset := [name for name in needed if name not in self._context.environment]
        ):
            needs = f"the `setup` of {itinerary.pipeline} needs {listing(unset)}"
            return Refusal("missing_env", f"{needs} in the engine's environment; set it and restart")
        if itinerary.node is None:
            self._opening.add(key)
        self._begin(key, _WorktreeStep("open", self._context.spawn(self._prepare(key, pipeline, agent))))
        return False

    async def until_ready(self, key: str, agent: Agent) -> Refusal | None:
        """Wait for what `readiness` begins."""
        while (ready := self.readiness(key, agent)) is False:
            await asyncio.wait([self._steps[key].task])
        return None if ready is True else ready

    def is_open(self, itinerary: Itinerary) -> bool:
        """Return whether it has a worktree that is set up, and on which no step is under way."""
        return itinerary.set_up and itinerary.id not in self._steps

    def is_busy(self, key: str) -> bool:
        """Whether a step is under way. `closed` says when it has ended."""
        return key in self._steps

    async def save(self, key: str) -> None:
        """Save the work of a run that has ended. If its node has no room for that, the itinerary leaves it."""
        if (itinerary := self._store.itineraries[key]).repository is None:
            return
        try:
            await self._saved.after_run(self._worktree(itinerary), self._closing_limits(itinerary))
        except DiskFull as error:
            self._health.displace(key, str(error), DISK)

    def close(self, itinerary: Itinerary) -> bool:
        """Return whether the itinerary has no worktree left. If it has, `closed` says when to ask again."""
        key = itinerary.id
        despite_stop = key in self._exempt and itinerary.aborted
        if step := self._steps.get(key):
            if step.kind == "open" or despite_stop:
                self._interrupt(key)
            return False
        self._forget(key)
        if itinerary.repository is None:
            return True
        limits = self._closing_limits(itinerary, despite_stop=despite_stop)
        task = self._context.spawn(self._close(self._worktree(itinerary), limits))
        self._begin(key, _WorktreeStep("close despite the stop" if despite_stop else "close", task))
        return False

    def close_despite_stop(self, itineraries: Iterable[str]) -> None:
        """The operator has ended these. Under a Ground Stop, their worktrees close until the stop is next moved."""
        if self._context.stopped:
            self._exempt.update(itineraries)

    def _save_after_stop(self, is_engaged: bool) -> None:
        """The next step would save too, but paused or queued work may not take one for a long time."""
        for key, itinerary in () if is_engaged else self._store.itineraries.live.items():
            if self._saved.is_due(itinerary) and not (self.is_busy(key) or self._health.is_moving(key)):
                self._begin(key, _WorktreeStep("save", self._context.spawn(self.save(key))))

    def _end_exemption(self) -> None:
        self._exempt.clear()
        for key, step in self._steps.items():
            if step.kind == "close despite the stop":
                self._interrupt(key)

    def _leave_node(self, key: str) -> None:
        """Its next step is taken elsewhere, from the saved work. With no node, it is closed at home."""
        self._forget(key)
        if key in self._steps:
            self._interrupt(key)

    def _forget(self, key: str) -> None:
        self._outcomes.pop(key, None)
        self._work_dirs.pop(key, None)
        self._saved.forget(key)

    async def _move_if_node_failed(self, key: str, error: Exception) -> None:
        """Return only if the fault is the work's own. Otherwise the step is cancelled as the itinerary moves."""
        with suppress(NodeLost):
            if isinstance(error, DiskFull):
                self._health.displace(key, str(error), DISK)
            elif not isinstance(error, NodeLost):
                await self._health.displace_if_full(key, error)
        if key in self._interrupted or self._health.is_moving(key):
            await asyncio.Event().wait()

    def _begin(self, key: str, step: _WorktreeStep) -> None:
        self._steps[key] = step
        step.task.add_done_callback(partial(self._ended, key))

    def _interrupt(self, key: str) -> None:
        if key not in self._interrupted:
            self._interrupted.add(key)
            self._steps[key].task.cancel()

    def _ended(self, key: str, task: asyncio.Task[None]) -> None:
        if task.cancelled() and key not in self._interrupted:
            return  # the engine is closing
        del self._steps[key]
        self._opening.discard(key)
        self._interrupted.discard(key)
        self._context.insist(partial(self.closed, key))

    async def _prepare(self, key: str, pipeline: Pipeline | None, agent: Agent) -> None:
        outcome: Refusal | Literal[True] = True
        try:
            limits = Limits(self._timeout(self._store.itineraries[key]))
            opened = await self._open(key, agent, limits)
            if not self._store.itineraries[key].set_up:
                await self._catch_up(self._store.itineraries[key], limits)
                worktree = self._worktree(self._store.itineraries[key])
                await self._setup.run(pipeline, worktree, opened, limits)
                warnings = await self._nodes.of(key).workspaces.shortcomings(opened.path)
                self._change(key, set_up=True, warnings=tuple(map(self._context.secrets.blank, warnings)))
            worktree = self._worktree(self._store.itineraries[key])
            await self._saved.before_run(worktree, limits)
            await late_changes.before_run(self._context, worktree, agent.name, limits)
            self._work_dirs.setdefault(key, {})[str(agent.work_dir)] = opened.work_dir
        except Exception as error:
            await self._move_if_node_failed(key, error)
            outcome = Refusal("workspace_failed", f"its worktree could not be made: {cause_of(error, key)}")
        self._outcomes.setdefault(key, {})[str(agent.work_dir)] = outcome

    async def _open(self, key: str, agent: Agent, limits: Limits) -> OpenedWorktree:
        itinerary = self._store.itineraries[key]
        if itinerary.repository is None:
            start = await self._origins.find(itinerary, self._pipeline(itinerary), agent, limits)
            # Stored first, so that a crash leaves nothing on disk that the next engine does not know of.
            itinerary = self._change(key, repository=start.repository, base=start.commit)
        worktree = self._worktree(itinerary)
        opened = await self._nodes.of(key).workspaces.open(worktree, str(agent.work_dir), limits)
        if opened.is_new:
            with self._store.transaction():
                self._change(key, branch=worktree.branch, set_up=False)
                inherit_source_labels(self._context, itinerary)
                inherit_merged_labels(self._context, itinerary)
                self._store.events.add(
                    events.WorktreeAdded(itinerary=key, branch=worktree.branch, path=opened.path)
                )
        return opened

    async def _catch_up(self, itinerary: Itinerary, limits: Limits) -> None:
        """Bring the target into a later attempt's worktree, so that it works on what it will be merged with.

        Conflicts that nobody had worked on are not saved, so they are made again if the itinerary has moved.
        """
        task = self._task(itinerary)
        if (
            task
            and (task.tip or task.pull)
            and task.target
            and (itinerary.conflicts or not itinerary.runs)
            and self._merges(itinerary)
        ):
            repositories, target = self._nodes.of(itinerary).repositories, task.target_ref
            worktree = self._worktree(itinerary)
            if conflicts := await remote_targets.merge_pushed(self._context, task, worktree, limits):
                self._change(itinerary.id, conflicts=conflicts)
                return
            tips = await repositories.tips(str(itinerary.repository), [target], limits)
            conflicts = await repositories.merge_target(worktree, task.target, limits)
            self._change(itinerary.id, conflicts=conflicts, base=tips.get(target, itinerary.base))

    async def _close(self, worktree: Worktree, limits: Limits) -> None:
        await self._services.leave_worktree(worktree.id)
        try:
            await late_changes.before_closing(self._context, worktree, limits)
            closed = await self._nodes.of(worktree.id).workspaces.close(worktree, limits)
        except Exception as error:
            await self._move_if_node_failed(worktree.id, error)
            fault = f"its worktree {self._folder(worktree.id)} could not be closed: {cause_of(error, worktree.id)}"
            closed = ClosedWorktree(worktree.was_opened, fault)
        branch = worktree.branch if closed.has_branch else None
        if closed.fault:
            # Stored at once, since closing again would not find the git operation that was in progress.
            kind = UNFINISHED if closed.is_unfinished else "worktree"
            await self._context.persist(partial(self._fault, worktree.id, kind, closed.fault))
        work = await self._measure(worktree, limits) if branch else None
        await self._context.persist(partial(self._record_closed, worktree.id, branch, closed.fault, work))

    async def _measure(self, worktree: Worktree, limits: Limits) -> Measurement | None:
        itinerary = self._store.itineraries[worktree.id]
        if itinerary.task is None:
            return None
        against = worktree.into or worktree.base
        source = self._store.itineraries.get(itinerary.source or "")
        # What it has taken over from another task is part of its change.
        start = worktree.base if source is None or source.task == itinerary.task else None
        try:
            repositories = self._context.node.repositories
            return await measure_work(
                repositories, worktree.repository, worktree.branch, against, limits, start=start
            )
        except Exception as error:
            fault = f"its work could not be measured against {against}: {cause_of(error, worktree.id)}"
        if (pipeline := self._pipeline(itinerary)) and pipeline.checks_work:
            await self._context.persist(partial(self._fault, worktree.id, "measuring", fault))
        return None

    def _fault(self, key: str, kind: str, fault: str) -> None:
        with self._store.transaction():
            self._store.itineraries.put(with_fault(self._store.itineraries[key], kind, fault))

    def _record_closed(
        self, key: str, branch: str | None, fault: str | None, work: Measurement | None
    ) -> None:
        with self._store.transaction():
            task = self._task(self._change(key, repository=None, set_up=False, branch=branch))
            forget_merged_labels(self._context, key)
            # A worktree that never opened, or left the branch as it was, says nothing of earlier attempts' work.
            if task is not None and (not task.tip or (work and work.tip != task.tip)):
                self._tasks.note_work(task.id, branch, work)
            self._store.events.add(events.WorktreeClosed(itinerary=key, branch=branch, fault=fault))

    def _change(self, key: str, **changes: Any) -> Itinerary:
        with self._store.transaction():
            return self._store.itineraries.put(replace(self._store.itineraries[key], **changes))

    def _pipeline(self, itinerary: Itinerary) -> Pipeline | None:
        return self._context.factory.pipelines.get(itinerary.pipeline or "")

    def _task(self, itinerary: Itinerary) -> Task | None:
        return self._store.tasks.get(itinerary.task) if itinerary.task else None

    def _merges(self, itinerary: Itinerary) -> bool:
        pipeline = self._pipeline(itinerary)
        return pipeline is not None and pipeline.merge != "none"

    def _timeout(self, itinerary: Itinerary) -> float:
        pipeline = self._pipeline(itinerary)
        return (pipeline and pipeline.timeout) or self._context.factory.timeout

    def _closing_limits(self, itinerary: Itinerary, *, despite_stop: bool = False) -> Limits:
        return Limits(max(self._timeout(itinerary), _LEAST_TIME_TO_CLOSE), despite_stop)

    def _folder(self, key: str) -> str:
        return f"{self._context.home.worktrees}/{key}"

    def _worktree(self, itinerary: Itinerary) -> Worktree:
        key, repository, base = itinerary.id, str(itinerary.repository), str(itinerary.base)
        title = inert(self._context.secrets.blank(itinerary.title))
        task = self._task(itinerary)
        return Worktree(
            key,
            repository,
            itinerary.branch or (task and task.branch) or f"tower/{key}",
            base,
            was_opened=itinerary.branch is not None,
            title=title,
            keeps_branch=task is not None and task.tip is not None,
            into=task.target if task and self._merges(itinerary) else None,
        )
