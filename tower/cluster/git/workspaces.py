"""Worktrees on a node, as the engine uses them. The methods are documented in `interface.Workspaces`.

The branch in the engine's repository always holds the last saved work, so a worktree can be opened on any
node, or closed at home, without the node that had it. The node is never told a ref's name to write there.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from tower.cluster.channel import Channel
from tower.cluster.git.served_worktrees import Offer
from tower.cluster.git.transfers import Transfers, despite_restarts
from tower.node.cluster import NodeLost
from tower.node.jobs import Limits, in_thread
from tower.node.local import LocalNode
from tower.node.repositories import branches
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import (
    ClosedWorktree,
    DiskFull,
    IndexState,
    OpenedWorktree,
    StartingPoint,
    WorkspaceError,
    Worktree,
)
from tower.rules.files.paths import within
from tower.rules.tasks.records import branch_ref

_T = TypeVar("_T")


class _Diverted(WorkspaceError):
    """The work has reached the engine's repository, but not its own branch."""


class RemoteWorkspaces:
    def __init__(self, channel: Channel, home: LocalNode, transfers: Transfers) -> None:
        self._channel = channel
        self._home = home
        self._transfers = transfers
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def starting_point(
        self, work_dir: str, source: Worktree | None, revisions: Sequence[str], limits: Limits
    ) -> StartingPoint:
        if source is not None:
            with suppress(NodeLost, DiskFull):  # its last saved work will do
                await self.save(source, limits)
            revisions = [branch_ref(source.branch), *revisions]
        return await self._home.workspaces.starting_point(work_dir, None, revisions, limits)

    async def open(self, worktree: Worktree, work_dir: str, limits: Limits) -> OpenedWorktree:
        return await self._in_turn(worktree, partial(self._open, worktree, work_dir, limits))

    async def begin_setup(self, worktree: Worktree, limits: Limits, *, is_new: bool) -> None:
        await self._ask("begin_setup", worktree, limits, is_new=is_new)

    async def end_setup(self, worktree: Worktree, limits: Limits) -> None:
        await self._ask("end_setup", worktree, limits)

    async def copy_files(
        self, repository: str, folder: str, patterns: Sequence[str], limits: Limits, *, keep_out: bool = False
    ) -> list[str]:
        if not patterns:
            return []
        return list(await self._ask("copy_files", repository, folder, patterns, limits, keep_out=keep_out))

    async def shortcomings(self, folder: str) -> list[str]:
        return list(await self._ask("shortcomings", folder))

    async def tree(self, worktree: Worktree, limits: Limits) -> str | None:
        tree: str | None = await self._ask("tree", worktree, limits)
        return tree

    async def save(self, worktree: Worktree, limits: Limits) -> None:
        await self._in_turn(worktree, partial(self._save, worktree, limits))

    async def set_aside(self, worktree: Worktree, side_branch: str, limits: Limits) -> bool:
        return await self._in_turn(worktree, partial(self._set_aside, worktree, side_branch, limits))

    async def close(self, worktree: Worktree, limits: Limits) -> ClosedWorktree:
        closed: ClosedWorktree | None = await self._ask("close", worktree, limits)
        if closed is None:
            return await self._home.workspaces.close(worktree, limits)
        stays = closed.fault is not None and not closed.is_unfinished
        if stays:
            closed = replace(closed, fault=f"on the node {self._channel.name}, {closed.fault}")
        try:
            tip = await self._in_turn(worktree, partial(self._save, worktree, limits))
        except WorkspaceError as error:
            if isinstance(error, DiskFull):
                raise
            if stays:
                return closed
            if isinstance(error, _Diverted):
                await self._ask("release", worktree, limits)
            return ClosedWorktree(True, str(error))
        if stays:
            return closed
        await self._ask("release", worktree, limits)
        if tip == worktree.base and not worktree.keeps_branch:
            await self._home.repositories.delete(
                worktree.repository, {branch_ref(worktree.branch): tip}, limits
            )
            return replace(closed, has_branch=False)
        return replace(closed, has_branch=True)

    async def assume_unchanged(self, checkout: str, paths: Sequence[str], limits: Limits) -> None:
        await self._ask("assume_unchanged", checkout, paths, limits)

    async def notice_changes(self, checkout: str, limits: Limits) -> None:
        await self._ask("notice_changes", checkout, limits)

    async def index_state(
        self, checkout: str, cursor: str | None, limits: Limits, *, wait: bool
    ) -> IndexState | None:
        state: IndexState | None = await self._ask("index_state", checkout, cursor, limits, wait=wait)
        return state

    async def delete_leftovers(self) -> None:
        await self._ask("delete_leftovers")

    async def _open(self, worktree: Worktree, work_dir: str, limits: Limits) -> OpenedWorktree:
        git, call = self._transfers.git(worktree.repository, limits), self._channel.call
        if not within(real := await in_thread(os.path.realpath, work_dir), worktree.repository):
            raise WorkspaceError(
                f"the working folder {work_dir} is outside {worktree.repository}, so no node has it; "
                "give the agent a `work_dir` in the repository, or remove the pipeline's `nodes`"
            )
        targets = [branch_ref(worktree.into)] if worktree.into else []
        if await call("worktrees.holds", worktree):
            await self._transfers.send(git, [worktree.base], targets)
        else:
            if (tip := await self._tip(git, worktree.branch)) is None:
                await _move(git, worktree.branch, None, tip := worktree.base)
            await self._transfers.send(git, [worktree.base, tip], targets)
            await call("worktrees.take_on", worktree, tip, limits)
        opened: OpenedWorktree = await call("worktrees.open", worktree, real, limits)
        return opened

    async def _save(self, worktree: Worktree, limits: Limits) -> str | None:
        """Return the tip of the engine's branch afterwards."""
        git, call = self._transfers.git(worktree.repository, limits), self._channel.call
        tip = await self._tip(git, worktree.branch)
        offer: Offer | None = await call("worktrees.offer", worktree, tip, limits)
        if offer is None or offer.commit == tip:
            return tip
        await self._fetch(git, worktree, offer)
        if tip is not None and (obstacle := await self._obstacle(git, worktree.branch, tip, offer)):
            side_branch = f"tower/unsaved/{worktree.id}"
            await self._add_to(git, side_branch, offer.commit)
            raise _Diverted(f"its work is on {side_branch}, since {worktree.branch} {obstacle}")
        await _move(git, worktree.branch, tip, offer.commit)
        await call("worktrees.note_saved", worktree, offer.commit)
        return offer.commit

    async def _obstacle(self, git: Git, branch: str, tip: str, offer: Offer) -> str | None:
        """Say why moving the engine's branch would disturb the operator."""
        if tip != offer.saved and not await git.is_ancestor(tip, of=offer.commit):
            return "has been given other commits; merge the two"
        folders = self._home.workspaces.worktrees
        async with await folders.repository_lock(git.folder):
            uses = await branches.uses(git)
        for use in uses:
            is_towers = use.checkout == folders.folder(os.path.basename(use.checkout))
            if use.ref == branch_ref(branch) and not is_towers:
                return f"is checked out in {use.checkout}; check out another branch there"
        return None

    async def _set_aside(self, worktree: Worktree, side_branch: str, limits: Limits) -> bool:
        git, call = self._transfers.git(worktree.repository, limits), self._channel.call
        tip = await self._tip(git, worktree.branch)
        offer: Offer | None = await call("worktrees.offer", worktree, tip, limits)
        if offer is not None and offer.commit != offer.saved:
            await self._fetch(git, worktree, offer)
            if not await self._has(git, worktree.branch, offer.commit):
                await self._add_to(git, side_branch, offer.commit)
        await call("worktrees.abandon", worktree, limits)
        return await self._tip(git, side_branch) is not None

    async def _add_to(self, git: Git, side_branch: str, commit: str) -> None:
        """Put work on a side branch, which keeps whatever it has already."""
        if (tip := await self._tip(git, side_branch)) is not None:
            if await self._has(git, side_branch, commit):
                return
            parents = ("-p", commit, "-p", tip)
            commit = await git("commit-tree", *parents, "-m", "Keep both lines of work", f"{commit}^{{tree}}")
        await _move(git, side_branch, tip, commit)

    async def _tip(self, git: Git, branch: str) -> str | None:
        ref = branch_ref(branch)
        return (await self._home.repositories.tips(git.folder, [ref], git.limits)).get(ref)

    async def _has(self, git: Git, branch: str, commit: str) -> bool:
        return bool(await self._home.repositories.reachable(git.folder, branch, [commit], git.limits))

    async def _fetch(self, git: Git, worktree: Worktree, offer: Offer) -> None:
        target = [branch_ref(worktree.into)] if worktree.into else []
        await self._transfers.fetch(git, offer.commit, [offer.saved, worktree.base, "HEAD", *target])

    async def _in_turn(self, worktree: Worktree, step: Callable[[], Awaitable[_T]]) -> _T:
        async with self._locks.setdefault(worktree.id, asyncio.Lock()):
            return await despite_restarts(step)

    async def _ask(self, method: str, *arguments: object, **keywords: object) -> Any:
        return await despite_restarts(
            partial(self._channel.call, f"worktrees.{method}", *arguments, **keywords)
        )


async def _move(git: Git, branch: str, old: str | None, new: str) -> None:
    """It is detached, since a git that was killed would leave a lock on the branch."""
    await replace(git, detached=True)("update-ref", "--no-deref", branch_ref(branch), new, old or "")
