"""Decides which commit an itinerary's worktree starts from, and records the target of its task on the way."""

from collections.abc import Callable

from tower.engine.core.context import Context
from tower.engine.flights import remote_targets
from tower.engine.flights.task_links import TaskLinks
from tower.factory.model import Agent, Pipeline
from tower.node.jobs import Limits
from tower.node.workspaces.interface import StartingPoint, WorkspaceError, Worktree
from tower.rules.records import Itinerary
from tower.rules.tasks.records import Task


class Origins:
    def __init__(
        self, context: Context, tasks: TaskLinks, worktree_of: Callable[[Itinerary], Worktree]
    ) -> None:
        self._context = context
        self._store = context.store
        self._tasks = tasks
        self._worktree_of = worktree_of

    async def find(
        self, itinerary: Itinerary, pipeline: Pipeline | None, agent: Agent, limits: Limits
    ) -> StartingPoint:
        if task := self._task(itinerary):
            await self._find_target(task, pipeline, agent, limits)
        if task := self._task(itinerary):
            await remote_targets.refresh(self._context, task, limits)
            await remote_targets.require_dependencies(self._context, task, limits)
        await self._forget_lost_work(itinerary, limits)
        source, revisions = self._choices(itinerary)
        workspaces = self._context.nodes.of(source.id if source else itinerary).workspaces
        return await workspaces.starting_point(str(agent.work_dir), source, revisions, limits)

    async def _find_target(self, task: Task, pipeline: Pipeline | None, agent: Agent, limits: Limits) -> None:
        # Once it has been pushed, a task keeps to its pull request whatever its pipeline says.
        remote = pipeline.pushes_to if pipeline and not task.pull else task.remote
        if task.repository and task.into:
            if remote != task.remote:
                self._tasks.note_target(task.id, task.repository, task.into, remote)
            return
        found = await self._context.node.repositories.locate(str(agent.work_dir), limits)
        into = task.into or (pipeline.into if pipeline else None)
        if into is None and pipeline and pipeline.merge != "none" and (into := found.branch) is None:
            raise WorkspaceError("no branch is checked out to merge into; check one out, or set `into`")
        self._tasks.note_target(task.id, found.repository, into, remote)

    async def _forget_lost_work(self, itinerary: Itinerary, limits: Limits) -> None:
        """A task whose branch was deleted starts again from the target, which has its work if that was merged."""
        task = self._task(itinerary)
        if task and task.repository and task.tip and not itinerary.base:
            refs = [f"refs/heads/{task.branch}"]
            if not await self._context.node.repositories.tips(task.repository, refs, limits):
                self._tasks.note_work(task.id, task.branch, None)

    def _choices(self, itinerary: Itinerary) -> tuple[Worktree | None, list[str]]:
        """Return the worktree that an itinerary starts from, and the revisions to try without it."""
        if itinerary.base:
            return None, [itinerary.base]
        task, source = self._task(itinerary), self._store.itineraries.get(itinerary.source or "")
        if task is not None and task.base:
            return None, [task.base]
        earlier = self._task(source) if source else None
        # A branch that has been merged is gone, and its work is on the target.
        if source is None or (earlier is not None and (earlier.id == itinerary.task or earlier.commit)):
            return None, [task.target_ref if task and task.into else "HEAD"]
        revisions = [*filter(None, (source.branch, source.base)), "HEAD"]
        return self._worktree_of(source) if source.branch else None, revisions

    def _task(self, itinerary: Itinerary) -> Task | None:
        return self._store.tasks.get(itinerary.task) if itinerary.task else None
