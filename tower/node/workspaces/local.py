"""Workspaces on this machine's disk. The methods are documented in `interface.Workspaces`."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tower.node.checkouts import git_dir
from tower.node.jobs import Jobs, Limits, in_thread
from tower.node.workspaces import copies, local_state
from tower.node.workspaces.git import Git, git_environment, plain_errors
from tower.node.workspaces.interface import (
    ClosedWorktree,
    IndexState,
    OpenedWorktree,
    StartingPoint,
    Worktree,
)
from tower.node.workspaces.worktrees import WorktreeFolders
from tower.process.output import Watcher
from tower.process.readable import IfReadable
from tower.protocol.home import Home

_NAMES_AT_A_TIME = 200
_UNNOTICED = re.compile(rb"\0[hs] ([^\0]*)")
"""In `ls-files -z -v`: a name that is assumed unchanged. What a sparse checkout leaves out has a capital."""
_LEFTOVER_LIMITS = Limits(timeout=3600)


class LocalWorkspaces:
    def __init__(self, home: Home, jobs: Jobs, watcher: Watcher, environment: Mapping[str, str]) -> None:
        self._jobs = jobs
        self._watcher = watcher
        self._environment = git_environment(environment)
        self.worktrees = WorktreeFolders(home.worktrees)

    async def starting_point(
        self, work_dir: str, source: Worktree | None, revisions: Sequence[str], limits: Limits
    ) -> StartingPoint:
        with plain_errors():
            return await self.worktrees.starting_point(self.git(limits), work_dir, source, revisions)

    async def open(self, worktree: Worktree, work_dir: str, limits: Limits) -> OpenedWorktree:
        with plain_errors():
            return await self.worktrees.open(self.git(limits), worktree, work_dir)

    async def begin_setup(self, worktree: Worktree, limits: Limits, *, is_new: bool) -> None:
        with plain_errors():
            await self.worktrees.begin_setup(self.git(limits), worktree, is_new=is_new)

    async def end_setup(self, worktree: Worktree, limits: Limits) -> None:
        with plain_errors():
            await self.worktrees.end_setup(self.git(limits), worktree)

    async def copy_files(
        self, repository: str, folder: str, patterns: Sequence[str], limits: Limits, *, keep_out: bool = False
    ) -> list[str]:
        if not patterns:
            return []
        with plain_errors():
            git = self.git(limits).at(repository)
            return await copies.copy_untracked(git, folder, patterns, keep_out=keep_out)

    async def shortcomings(self, folder: str) -> list[str]:
        with plain_errors():
            return await in_thread(local_state.empty_submodules, folder)

    async def tree(self, worktree: Worktree, limits: Limits) -> str | None:
        with plain_errors():
            return await self.worktrees.tree(self.git(limits), worktree)

    async def save(self, worktree: Worktree, limits: Limits) -> None:
        """The folder is on the engine's own disk, so it is as safe as the repository."""

    async def set_aside(self, worktree: Worktree, side_branch: str, limits: Limits) -> bool:
        with plain_errors():
            return await self.worktrees.set_aside(self.git(limits), worktree, side_branch)

    async def close(self, worktree: Worktree, limits: Limits) -> ClosedWorktree:
        with plain_errors():
            return await self.worktrees.close(self.git(limits), worktree)

    async def assume_unchanged(self, checkout: str, paths: Sequence[str], limits: Limits) -> None:
        git, tracked = self.git(limits).at(checkout), b""
        with plain_errors():
            for start in range(0, len(paths), _NAMES_AT_A_TIME):
                tracked += await git.raw("ls-files", "-z", "--", *paths[start : start + _NAMES_AT_A_TIME])
            if tracked:
                # `reset --hard` and `stash` heed only the second, and a sparse checkout keeps only the first.
                for flag in ("--assume-unchanged", "--skip-worktree"):
                    await git("update-index", flag, "-z", "--stdin", stdin=tracked, graceful=True)

    async def notice_changes(self, checkout: str, limits: Limits) -> None:
        git = self.git(limits).at(checkout)
        with plain_errors():
            listing = await git.raw("ls-files", "-z", "-v")
            if flagged := b"".join(name + b"\0" for name in _UNNOTICED.findall(b"\0" + listing)):
                for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                    await git("update-index", flag, "-z", "--stdin", stdin=flagged, graceful=True)

    async def index_state(
        self, checkout: str, cursor: str | None, limits: Limits, *, wait: bool
    ) -> IndexState | None:
        with plain_errors():
            return await self._index_state(checkout, cursor, limits, wait=wait)

    async def _index_state(
        self, checkout: str, cursor: str | None, limits: Limits, *, wait: bool
    ) -> IndexState | None:
        if (index := await in_thread(_index_of, checkout)) is None:
            return None
        changed = asyncio.Event()
        unwatch = self._watcher.watch(index, changed.set)
        try:
            while True:
                changed.clear()
                if (version := await in_thread(_version, index)) != cursor:
                    unmerged = await self.git(limits).at(checkout).raw("ls-files", "--unmerged")
                    # A clean answer about an index that has since changed could hide a newer conflict.
                    if unmerged or version == await in_thread(_version, index):
                        return IndexState(version, bool(unmerged))
                elif wait:
                    await changed.wait()
                else:
                    return None
        finally:
            unwatch()

    async def delete_leftovers(self) -> None:
        await self._jobs.recover()
        await self.worktrees.delete_leftovers(self.git(_LEFTOVER_LIMITS))

    def git(self, limits: Limits) -> Git:
        return Git(self._jobs, self._environment, limits, "/")


def _index_of(checkout: str) -> Path | None:
    folder = Path(git_dir(checkout))
    return folder / "index" if os.path.isdir(folder) else None


def _version(index: Path) -> str:
    with IfReadable():
        status = index.lstat()
        return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"
    return "missing"
