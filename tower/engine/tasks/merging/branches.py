"""Follows what the operator does to the branches of tasks that are not being worked: merges and changes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tower.engine.core.context import Context, log
from tower.engine.flights.measuring import measure_work, task_fields
from tower.engine.flights.merged_labels import label_merged_files
from tower.engine.tasks.merging.target import GIT_LIMITS, MergeTarget, ref_of, squash_of
from tower.engine.tasks.transitions import Transitions
from tower.node.repositories.interface import Squashed
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks.records import Reason, Task, TaskState
from tower.rules.tasks.states import TaskEvent

_PASSED = (TaskState.REVIEW, TaskState.MERGING)


class _Snapshot(NamedTuple):
    """The inputs of one look at a task. While they stay the same, git is not asked again."""

    target: str
    task: tuple[str | None, str | None, float]


async def delete_merged(context: Context, repository: str, branches: Mapping[str | None, str | None]) -> None:
    """Delete each branch that is still at the commit given. Its task is done even if git refuses."""
    if refs := {ref_of(branch): tip for branch, tip in branches.items() if branch and tip}:
        try:
            await context.node.repositories.delete(repository, refs, GIT_LIMITS)
        except WorkspaceError as error:
            log.warning("merged branches stay in %s: %s", repository, error)


class TaskBranches:
    def __init__(self, context: Context, transitions: Transitions, target: MergeTarget) -> None:
        self._context = context
        self._repositories = context.node.repositories
        self._transitions = transitions
        self._target = target
        self._stamp: str | None = None
        self._tips: dict[str, str] = {}
        self._seen: dict[str, _Snapshot] = {}

    async def tips(self, tasks: Sequence[Task]) -> tuple[str | None, dict[str, str]]:
        """Return the target's tip, and by task the tip of each branch. Git runs only if one may have moved."""
        repository, into = self._target
        refs = {task.id: ref_of(task.branch) for task in tasks if task.branch}
        wanted = [ref_of(into), *refs.values()]
        stamp, found = await self._repositories.ref_stamp(repository, wanted), self._tips
        if stamp != self._stamp:
            found = await self._repositories.tips(repository, wanted, GIT_LIMITS)
            self._stamp, self._tips = stamp, found
        return found.get(ref_of(into)), {key: found[ref] for key, ref in refs.items() if ref in found}

    async def follow(self, tasks: Sequence[Task], tip: str, branches: Mapping[str, str]) -> None:
        """Bring tasks up to date with what `tips` found. Git is asked only about what has changed."""
        snapshots = {
            task.id: _Snapshot(tip, (branches.get(task.id), task.tip, task.changed_at)) for task in tasks
        }
        tasks = [task for task in tasks if task.branch and snapshots[task.id] != self._seen.get(task.id)]
        await self._finish_merged(tasks, tip, branches)
        arrivals: dict[str, set[str]] = {}
        for task in filter(self._is_current, tasks):
            if task.id not in branches:
                await self._lost(task, tip)
            elif branches[task.id] != task.tip:
                await self._changed(task)
            elif task.state is TaskState.REVIEW and task.files:
                # A trial squash is slow, so it is tried only for a task whose every file the target has just changed.
                seen = self._seen.get(task.id)
                since = seen.target if seen and seen.task == snapshots[task.id].task else str(task.base)
                if since not in arrivals:
                    arrivals[since] = await self._files_changed(since, tip)
                if arrivals[since].issuperset(task.files):
                    await self._finish_if_squashed(task, tip, branches)
        self._seen = snapshots

    async def finish(
        self, merged: Sequence[tuple[Task, str]], branches: Mapping[str, str], how: str, **fields: Any
    ) -> None:
        """Record that the target has these tasks' changes, as of a commit each, though Tower did not merge them."""
        merged = [(task, commit) for task, commit in merged if self._is_current(task)]
        if not merged:
            return
        with self._context.store.transaction():
            for task, commit in merged:
                label_merged_files(self._context, task)
                self._transitions.move(task.id, TaskEvent.MERGE_BY_HAND, detail=how, commit=commit, **fields)
        tips = {task.branch: branches.get(task.id) for task, _ in merged}
        await delete_merged(self._context, self._target.repository, tips)

    async def _finish_merged(self, tasks: Sequence[Task], tip: str, branches: Mapping[str, str]) -> None:
        heads = [(task, branches.get(task.id, str(task.tip))) for task in tasks]
        # A branch with no work of its own is always reachable.
        heads = [(task, head) for task, head in heads if task.files and task.base not in (tip, head)]
        if not heads:
            return
        commits = {commit for task, head in heads for commit in (head, str(task.tip))}
        held = await self._repositories.reachable(*self._target, list(commits), GIT_LIMITS)
        how = f"it was merged into {self._target.into} by hand"
        heads = [(task, head) for task, head in heads if head in held]
        await self.finish([(task, head) for task, head in heads if head == task.tip], branches, how)
        for task, head in [(task, head) for task, head in heads if head != task.tip]:
            # The branch may have gained commits, been rebased, or been reset to the target without its work.
            own, now = await self._authorship(task, str(task.tip)), await self._authorship(task, head)
            if task.tip in held or (own and set(own) <= set(now)):
                await self.finish([(task, head)], branches, how, has_unseen_commits=now[: len(own)] != own)
            else:
                await self._finish_if_squashed(task, tip, branches)

    async def _authorship(self, task: Task, tip: str) -> list[str]:
        return await self._repositories.authorship(self._target.repository, str(task.base), tip, GIT_LIMITS)

    async def _squash(self, task: Task, onto: str) -> Squashed:
        [result] = await self._repositories.squash(
            self._target.repository, onto, [squash_of(task)], GIT_LIMITS
        )
        return result

    async def _files_changed(self, since: str, tip: str) -> set[str]:
        found = None
        if since != tip:
            with suppress(WorkspaceError):  # the target's history has been replaced
                found = await self._repositories.measure(self._target.repository, tip, since, GIT_LIMITS)
        return set(found.files if found else ())

    async def _finish_if_squashed(self, task: Task, tip: str, branches: Mapping[str, str]) -> None:
        """A squash or a cherry-pick leaves no trace of the branch, except that its change adds nothing."""
        result = await self._squash(task, tip)
        if not (result.commit or result.conflicts or result.fault):
            await self.finish([(task, tip)], branches, f"{self._target.into} already has its change")

    async def _lost(self, task: Task, tip: str) -> None:
        if not task.files:
            return
        await self._finish_if_squashed(task, tip, {})
        if self._is_current(task) and task.state in _PASSED:
            fix = f"restore it with `git branch {task.branch} {task.tip}` and retry the task, or drop it"
            detail = f"its branch has been deleted; {fix}"
            self._transitions.move(task.id, TaskEvent.BLOCK, reason=Reason.MERGE, detail=detail)

    async def _changed(self, task: Task) -> None:
        repository, into = self._target
        found = await measure_work(
            self._repositories, repository, str(task.branch), into, GIT_LIMITS, start=task.base
        )
        if found is None or found.tip == task.tip or not self._is_current(task):
            return
        with self._context.store.transaction():
            self._transitions.update(task.id, **task_fields(found))
            if task.state in _PASSED:
                since = "it passed" if task.state is TaskState.REVIEW else "it joined the merge queue"
                detail = f"its branch has changed since {since}; review it again"
                self._transitions.move(task.id, TaskEvent.VOID, reason=Reason.CHANGED, detail=detail)

    def _is_current(self, task: Task) -> bool:
        """Return whether a task is as it was before git was asked."""
        now = self._context.store.tasks.live.get(task.id)
        return now is not None and (now.state, now.changed_at, now.tip) == (
            task.state,
            task.changed_at,
            task.tip,
        )
