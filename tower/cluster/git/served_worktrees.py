"""The node's end of `workspaces` and `repositories`. Requests name the engine's paths, and can be repeated."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace

from tower.cluster.git import clones
from tower.cluster.git.held import HeldWorktree, HeldWorktrees
from tower.cluster.git.room import blame_disk, writing_to
from tower.cluster.git.served_clones import ServedClones
from tower.cluster.paths import Paths
from tower.node.jobs import Limits, in_thread
from tower.node.local import LocalNode
from tower.node.repositories.interface import ScratchCheckout
from tower.node.workspaces.captures import Capture
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import (
    ClosedWorktree,
    IndexState,
    OpenedWorktree,
    WorkspaceError,
    Worktree,
)

_READING = Limits(timeout=300)


@dataclass(frozen=True)
class Offer:
    """A worktree's work, which the engine may now fetch."""

    commit: str
    saved: str
    """The last commit that the engine is known to have taken."""


class ServedWorktrees:
    def __init__(
        self, local: LocalNode, paths: Paths, holds: HeldWorktrees, served_clones: ServedClones
    ) -> None:
        self._workspaces = local.workspaces
        self._repositories = local.repositories
        self._folders = local.workspaces.worktrees
        self._paths = paths
        self._clones = served_clones
        self._holds = holds
        self._membership = asyncio.Lock()
        """Held while a worktree gets its branch, and while branches are deleted."""

    async def holds(self, worktree: Worktree) -> bool:
        return await self._holds.get(worktree.id) is not None

    async def take_on(self, worktree: Worktree, tip: str, limits: Limits) -> None:
        """Put a worktree's branch where the engine has it."""
        git = self._git(worktree, limits)
        async with self._writing():
            if await in_thread(os.path.lexists, folder := self._folders.folder(worktree.id)):
                await self._folders.remove(git, folder)  # its work was taken, and the node was stopped
            async with self._membership, self._clones.changing_refs(worktree.repository, limits):
                await clones.set_refs(git, {f"refs/heads/{worktree.branch}": tip})
                await self._holds.put(worktree.id, HeldWorktree(worktree.branch, tip, Capture(tip)))

    async def open(self, worktree: Worktree, work_dir: str, limits: Limits) -> OpenedWorktree:
        async with self._writing():
            opened = await self._workspaces.open(self._here(worktree), self._paths.place(work_dir), limits)
        return OpenedWorktree(self._paths.back(opened.path), self._paths.back(opened.work_dir), opened.is_new)

    async def begin_setup(self, worktree: Worktree, limits: Limits, *, is_new: bool) -> None:
        async with self._writing():
            await self._workspaces.begin_setup(self._here(worktree), limits, is_new=is_new)

    async def end_setup(self, worktree: Worktree, limits: Limits) -> None:
        async with self._writing():
            await self._workspaces.end_setup(self._here(worktree), limits)

    async def copy_files(
        self, repository: str, folder: str, patterns: Sequence[str], limits: Limits, *, keep_out: bool
    ) -> list[str]:
        clone, folder = self._paths.place(repository), self._paths.place(folder)
        async with self._writing():
            return await self._workspaces.copy_files(clone, folder, patterns, limits, keep_out=keep_out)

    async def shortcomings(self, folder: str) -> list[str]:
        with suppress(WorkspaceError):  # an agent has damaged `.gitmodules`
            return await clones.shortcomings(self._workspaces.git(_READING).at(self._paths.place(folder)))
        return []

    async def tree(self, worktree: Worktree, limits: Limits) -> str | None:
        async with self._writing():
            return await self._workspaces.tree(self._here(worktree), limits)

    async def merge(self, worktree: Worktree, into: str, commit: str, limits: Limits) -> tuple[str, ...]:
        async with self._writing():
            return await self._folders.merge(self._git(worktree, limits), self._here(worktree), into, commit)

    async def offer(self, worktree: Worktree, engine_tip: str | None, limits: Limits) -> Offer | None:
        """Commit what a worktree holds, or else give its branch. `None` if the node has neither."""
        if (hold := await self._holds.get(worktree.id)) is None:
            return None
        git = self._git(worktree, limits)
        saved = engine_tip if engine_tip == hold.offered.commit else hold.saved
        async with self._writing():
            here = replace(self._here(worktree), branch=hold.branch)
            work = await self._folders.capture(git, here, hold.offered) if worktree.was_opened else None
            work = work or Capture(await git.tip(f"refs/heads/{hold.branch}") or saved)
            if work.commit != hold.offered.commit:
                async with self._clones.changing_refs(worktree.repository, limits):
                    await clones.set_refs(git, {_offered_ref(worktree): work.commit})
            if (changed := HeldWorktree(hold.branch, saved, work)) != hold:
                await self._holds.put(worktree.id, changed)
        return Offer(work.commit, saved)

    async def note_saved(self, worktree: Worktree, commit: str) -> None:
        if hold := await self._holds.get(worktree.id):
            async with self._writing():
                await self._holds.put(worktree.id, replace(hold, saved=commit))

    async def close(self, worktree: Worktree, limits: Limits) -> ClosedWorktree | None:
        """Leave the work on the clone's branch, until `release`. `None` if the node does not hold it."""
        if not await self.holds(worktree):
            return None
        async with self._writing():
            closed = await self._workspaces.close(replace(self._here(worktree), keeps_branch=True), limits)
        if closed.fault and not closed.is_unfinished:
            await blame_disk(self._paths.mirror, closed.fault)
        return closed

    async def abandon(self, worktree: Worktree, limits: Limits) -> None:
        """Delete a worktree whose work the engine has, unless it holds some that no commit can."""
        if await self.holds(worktree):
            async with self._writing():
                await self._workspaces.set_aside(self._here(worktree), _abandoned(worktree), limits)
            await self.release(worktree, limits)

    async def release(self, worktree: Worktree, limits: Limits) -> None:
        """Forget a worktree whose folder has gone. The engine has its work."""
        clone = self._paths.place(worktree.repository)
        async with self._membership, self._writing():
            if (hold := await self._holds.get(worktree.id)) is None:
                return
            own = {f"refs/heads/{hold.branch}", f"refs/heads/{_abandoned(worktree)}", _offered_ref(worktree)}
            needed = await self._holds.branches(but=worktree.id)
            await self._repositories.delete(clone, dict.fromkeys(own - needed), limits)
            if not await in_thread(self._folders.ids):  # no agent is left to want a branch of its own
                await self._clones.delete_branches(worktree.repository, limits, but=needed)
            await self._holds.delete(worktree.id)
        self._clones.collect_garbage(worktree.repository)

    async def assume_unchanged(self, checkout: str, paths: Sequence[str], limits: Limits) -> None:
        mapped = [self._paths.place(path) if os.path.isabs(path) else path for path in paths]
        async with self._writing():
            await self._workspaces.assume_unchanged(self._paths.place(checkout), mapped, limits)

    async def notice_changes(self, checkout: str, limits: Limits) -> None:
        async with self._writing():
            await self._workspaces.notice_changes(self._paths.place(checkout), limits)

    async def index_state(
        self, checkout: str, cursor: str | None, limits: Limits, *, wait: bool
    ) -> IndexState | None:
        return await self._workspaces.index_state(self._paths.place(checkout), cursor, limits, wait=wait)

    async def delete_leftovers(self) -> None:
        await self._workspaces.delete_leftovers()

    async def borrow_checkout(
        self, repository: str, commit: str, work_dir: str, limits: Limits
    ) -> ScratchCheckout:
        place, back = self._paths.place, self._paths.back
        async with self._writing():
            lent = await self._repositories.borrow_checkout(
                place(repository), commit, place(work_dir), limits
            )
        return ScratchCheckout(back(lent.path), back(lent.work_dir))

    async def still_lent(self, paths: Sequence[str]) -> None:
        self._repositories.scratch.note_lent(map(self._paths.place, paths))

    async def return_checkout(self, path: str) -> None:
        self._repositories.scratch.give_back(self._paths.place(path))

    async def delete_checkouts(self, limits: Limits) -> None:
        await self._repositories.delete_checkouts(limits)

    def _here(self, worktree: Worktree) -> Worktree:
        return replace(worktree, repository=self._paths.place(worktree.repository))

    def _git(self, worktree: Worktree, limits: Limits) -> Git:
        return self._workspaces.git(limits).at(self._paths.place(worktree.repository))

    def _writing(self) -> AbstractAsyncContextManager[None]:
        return writing_to(self._paths.mirror)


def _offered_ref(worktree: Worktree) -> str:
    return f"refs/tower/offered/{worktree.id}"


def _abandoned(worktree: Worktree) -> str:
    return f"tower-abandoned/{worktree.id}"
