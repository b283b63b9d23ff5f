"""Follows the tasks that wait: which could start, and which a dropped dependency blocks.

A dependency that is merely blocked blocks nothing. Its dependents wait, and start once it is done.
"""

from collections import defaultdict
from functools import partial

from tower.engine.core.context import Context
from tower.engine.flights.time_slices import TimeSlicer
from tower.engine.tasks.transitions import Transitions
from tower.rules.tasks.order import StartOrder
from tower.rules.tasks.records import Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent


class WaitingTasks:
    def __init__(self, context: Context, transitions: Transitions) -> None:
        self.order = StartOrder()
        self._context = context
        self._tasks = context.store.tasks
        self._transitions = transitions
        self._dependents: defaultdict[str, set[str]] = defaultdict(set)
        self._followed: dict[str, tuple[str, ...]] = {}
        """The `after` of each task that is among `_dependents`."""
        self._unmet: dict[str, set[str]] = {}
        self._moves = TimeSlicer(context)

    def begin(self) -> None:
        self._tasks.listeners.append(self._review)
        self._transitions.changed.connect(self._tell_dependents)
        for key in tuple(self._tasks.live):
            self._review(key)

    def _tell_dependents(self, task: Task, before: TaskState | None) -> None:
        if task.state is before or (
            task.ended_at is None and before not in (TaskState.DONE, TaskState.DROPPED)
        ):
            return
        for key in tuple(self._dependents.get(task.id, ())):
            unmet = self._unmet.get(key, set())
            unmet.discard(task.id)
            if task.state is not TaskState.DONE or not unmet:
                self._review(key)

    def _review(self, key: str) -> None:
        task = self._tasks.live.get(key)
        if task is not None and task.state is not TaskState.WAITING and task.reason is not Reason.DEPENDENCY:
            task = None
        self._follow(key, task.after if task else ())
        if task is None:
            self.order.withdraw(key)
        elif self._is_misplaced(task):
            self.order.withdraw(key)
            self._moves.add([partial(self._block_or_unblock, key)])
        elif (
            task.state is not TaskState.WAITING or task.paused or key in self._unmet or self._is_closing(task)
        ):
            self.order.withdraw(key)
        else:
            self.order.offer(task)
            self._context.signals.wake()

    def _follow(self, key: str, after: tuple[str, ...]) -> None:
        self._unmet.pop(key, None)
        for dependency in self._followed.pop(key, ()):
            self._dependents[dependency].discard(key)
            if not self._dependents[dependency]:
                del self._dependents[dependency]
        if after:
            self._followed[key] = after
        for dependency in after:
            self._dependents[dependency].add(key)
        if unmet := {each for each in after if each in self._tasks.live}:
            self._unmet[key] = unmet

    def _is_closing(self, task: Task) -> bool:
        """Whether its last attempt still has the branch."""
        return task.last_attempt in self._context.store.itineraries.live

    def _dropped(self, task: Task) -> Task | None:
        found = filter(None, map(self._tasks.get, task.after))
        return next((each for each in found if each.state is TaskState.DROPPED), None)

    def _is_misplaced(self, task: Task) -> bool:
        """Whether it waits for a dropped task, or is blocked by none. A pruned one changes nothing."""
        if task.state is TaskState.WAITING:
            return self._dropped(task) is not None
        is_blocked = task.reason is Reason.DEPENDENCY
        return is_blocked and self._dropped(task) is None and all(map(self._tasks.get, task.after))

    def _block_or_unblock(self, key: str) -> None:
        task = self._tasks.live.get(key)
        if task is None or not self._is_misplaced(task):
            return
        if dropped := self._dropped(task):
            detail = (
                f"it comes after {dropped.key or dropped.id}, which was dropped; edit its `after`, or drop it"
            )
            self._transitions.move(key, TaskEvent.BLOCK, reason=Reason.DEPENDENCY, detail=detail)
        else:
            self._transitions.move(key, TaskEvent.UNBLOCK)
