"""Repositories, as the engine uses them on a node. The methods are documented in `interface.Repositories`."""

import os

from tower.cluster.channel import Channel
from tower.cluster.git.transfers import Transfers, despite_restarts
from tower.cluster.git.workspaces import RemoteWorkspaces
from tower.node.jobs import Limits, in_thread
from tower.node.local import LocalNode
from tower.node.repositories import history
from tower.node.repositories.interface import ScratchCheckout
from tower.node.workspaces.interface import Worktree
from tower.rules.tasks.records import FETCHED


class RemoteRepositories:
    """Only worktrees and checkouts are on the node. Branches are the engine's, so its own node answers for them."""

    def __init__(
        self, channel: Channel, home: LocalNode, transfers: Transfers, workspaces: RemoteWorkspaces
    ) -> None:
        self._channel = channel
        self._transfers = transfers
        self._workspaces = workspaces
        self._lent: set[str] = set()
        channel.on_fresh(lambda: channel.notify("worktrees.still_lent", sorted(self._lent)))
        own = home.repositories
        self.locate, self.tips, self.ref_stamp = own.locate, own.tips, own.ref_stamp
        self.measure, self.patch, self.authorship = own.measure, own.patch, own.authorship
        self.reachable, self.merged_tasks = own.reachable, own.merged_tasks
        self.squash, self.advance, self.shelve, self.delete = own.squash, own.advance, own.shelve, own.delete
        self.fetch, self.commit_for_push, self.push = own.fetch, own.commit_for_push, own.push

    async def merge_target(self, worktree: Worktree, into: str, limits: Limits) -> tuple[str, ...]:
        git, target = self._transfers.git(worktree.repository, limits), history.revision_of(into)
        if (commit := (await self.tips(worktree.repository, [target], limits)).get(target)) is None:
            raise history.no_target(git, into)

        async def merge() -> tuple[str, ...]:
            await self._transfers.send(git, [worktree.base, commit], [] if target == commit else [target])
            name = into.removeprefix(FETCHED)
            return tuple(await self._channel.call("worktrees.merge", worktree, name, commit, limits))

        conflicts = await despite_restarts(merge)
        # The engine now measures from the target, so another node must start from this merge.
        await self._workspaces.save(worktree, limits)
        return conflicts

    async def borrow_checkout(
        self, repository: str, commit: str, work_dir: str, limits: Limits
    ) -> ScratchCheckout:
        git = self._transfers.git(repository, limits)

        async def borrow() -> ScratchCheckout:
            exact = await git("rev-parse", "--verify", f"{commit}^{{commit}}")
            await self._transfers.send(git, [exact])
            real = await in_thread(os.path.realpath, work_dir)
            checkout: ScratchCheckout = await self._channel.call(
                "worktrees.borrow_checkout", repository, exact, real, limits
            )
            self._lent.add(checkout.path)
            return checkout

        return await despite_restarts(borrow)

    async def return_checkout(self, checkout: ScratchCheckout) -> None:
        """It does not wait, so that a check can leave a silent node."""
        self._lent.discard(checkout.path)
        self._channel.notify("worktrees.return_checkout", checkout.path)

    async def delete_checkouts(self, limits: Limits) -> None:
        await despite_restarts(lambda: self._channel.call("worktrees.delete_checkouts", limits))
