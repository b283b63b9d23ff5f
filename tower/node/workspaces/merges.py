"""Merges a target into a worktree, and later concludes that merge for an agent that only edited the files.

A merge that conflicts is recorded in the file `ID.merge` beside the worktree.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from tower.node.checkouts import git_dir
from tower.node.jobs import in_thread
from tower.node.workspaces import local_state, snapshots
from tower.node.workspaces.git import Git, GitFailed, listed
from tower.process.readable import IfReadable


@dataclass(frozen=True)
class ConflictedMerge:
    into: str
    commit: str
    conflicts: list[str]
    snapshot: str
    """A commit of the worktree as the agent was given it."""


async def begin(git: Git, repository: str, into: str, commit: str, base: str) -> list[str]:
    """Merge a commit into the worktree that `git` is at, and return the paths that conflict.

    `base` is what the worktree last had of the target. What the target has lost since then, it loses too.
    """
    if not await git.is_ancestor(base, of=commit):
        parents = ("-p", commit, "-p", base)
        commit = await git(
            "commit-tree", *parents, "-m", f"Follow the rewritten {into}", f"{commit}^{{tree}}"
        )
    options = ("--ff", "--commit", "--no-squash", "--no-autostash", "--no-verify-signatures", "--no-edit")
    conflicts = []
    try:
        await git.with_settings("rerere.enabled=false")("merge", *options, "-m", f"Merge {into}", commit)
    except GitFailed:
        if not (conflicts := await git.unmerged()):
            raise
    await local_state.renew_submodules(git, repository)
    if conflicts:
        record = ConflictedMerge(into, commit, conflicts, (await snapshots.take(git, "")).commit)
        await in_thread(_file(git.folder).write_text, json.dumps(asdict(record)))
    return conflicts


async def conclude(git: Git) -> str | None:
    """Commit Tower's merge, or undo it if nothing has changed. Say which conflicts were left as they were."""
    if (record := await in_thread(in_progress, git.folder)) is None:
        return None
    await in_thread(Path(git_dir(git.folder), "index.lock").unlink, True)  # no run is alive to hold it
    unmerged = await git.unmerged()
    now = await snapshots.take(git, "")
    edited = {change.path for change in await git.changes("diff-tree", "-r", record.snapshot, now.commit)}
    if not edited and unmerged == record.conflicts:
        await git("reset", "--hard", "--no-recurse-submodules", "--quiet")
    else:
        await git(
            "update-index", "--add", "--remove", "-z", "--stdin", stdin=os.fsencode("\0".join(unmerged))
        )
        parents = ("-p", now.head, "-p", record.commit)
        commit = await git("commit-tree", *parents, "-m", f"Merge {record.into}", await git("write-tree"))
        # The agent may have pointed `HEAD` at a branch that is not its own. Closing the worktree moves its own.
        await git("update-ref", "--no-deref", "HEAD", commit, now.head)
        await git("merge", "--quit")
    untouched = set(unmerged) - edited
    return (
        f"its conflicts with {record.into} in {listed(untouched)} were left unresolved" if untouched else None
    )


def in_progress(folder: str) -> ConflictedMerge | None:
    with IfReadable(ValueError):
        record = ConflictedMerge(**json.loads(_file(folder).read_bytes()))
        if Path(git_dir(folder), "MERGE_HEAD").read_text().strip() == record.commit:
            return record
    return None


def forget(folder: str) -> None:
    _file(folder).unlink(missing_ok=True)


def _file(folder: str) -> Path:
    return Path(f"{folder}.merge")
