"""Starts the attempts of a task that merges by pull request from what its remote has."""

from dataclasses import replace

from tower.engine.core.context import Context, log
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError, Worktree
from tower.rules.tasks.records import Task, fetched_ref


async def refresh(context: Context, task: Task, limits: Limits) -> None:
    """Fetch a task's target and its pushed branch. During an outage, the last copy of the target will do."""
    if not (task.remote and task.repository and task.into):
        return
    repositories = context.node.repositories
    branches = [task.into, *([task.pull.branch] if task.pull else [])]
    try:
        tips = await repositories.fetch(task.repository, task.remote, branches, limits)
    except WorkspaceError as error:
        if not await repositories.tips(task.repository, [task.target_ref], limits):
            raise WorkspaceError(
                f"{task.remote} could not be fetched ({error}); see `tower doctor`"
            ) from None
        log.warning("the target of %s could not be fetched: %s", task.id, context.secrets.blank(str(error)))
        return
    if task.into not in tips:
        raise no_target(task)


def no_target(task: Task) -> WorkspaceError:
    return WorkspaceError(f"{task.remote} has no branch {task.into}; push it, or set the pipeline's `into`")


async def require_dependencies(context: Context, task: Task, limits: Limits) -> None:
    """Refuse to start without a dependency that was merged into the same branch, but on the other side."""
    for earlier in filter(None, map(context.store.tasks.get, task.after)):
        has_same_target = (earlier.repository, earlier.into) == (task.repository, task.into)
        if not (earlier.commit and has_same_target and earlier.remote != task.remote):
            continue
        repositories = context.node.repositories
        if not await repositories.reachable(str(task.repository), task.target_ref, [earlier.commit], limits):
            where, fix = (f"{task.remote}/{task.into}", "push") if task.remote else (task.into, "pull")
            raise WorkspaceError(
                f"{where} lacks {earlier.key or earlier.id}, which it comes after; {fix} {task.into} and retry it"
            )


async def merge_pushed(context: Context, task: Task, worktree: Worktree, limits: Limits) -> tuple[str, ...]:
    """Merge the pushed branch into a worktree, with what others have added. Return the files that conflict.

    Tower's own commit goes first. It has the tree that the worktree had, so only later changes can conflict.
    """
    if not (task.remote and task.pull and task.pull.commit):
        return ()
    repositories = context.nodes.of(worktree.id).repositories
    wanted = [task.pull.commit + "^{commit}", fetched_ref(task.remote, task.pull.branch)]
    for revision, commit in (await repositories.tips(worktree.repository, wanted, limits)).items():
        name = revision.removesuffix("^{commit}")
        if conflicts := await repositories.merge_target(replace(worktree, base=commit), name, limits):
            return conflicts
    return ()
