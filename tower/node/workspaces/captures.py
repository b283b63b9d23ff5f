"""Makes the commit from which a worktree's work can go on elsewhere. No ref moves, and no file changes."""

from dataclasses import dataclass, replace

from tower.node.jobs import in_thread
from tower.node.workspaces import copies, merges, snapshots
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import Worktree


@dataclass(frozen=True)
class Capture:
    commit: str
    state: str = ""
    """Names all that the commit was made from."""


async def take(git: Git, worktree: Worktree, earlier: Capture | None) -> Capture:
    snapshot = await snapshots.take(git, worktree.title)
    state = f"{snapshot.tree.name} {snapshot.head}"
    if earlier and earlier.state == state:
        return earlier
    if merge := await in_thread(merges.in_progress, git.folder):
        if snapshot.tree.name == await git("rev-parse", f"{merge.snapshot}^{{tree}}"):
            # Nobody has worked on Tower's merge, and a commit would pass its conflicts off as resolved.
            return Capture(snapshot.head, state)
        parents = ("-p", snapshot.head, "-p", merge.commit)
        merged = await git("commit-tree", *parents, "-m", f"Merge {merge.into}", snapshot.tree.name)
        snapshot = replace(snapshot, commit=merged)
    commit = await snapshots.with_branch(git, snapshot, await git.tip(f"refs/heads/{worktree.branch}"))
    return Capture(await copies.purged(git, commit, worktree), state)
