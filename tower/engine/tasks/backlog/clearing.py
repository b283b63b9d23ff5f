"""Clears up after tasks: moves a dropped task's commits from its branch to a ref, and deletes idle checkouts."""

from collections.abc import Coroutine
from functools import partial
from typing import Any

from tower.engine.core.context import Context, Signal, log
from tower.engine.health.placed_checks import delete_checkouts
from tower.engine.tasks.transitions import Transitions
from tower.node.cluster import NodeState
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks.records import Task, TaskState, dropped_ref

_LIMITS = Limits(timeout=300)


class Clearing:
    """Shelving that is cut short, or fails, is done again by the next engine."""

    def __init__(self, context: Context, transitions: Transitions) -> None:
        self.step_ended: Signal[()] = Signal()
        self._context = context
        self._store = context.store
        self._transitions = transitions
        self._dropped: dict[str, None] = {}
        self._by_state = context.store.tasks.index(lambda task: task.state)
        self._may_have_checkouts = False
        self._steps = 0

    @property
    def is_busy(self) -> bool:
        return self._steps > 0 and not self._context.stopped

    def begin(self) -> None:
        self._transitions.changed.connect(self._task_changed)
        for task in self._store.tasks.select("state = ? AND branch IS NOT NULL", TaskState.DROPPED):
            self._task_changed(task, task.state)

    def delete_checkouts(self) -> None:
        """Delete the idle checkouts, unless a task in review or a paused queue may need them."""
        is_awaited = any(map(self._by_state.count, (TaskState.REVIEW, TaskState.MERGING)))
        if self._may_have_checkouts and not is_awaited:
            self._may_have_checkouts = False
            for node in self._context.nodes.all(NodeState.UP):
                self._take(delete_checkouts(self._context, node))

    def _take(self, step: Coroutine[Any, Any, None]) -> None:
        self._steps += 1
        self._context.spawn(step).add_done_callback(self._end_step)

    def _end_step(self, _step: object) -> None:
        self._steps -= 1
        self.step_ended()

    def _task_changed(self, task: Task, before: TaskState | None) -> None:
        is_closed = task.last_attempt not in self._store.itineraries.live
        if task.state is TaskState.DROPPED and task.branch and is_closed:
            if not self._dropped:
                self._take(self._shelve_all())
            self._dropped[task.id] = None
        self._may_have_checkouts |= task.state is not before and task.repository is not None

    async def _shelve_all(self) -> None:
        while self._dropped:
            key = next(iter(self._dropped))
            try:
                await self._shelve(self._store.tasks.get(key))
            except WorkspaceError as error:
                log.warning("the branch of %s stays: %s", key, error)
            finally:
                del self._dropped[key]

    async def _shelve(self, task: Task | None) -> None:
        if task is None or task.state is not TaskState.DROPPED or task.branch is None:
            return
        if task.repository is not None:
            repositories = self._context.node.repositories
            await repositories.shelve(task.repository, task.branch, dropped_ref(task.id), _LIMITS)
        await self._context.persist(partial(self._transitions.update, task.id, branch=None))
