"""The node's end of `transfers`. Requests name the engine's paths."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence, Set
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tower.cluster.channel import NodeRestarted
from tower.cluster.git import clones, filters, spool
from tower.cluster.git.clones import Likeness
from tower.cluster.git.held import HeldWorktrees
from tower.cluster.git.room import writing_to
from tower.cluster.paths import Paths
from tower.node.jobs import Limits, in_thread
from tower.node.local import LocalNode
from tower.node.repositories import bundles
from tower.node.repositories.bundles import Holdings
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import WorkspaceError

_GARBAGE_LIMITS = Limits(timeout=3600)


class ServedClones:
    def __init__(self, local: LocalNode, paths: Paths, holds: HeldWorktrees) -> None:
        self._holds = holds
        self._local = local
        self._paths = paths
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._created: set[str] = set()
        self._likenesses: dict[str, Likeness] = {}
        self._engines_refs: dict[str, set[str]] = {}
        """By repository: every branch that the engine has sent. One request names only those that it needs."""
        self._files: dict[str, Path] = {}
        self._collecting: dict[str, asyncio.Task[None]] = {}

    async def lacking(
        self, repository: str, commits: Sequence[str], limits: Limits
    ) -> tuple[list[str], Holdings | None]:
        """Make a clone if there is none. Return the commits that it lacks and, if there are any, what it has."""
        async with self._changing(repository, limits) as git:
            is_there = await in_thread(os.path.isdir, f"{git.folder}/.git")
            if not (is_there and repository in self._created):
                self._likenesses.pop(repository, None)
                async with self.changing_refs(repository, limits):
                    await clones.create(git, commits[0])
                self._created.add(repository)
            present = await bundles.present(git, commits)
            missing = [commit for commit in commits if commit not in present]
            return missing, await clones.holdings(git) if missing else None

    async def put(self, bundle: str, offset: int, chunk: bytes) -> None:
        async with writing_to(self._paths.mirror):
            if offset == 0:
                self._files[bundle] = await spool.new_file(self._local.jobs)
            await spool.append(self._file(bundle), chunk)

    async def receive(
        self, repository: str, bundle: str, commits: Sequence[str], shallow: Sequence[str], limits: Limits
    ) -> None:
        async with self._changing(repository, limits) as git:
            await clones.receive(git, self._file(bundle), commits, shallow)

    async def imitate(self, repository: str, likeness: Likeness, limits: Limits) -> None:
        async with self._changing(repository, limits) as git:
            last = self._likenesses.get(repository)
            if last is None or (last.name, last.email) != (likeness.name, likeness.email):
                await clones.configure(git, {"user.name": likeness.name, "user.email": likeness.email})
            self._likenesses[repository] = likeness
            self._engines_refs.setdefault(repository, set()).update(likeness.refs)
            # The operator may have checked out the branch of a worktree that is here.
            async with self.changing_refs(repository, limits):
                in_use = await self._holds.branches()
                await clones.set_refs(
                    git, {ref: at for ref, at in likeness.refs.items() if ref not in in_use}
                )
            if likeness.head:
                await clones.check_out(git, likeness.head)

    async def filters(self, repository: str, commits: Sequence[str], limits: Limits) -> tuple[set[str], str]:
        """Return the filters that run on some commits' files, and where the clone is."""
        git = self._git(repository, limits)
        return await filters.running(git, commits), git.folder

    async def pack(self, repository: str, bundle: str, commit: str, engine: Holdings, limits: Limits) -> int:
        """Bundle a commit for the engine, and return the size."""
        async with writing_to(self._paths.mirror):
            file = self._files[bundle] = await spool.new_file(self._local.jobs)
            return await bundles.write(self._git(repository, limits), file, [commit], engine)

    async def get(self, bundle: str, offset: int) -> bytes:
        return await spool.read(self._file(bundle), offset)

    async def discard(self, bundle: str) -> None:
        if file := self._files.pop(bundle, None):
            await spool.delete(file)

    def collect_garbage(self, repository: str) -> None:
        async def collect() -> None:
            with suppress(WorkspaceError, OSError):  # it is tried again after the next worktree
                await clones.collect_garbage(self._git(repository, _GARBAGE_LIMITS))

        if repository not in self._collecting or self._collecting[repository].done():
            self._collecting[repository] = asyncio.create_task(collect())

    async def delete_branches(self, repository: str, limits: Limits, *, but: Set[str]) -> None:
        """Delete the branches that agents have made, once the engine has said which are its own."""
        async with self.changing_refs(repository, limits) as git:
            if repository in self._engines_refs:
                await clones.delete_branches(git, but=self._engines_refs[repository] | but)

    @asynccontextmanager
    async def changing_refs(self, repository: str, limits: Limits) -> AsyncIterator[Git]:
        """Hold the lock under which the local node deletes refs. Git's own lock files are then taken to be stale."""
        git = self._git(repository, limits)
        async with await self._local.workspaces.worktrees.repository_lock(git.folder):
            yield git

    def _file(self, bundle: str) -> Path:
        if bundle not in self._files:
            raise NodeRestarted
        return self._files[bundle]

    def _git(self, repository: str, limits: Limits) -> Git:
        return self._local.workspaces.git(limits).at(self._paths.place(repository))

    @asynccontextmanager
    async def _changing(self, repository: str, limits: Limits) -> AsyncIterator[Git]:
        async with self._locks[repository], writing_to(self._paths.mirror):
            yield self._git(repository, limits)
