"""Brings a task up to date with its pull request. While nothing has changed, that takes no request and no write."""

from contextlib import suppress
from typing import Any

from tower.engine.flights.merged_labels import label_merged_files
from tower.engine.tasks.merging.branches import delete_merged
from tower.engine.tasks.merging.target import GIT_LIMITS
from tower.engine.tasks.pulls.steps import GH_LIMITS, PullSteps
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.steering.takeovers import refuse_taken
from tower.rules.tasks import pulls
from tower.rules.tasks.hosted import PullState, PullStatus
from tower.rules.tasks.records import Publication, Task, TaskState, fetched_ref
from tower.rules.tasks.states import TaskEvent


class Follower(PullSteps):
    async def follow(self, task: Task, status: PullStatus | None) -> None:
        """`status` is `None` if GitHub no longer has the pull request."""
        if status is None or status.state is PullState.CLOSED:
            if self._may_end(task):
                how = "closed" if status else "deleted"
                with self._store.transaction():
                    self._note(task, is_closed=True)
                    if task.ended_at is None:
                        self._transitions.move(task.id, TaskEvent.DROP, detail=f"its pull request was {how}")
        elif status.state is PullState.MERGED:
            try:
                await self._finish(task, status)
            except WorkspaceError:
                if not pulls.must_close(self._store.tasks[task.id]):
                    raise
                self._note(task, is_closed=True)  # it was merged elsewhere, and the operator has given it up
        elif pulls.must_close(task):
            after = await self._github.close(self._remote, status.number, GH_LIMITS)
            if after is None or after.state is not PullState.OPEN:
                await self.follow(task, after)
        elif pulls.may_act(task) and pulls.is_published(task):
            if (found := pulls.objections(pulls.publication(task), status)).names:
                await self._answer(task, status, found)
            elif (detail := pulls.standing(status)) != task.detail:
                self._transitions.update(task.id, detail=detail)

    def _may_end(self, task: Task) -> bool:
        """A task that the operator has taken over ends once they have handed it back."""
        return not refuse_taken(self._store.itineraries.get(self._store.tasks[task.id].last_attempt))

    async def _answer(self, task: Task, status: PullStatus, found: pulls.Objections) -> None:
        _, head = await self._fetch(task)
        if head != status.head:  # GitHub has yet to see the last push
            return
        checks = await self._github.failed_checks(self._remote, head, GH_LIMITS) if found.fails else []
        reviews = await self._github.reviews(self._remote, found.reviews, GH_LIMITS) if found.reviews else []
        if not self._is_wanted(task):
            return
        pipeline = self._context.factory.pipelines.get(task.pipeline)
        with self._store.transaction():
            self._note(task, answered=(*pulls.publication(task).answered, *found.names))
            if reviews and not (pipeline and pipeline.source and pipeline.source.trusted):
                taint = self._store.tasks[task.id].taint.join(pulls.mark_of(reviews, status))
                self._transitions.update(task.id, taint=taint, admitted=False)
            self._transitions.apply(task.id, pulls.answer(task, found, checks, reviews))

    async def _finish(self, task: Task, status: PullStatus) -> None:
        """A task is done only once the fetched target has it, so that whatever comes after it starts from there."""
        commit, pull, repository = (
            status.merge_commit or status.head,
            pulls.publication(task),
            self._remote.repository,
        )
        target, _ = await self._fetch(task)
        if not await self._holds(target, commit):
            lacks = (
                f"pull request #{status.number} is merged, but {task.remote}/{task.into} lacks {commit[:12]}"
            )
            raise WorkspaceError(f"{lacks}; merge it there, or drop the task")
        fields = await self._change_on_target(task, status, commit)
        is_whole = await self._has_last_commit(pull, status)
        if not self._may_end(task):
            return
        if is_whole:
            await delete_merged(self._context, repository, {task.branch: pull.tip})
        with suppress(WorkspaceError):  # or else it is deleted when the task is pruned
            await self._repositories.delete(
                repository, {fetched_ref(self._remote.name, pull.branch): None}, GIT_LIMITS
            )
        if not self._may_end(task):
            return
        task, detail = self._store.tasks[task.id], f"pull request #{status.number} was merged"
        if task.state is TaskState.WORKING or task.tip != pull.tip or not is_whole:
            detail += f" without its later work, which stays on {task.branch}"
            fields = {"has_unseen_commits": True}
        with self._store.transaction():
            label_merged_files(self._context, task)
            self._transitions.move(task.id, TaskEvent.MERGE, detail=detail, commit=commit, **fields)

    async def _has_last_commit(self, pull: Publication, status: PullStatus) -> bool:
        """Whether a pull request was merged with the commit that Tower last made. Its push may have come too late."""
        if pull.commit is None or await self._holds(status.head, pull.commit):
            return True
        # Someone else's commit, or their rebase, is taken to have all that was published.
        return pull.is_published and not await self._holds(pull.commit, status.head)

    async def _change_on_target(self, task: Task, status: PullStatus, commit: str) -> dict[str, Any]:
        """Return the fields by which a merged task's change is shown and reverted.

        After a merge or a squash, that is one commit. After a rebase, it may be several.
        """
        repository = self._remote.repository
        for parent in (await self._repositories.tips(repository, [f"{commit}^"], GIT_LIMITS)).values():
            found = await self._repositories.measure(repository, commit, parent, GIT_LIMITS)
            if found and (found.files, found.added, found.removed) == (task.files, task.added, task.removed):
                return {"base": parent, "tip": commit}
        return {"has_unseen_commits": status.head != pulls.publication(task).commit}
