"""What publishing and following share: their limits, and how they read and write a task between requests."""

from dataclasses import replace
from typing import Any

from tower.engine.core.context import Context
from tower.engine.flights.remote_targets import no_target
from tower.engine.tasks.merging.target import GIT_LIMITS
from tower.engine.tasks.transitions import Transitions
from tower.node.github.interface import GitHubError, GitHubFault, Remote
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks import pulls
from tower.rules.tasks.records import Task

GH_LIMITS = Limits(timeout=60.0)


class PullSteps:
    def __init__(self, context: Context, transitions: Transitions, remote: Remote) -> None:
        self._context = context
        self._store = context.store
        self._repositories = context.node.repositories
        self._github = context.node.github
        self._transitions = transitions
        self._remote = remote

    def _is_wanted(self, task: Task) -> bool:
        """Whether a task is still to be merged as it was before the last request. The operator may have acted."""
        now = self._store.tasks[task.id]
        return pulls.may_act(now) and (now.tip, now.changed_at) == (task.tip, task.changed_at)

    def _note(self, task: Task, **fields: Any) -> None:
        pull = pulls.publication(self._store.tasks[task.id])
        self._transitions.update(task.id, pull=replace(pull, **fields))

    async def _fetch(self, task: Task) -> tuple[str, str | None]:
        """Return where the remote has a task's target, and its branch."""
        into, branch, remote = str(task.into), pulls.publication(task).branch, self._remote
        try:
            tips = await self._repositories.fetch(remote.repository, remote.name, [into, branch], GIT_LIMITS)
        except WorkspaceError as error:  # it would fail for every other task too
            raise GitHubError(GitHubFault.UNAVAILABLE, str(error)) from error
        if into not in tips:
            raise no_target(task)
        return tips[into], tips.get(branch)

    async def _holds(self, tip: str, commit: str) -> bool:
        return bool(await self._repositories.reachable(self._remote.repository, tip, [commit], GIT_LIMITS))
