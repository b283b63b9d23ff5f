"""Committing all that is in a worktree, without touching its index and without running anything in it."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tower.node.workspaces.git import GitFailed, git

_GITLINK = "160000"
_NAMES_AT_A_TIME = 200


class Snapshots:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._git = partial(git, environment=environment)

    async def tip(self, repository: str, revision: str) -> str | None:
        try:
            return await self._git(repository, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
        except GitFailed:
            return None

    async def take(self, folder: str) -> str:
        """A commit of the folder as it is, on no branch."""
        commit, _ = await self._take(folder)
        return commit

    async def keep(self, folder: str, branch: str, base: str) -> None:
        """Put the folder's work on its branch. Raises if any of it would be lost with the folder."""
        commit, submodules = await self._take(folder)
        tip = await self.tip(folder, branch)
        if tip and await self._git(folder, "rev-list", "--max-count=1", tip, f"^{commit}"):
            # An agent left the branch after committing to it; both lines of work are kept.
            message = f"Keep both lines of {os.path.basename(folder)}'s work"
            parents = ("-p", commit, "-p", tip)
            commit = await self._git(
                folder, "commit-tree", "--no-gpg-sign", *parents, "-m", message, f"{commit}^{{tree}}"
            )
        added = await self._git(folder, "diff-tree", "-r", "--diff-filter=AM", base, commit)
        if any(line.split()[1] == _GITLINK for line in added.splitlines()):
            raise GitFailed("it holds another repository, whose files no commit here would keep")
        await self._git(folder, "update-ref", f"refs/heads/{branch}", commit)
        for submodule in submodules:
            if await self._git(submodule, "status", "--porcelain", "--untracked-files=normal"):
                raise GitFailed(f"the submodule {submodule} has changes, which no commit here would keep")

    async def _take(self, folder: str) -> tuple[str, list[str]]:
        index = Path(f"{folder}.index")
        environment = {**self._environment, "GIT_INDEX_FILE": str(index)}
        aside = partial(git, folder, "--literal-pathspecs", environment=environment)
        for stale in (index, Path(f"{index}.lock")):
            stale.unlink(missing_ok=True)
        forced = await self._staged_though_ignored(folder)
        try:
            await aside("read-tree", "HEAD")
            submodules = await self._submodules(folder, await aside("ls-files", "-z", "--stage"))
            await aside("add", "--all")
            for start in range(0, len(forced), _NAMES_AT_A_TIME):
                await aside("add", "--force", "--", *forced[start : start + _NAMES_AT_A_TIME])
            tree = await aside("write-tree")
        finally:
            index.unlink(missing_ok=True)
        head, committed = (await aside("rev-parse", "HEAD", "HEAD^{tree}")).split()
        if tree == committed:
            return head, submodules
        message = f"Keep what {os.path.basename(folder)} left uncommitted"
        return await aside("commit-tree", "--no-gpg-sign", "-p", head, "-m", message, tree), submodules

    async def _staged_though_ignored(self, folder: str) -> list[str]:
        ignored = await self._git(folder, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        new = await self._git(
            folder, "diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", "HEAD", "--"
        )
        both = set(ignored.split("\0")) & set(new.split("\0"))
        return sorted(name for name in both if os.path.isfile(f"{folder}/{name}"))

    async def _submodules(self, folder: str, index: str) -> list[str]:
        """Those that are checked out, at any depth. Git looks into each, under settings that an agent can write."""
        found: list[str] = []
        for entry in index.split("\0"):
            path = os.path.join(folder, entry.partition("\t")[2])
            if entry.startswith(_GITLINK) and os.path.lexists(f"{path}/.git"):
                settings = await self._git(path, "config", "--list", "--show-scope", "--name-only")
                if any(f"\n{scope}\tfilter." in f"\n{settings}" for scope in ("local", "worktree")):
                    raise GitFailed(f"the submodule {path} names a filter of its own, which git would run")
                found += (
                    path,
                    *await self._submodules(path, await self._git(path, "ls-files", "-z", "--stage")),
                )
        return found
