"""Watches the branches of tasks that stand still, since the operator may merge or change one by hand."""

import asyncio

from tower.engine.core.context import Context, Signal, log
from tower.engine.tasks.merging.branches import TaskBranches
from tower.engine.tasks.merging.target import LOOK_EVERY, MergeTarget
from tower.engine.tasks.transitions import Transitions
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks.records import Task, TaskState
from tower.rules.tasks.states import is_under_way
from tower.store.opening import StoreError

_WAIT_AFTER_A_FAILURE = 60.0


class HandMerges:
    def __init__(self, context: Context, transitions: Transitions) -> None:
        self.caught_up: Signal[str] = Signal()
        """The first look at a target after start-up or a Ground Stop is over. The argument is its id."""
        self._context = context
        self._transitions = transitions
        self._tasks = context.store.tasks.index(_watched_target)
        self._watched: set[MergeTarget] = set()
        self._behind: set[MergeTarget] = set()

    @property
    def is_catching_up(self) -> bool:
        return bool(self._behind)

    def begin(self) -> None:
        self._fall_behind()
        self._transitions.changed.connect(lambda _task, _before: self._watch_all())
        self._context.signals.ground_stop.connect(lambda _engaged: self._fall_behind())

    def _fall_behind(self) -> None:
        self._behind = set(self._tasks.groups())
        self._watch_all()

    def _watch_all(self) -> None:
        for target in set(self._tasks.groups()) - self._watched:
            self._watched.add(target)
            self._context.spawn(self._watch(target))

    async def _watch(self, target: MergeTarget) -> None:
        branches = TaskBranches(self._context, self._transitions, target)
        try:
            while tasks := self._tasks.members(target):
                wait = LOOK_EVERY
                try:
                    tip, tips = await branches.tips(tasks)
                    if tip is not None:
                        await branches.follow(tasks, tip, tips)
                except (WorkspaceError, StoreError, OSError) as error:
                    log.warning("the branches of %s could not be read: %s", target.repository, error)
                    wait = _WAIT_AFTER_A_FAILURE
                self._catch_up(target)
                await self._context.timers.wait(asyncio.Event(), wait)
        finally:
            self._watched.remove(target)
            self._catch_up(target)

    def _catch_up(self, target: MergeTarget) -> None:
        if target in self._behind:
            self._behind.remove(target)
            self.caught_up(target.id)


def _watched_target(task: Task) -> MergeTarget | None:
    """A task that the operator has sent back is not watched, since their words have yet to be acted on."""
    awaits_attempt = task.state is TaskState.WAITING and is_under_way(task)
    is_still = awaits_attempt or task.state in (TaskState.REVIEW, TaskState.BLOCKED)
    is_local = task.repository and task.branch and task.into and not task.remote
    return MergeTarget.of(task) if is_still and is_local else None
