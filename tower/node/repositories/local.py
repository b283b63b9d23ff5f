"""Repositories on this machine's disk. The methods are documented in `interface.Repositories`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

from tower.node import threads
from tower.node.jobs import Limits, in_thread
from tower.node.repositories import advancing, branches, history, remotes
from tower.node.repositories.interface import (
    Advance,
    CurrentBranch,
    Measurement,
    Patch,
    ScratchCheckout,
    Squash,
    Squashed,
)
from tower.node.repositories.patches import read_patch
from tower.node.repositories.scratch import ScratchCheckouts
from tower.node.repositories.squashing import Squasher
from tower.node.workspaces.git import Git, plain_errors
from tower.node.workspaces.interface import WorkspaceError, Worktree
from tower.node.workspaces.local import LocalWorkspaces
from tower.node.workspaces.worktrees import repository_of, same_place
from tower.protocol.home import Home
from tower.rules.tasks.records import FETCHED


class LocalRepositories:
    def __init__(self, home: Home, workspaces: LocalWorkspaces, environment: Mapping[str, str]) -> None:
        self._credentials = remotes.credentials(environment)
        self._fetching: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._git = workspaces.git
        self._worktrees = workspaces.worktrees
        self.scratch = ScratchCheckouts(home.worktrees, workspaces.worktrees)

    async def locate(self, folder: str, limits: Limits) -> CurrentBranch:
        with plain_errors():
            repository = await in_thread(repository_of, folder)
            return CurrentBranch(repository, await branches.current(self._git(limits).at(repository)))

    async def tips(self, repository: str, refs: Sequence[str], limits: Limits) -> dict[str, str]:
        async with self._at_rest(repository, limits) as git:
            return await git.resolve(refs)

    async def ref_stamp(self, repository: str, refs: Sequence[str]) -> str:
        with plain_errors():
            return await in_thread(branches.stamp, repository, refs)

    async def measure(self, repository: str, branch: str, into: str, limits: Limits) -> Measurement | None:
        with plain_errors():
            return await history.measure(self._git(limits).at(repository), branch, into)

    async def patch(self, repository: str, base: str, tip: str, limits: Limits) -> Patch:
        environment = self._git(limits).environment
        with plain_errors():
            return await threads.in_thread(read_patch, repository, base, tip, environment, limits.timeout)

    async def squash(
        self, repository: str, onto: str, changes: Sequence[Squash], limits: Limits
    ) -> list[Squashed]:
        git = self._git(limits).at(repository)

        async def borrow(commit: str) -> Git:
            folder = await self.scratch.borrow(git, commit)
            borrowed.callback(self.scratch.give_back, folder)
            return git.at(folder)

        with plain_errors(), ExitStack() as borrowed:
            return await Squasher(git, borrow).squash(onto, changes)

    async def advance(self, repository: str, into: str, old: str, new: str, limits: Limits) -> Advance:
        async with self._at_rest(repository, limits) as git:
            async with await self._worktrees.repository_lock(repository):
                uses = await branches.uses(git)
            return await advancing.advance(git, into, old, new, uses)

    async def reachable(self, repository: str, into: str, commits: Sequence[str], limits: Limits) -> set[str]:
        async with self._at_rest(repository, limits) as git:
            return await history.reachable(git, into, commits)

    async def authorship(self, repository: str, base: str, tip: str, limits: Limits) -> list[str]:
        with plain_errors():
            return await history.authorship(self._git(limits).at(repository), base, tip)

    async def merged_tasks(
        self, repository: str, into: str, since: Sequence[str], limits: Limits
    ) -> dict[str, str]:
        async with self._at_rest(repository, limits) as git:
            return await history.merged_tasks(git, into, since)

    async def merge_target(self, worktree: Worktree, into: str, limits: Limits) -> tuple[str, ...]:
        async with self._at_rest(worktree.repository, limits) as git:
            if (commit := await git.tip(history.revision_of(into))) is None:
                raise history.no_target(git, into)
            return await self._worktrees.merge(git, worktree, into.removeprefix(FETCHED), commit)

    async def fetch(
        self, repository: str, remote: str, branches: Sequence[str], limits: Limits
    ) -> dict[str, str]:
        with plain_errors():
            async with self._fetching[repository]:
                return await remotes.fetch(self._logged_in(repository, limits), remote, branches)

    async def commit_for_push(self, repository: str, change: Squash, head: str | None, limits: Limits) -> str:
        with plain_errors():
            return await remotes.commit_for_push(self._git(limits).at(repository), change, head)

    async def push(self, repository: str, remote: str, commit: str, branch: str, limits: Limits) -> None:
        with plain_errors():
            await remotes.push(self._logged_in(repository, limits), remote, commit, branch)

    async def shelve(self, repository: str, branch: str, ref: str, limits: Limits) -> None:
        own = f"refs/heads/{branch}"
        await self._delete(repository, {own: None}, {own: ref}, limits)

    async def delete(self, repository: str, refs: Mapping[str, str | None], limits: Limits) -> None:
        await self._delete(repository, refs, {}, limits)

    async def borrow_checkout(
        self, repository: str, commit: str, work_dir: str, limits: Limits
    ) -> ScratchCheckout:
        with plain_errors():
            folder = await self.scratch.borrow(self._git(limits).at(repository), commit)
            try:
                return ScratchCheckout(folder, await in_thread(same_place, work_dir, repository, folder))
            except BaseException:
                self.scratch.give_back(folder)
                raise

    async def return_checkout(self, checkout: ScratchCheckout) -> None:
        self.scratch.give_back(checkout.path)

    async def delete_checkouts(self, limits: Limits) -> None:
        with plain_errors():
            await self.scratch.delete_idle(self._git(limits))

    def _logged_in(self, repository: str, limits: Limits) -> Git:
        git = self._git(limits).at(repository)
        return replace(git, environment={**git.environment, **self._credentials})

    async def _delete(
        self, repository: str, refs: Mapping[str, str | None], shelves: Mapping[str, str], limits: Limits
    ) -> None:
        async with (
            self._at_rest(repository, limits) as git,
            await self._worktrees.repository_lock(repository),
        ):
            await branches.delete(git, refs, shelves)

    @asynccontextmanager
    async def _at_rest(self, repository: str, limits: Limits) -> AsyncIterator[Git]:
        """Give a git once no branch is being moved, as one may be for a request or an engine that has gone."""
        git = self._git(limits).at(repository)
        with plain_errors():
            if not await git.jobs.wait_for_detached(limits):
                raise WorkspaceError(
                    "git is still moving a branch for an earlier merge; check the repository's filters"
                )
            yield git
