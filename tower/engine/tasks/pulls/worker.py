"""Publishes and follows the tasks of one remote, one step at a time, for as long as it has any."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from tower.engine.core.context import Context, Signal, log
from tower.engine.tasks.pulls.following import Follower
from tower.engine.tasks.pulls.publishing import Publisher
from tower.engine.tasks.pulls.steps import GH_LIMITS
from tower.engine.tasks.transitions import Transitions
from tower.engine.tasks.verifier import Verifier
from tower.node.github.interface import GitHubError, GitHubFault, Remote
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks import pulls
from tower.rules.tasks.hosted import PullState
from tower.rules.tasks.records import Task, TaskState
from tower.store.opening import StoreError
from tower.text import one_line

LOOK_EVERY = 60.0
_QUICK_RETRIES = (1.0, 4.0)
"""Seconds after a first and a second failure. The engine stays for these, and tells the operator after a third."""
_LONGEST_FAULT = 500


class RemoteWorker:
    def __init__(
        self,
        context: Context,
        remote: Remote,
        members: Callable[[], list[Task]],
        *,
        transitions: Transitions,
        verifier: Verifier,
    ) -> None:
        self.is_resting = False
        """It waits for people, or for a fault to pass."""
        self.has_looked = False
        self.rested: Signal[()] = Signal()
        self._context = context
        self._tasks = context.store.tasks
        self._remote = remote
        self._members = members
        self._transitions = transitions
        self._publisher = Publisher(context, transitions, remote, verifier)
        self._follower = Follower(context, transitions, remote)
        self._faults: dict[str, str] = {}
        """By task: why its step failed in this turn."""
        self._failures = 0
        self._look_at = self._limited_until = 0.0
        self._woken = asyncio.Event()

    def wake(self, *, to_look: bool) -> None:
        """Take a turn now, unless GitHub has asked for a pause."""
        if to_look:
            self._look_at = 0.0
        if self._context.clock.now() >= self._limited_until:
            self._end_rest()

    async def run(self) -> None:
        clock = self._context.clock
        while self._members():
            await self._context.released.wait()
            self._woken.clear()
            self._faults = {}
            try:
                await self._turn()
            except Exception as error:
                self._faults = dict.fromkeys((task.id for task in self._members()), self._explain(error))
            self._context.attempt(self._show_faults)
            self.has_looked = True
            next_turn = self._plan()
            self.rested()
            cancel = clock.at(next_turn, self._end_rest)
            try:
                await self._woken.wait()
            finally:
                cancel()

    def _end_rest(self) -> None:
        self.is_resting = False
        self._woken.set()

    async def _turn(self) -> None:
        for task in self._members():
            if task.pull and task.pull.was_proposed and task.pull.number is None:
                await self._publisher.find_lost(task)
                self._look_at = 0.0
        # A push to a pull request that has ended would make its branch again, so a look comes first.
        is_due = self._context.clock.now() >= self._look_at
        still_open = await self._look() if is_due else set()
        for key in [task.id for task in sorted(self._members(), key=lambda task: task.changed_at)]:
            task = self._tasks[key]
            is_open = pulls.publication(task).number is None or key in still_open
            if pulls.may_act(task) and not pulls.is_published(task) and is_open:
                await self._step(task, self._publisher.publish(task))

    async def _look(self) -> set[str]:
        """Follow every pull request, and return the tasks whose own is open."""
        self._look_at = self._context.clock.now() + LOOK_EVERY
        numbers = {task.id: task.pull.number for task in self._members() if task.pull and task.pull.number}
        if not numbers:
            return set()
        found = await self._context.node.github.follow(self._remote, list(numbers.values()), GH_LIMITS)
        for key, number in numbers.items():
            if task := self._tasks.get(key):
                await self._step(task, self._follower.follow(task, found.get(number)))
        return {
            key
            for key, number in numbers.items()
            if number in found and found[number].state is PullState.OPEN
        }

    async def _step(self, task: Task, step: Awaitable[None]) -> None:
        """Take a step whose failure, if it is this task's own, holds up no other."""
        try:
            await step
        except (WorkspaceError, GitHubError) as error:
            if isinstance(error, GitHubError) and error.fault is not GitHubFault.REFUSED:
                raise
            self._faults[task.id] = str(error)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, GitHubError) and error.fault is GitHubFault.RATE_LIMITED:
            self._limited_until = self._context.clock.now() + error.retry_after
        if isinstance(error, GitHubError | StoreError | OSError):
            return str(error)
        if not self._failures:
            self._context.background_failures += 1
            log.error("following pull requests failed unexpectedly", exc_info=error)
        return f"{type(error).__name__}: {error}"

    def _show_faults(self) -> None:
        with self._context.store.transaction(durable=False):
            for task in self._members():
                pull, words = pulls.publication(task), self._faults.get(task.id)
                fault = one_line(self._context.secrets.blank(words), _LONGEST_FAULT) if words else None
                if task.state is TaskState.MERGING and fault and fault != task.detail:
                    self._transitions.update(task.id, pull=replace(pull, fault=fault), detail=fault)
                elif pull.fault and not fault:
                    detail = None if task.detail == pull.fault else task.detail
                    self._transitions.update(task.id, pull=replace(pull, fault=None), detail=detail)

    def _plan(self) -> float:
        """Return when to take the next turn, and say whether to rest until then."""
        now = self._context.clock.now()
        self._failures = self._failures + 1 if self._faults else 0
        if self._faults:
            self._look_at = 0.0
        if self._failures == len(_QUICK_RETRIES) + 1:
            # Git's words may name files that a private run chose, and the news may leave the machine.
            self._context.signals.operator_needed(
                f"pull requests on {self._remote.name} are held up; see `tower tasks`"
            )
        if now < self._limited_until:
            self._woken.clear()
            self.is_resting = True
            return self._limited_until
        if 0 < self._failures <= len(_QUICK_RETRIES):
            return now + _QUICK_RETRIES[self._failures - 1]
        self.is_resting = not self._woken.is_set()
        return now + LOOK_EVERY if self._faults else self._look_at
