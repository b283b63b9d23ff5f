"""Moves commits between the engine's repositories and one node's clones of them."""

import asyncio
import logging
import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from tower.cluster.channel import Channel, NodeRestarted
from tower.cluster.git import filters, spool
from tower.cluster.git.clones import Likeness
from tower.node.jobs import Limits, in_thread
from tower.node.local import LocalNode
from tower.node.repositories import branches, bundles
from tower.node.repositories.bundles import Holdings
from tower.node.repositories.history import COMMIT
from tower.node.workspaces.git import Git, GitFailed, plain_errors
from tower.node.workspaces.interface import WorkspaceError

log = logging.getLogger("tower.bundles")

_T = TypeVar("_T")
_IDENTITY = re.compile(r"(.*) <(.*)>")


async def despite_restarts(step: Callable[[], Awaitable[_T]]) -> _T:
    """Take a step again from its start whenever the node's process turns out to be a new one."""
    while True:
        with suppress(NodeRestarted), plain_errors():
            return await step()


class Transfers:
    """Each method raises `NodeRestarted` if the node has forgotten the transfer, and can then be repeated."""

    def __init__(self, channel: Channel, home: LocalNode) -> None:
        self._channel = channel
        self._home = home
        self._sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def git(self, repository: str, limits: Limits) -> Git:
        return self._home.workspaces.git(limits).at(repository)

    async def send(self, git: Git, commits: Sequence[str], refs: Sequence[str] = ()) -> None:
        """Give the clone some commits and refs, and the commit that the operator has checked out.

        Raises:
            WorkspaceError: if the node lacks a filter that their files need.
        """
        call, repository = self._channel.call, git.folder
        # One at a time, so that what several tasks need is sent once, and no ref goes backwards.
        async with self._sending[repository]:
            likeness = await _likeness(git, refs)
            wanted = [*filter(None, [likeness.head]), *likeness.refs.values(), *commits]
            missing, holdings = await call("clones.lacking", repository, [*dict.fromkeys(wanted)], git.limits)
            if missing:
                await self._upload(git, missing, holdings)
            await call("clones.imitate", repository, likeness, git.limits)
        await self._require_filters(
            git, [*dict.fromkeys((*commits, *filter(None, map(likeness.refs.get, refs))))]
        )

    async def fetch(self, git: Git, commit: str, shared: Sequence[str]) -> None:
        """Bring a commit from the node, and check its objects. No ref moves.

        Args:
            shared: commits that both sides may have.
        """
        name = self._channel.name
        if not COMMIT.fullmatch(commit):
            raise WorkspaceError(f"the node {name} named no commit")
        with suppress(GitFailed):
            await bundles.require_whole(git, commit)
            return
        try:
            await self._download(git, commit, Holdings(await bundles.present(git, shared)))
            await bundles.require_whole(git, commit)
        except GitFailed as error:
            raise WorkspaceError(
                f"its work stays in the clone on the node {name}, as {commit}, "
                f"since it could not be taken: {error}"
            ) from None

    async def _require_filters(self, git: Git, commits: Sequence[str]) -> None:
        if needed := await filters.needed(git, commits):
            running, clone = await self._channel.call("clones.filters", git.folder, commits, git.limits)
            if lacking := needed - running:
                raise filters.refusal(lacking, self._channel.name, clone)

    async def _upload(self, git: Git, commits: Sequence[str], holdings: Holdings) -> None:
        call, repository = self._channel.call, git.folder
        async with spool.temporary_file(git.jobs) as file:
            try:
                size = await bundles.write(git, file, commits, holdings)
            except GitFailed as error:
                raise await _unsendable(git, error) from None
            shallow = await in_thread(bundles.shallow_commits, repository)
            with self._on_the_node() as bundle:
                for offset in range(0, size, spool.CHUNK):
                    await call("clones.put", bundle, offset, await spool.read(file, offset))
                await call("clones.receive", repository, bundle, commits, shallow, git.limits)
        log.info("sent a bundle of %d bytes to the node %s", size, self._channel.name)

    async def _download(self, git: Git, commit: str, holdings: Holdings) -> None:
        call = self._channel.call
        async with spool.temporary_file(git.jobs) as file:
            with self._on_the_node() as bundle:
                size = await call("clones.pack", git.folder, bundle, commit, holdings, git.limits)
                for offset in range(0, size, spool.CHUNK):
                    await spool.append(file, await call("clones.get", bundle, offset))
            await bundles.read_checked(git, file)
        log.info("fetched a bundle of %d bytes from the node %s", size, self._channel.name)

    @contextmanager
    def _on_the_node(self) -> Iterator[str]:
        """Name a bundle, which the node keeps for as long as this lasts."""
        bundle = os.urandom(8).hex()
        try:
            yield bundle
        finally:
            self._channel.notify("clones.discard", bundle)


async def _likeness(git: Git, refs: Sequence[str]) -> Likeness:
    if branch := await branches.current(git):
        refs = [*refs, f"refs/heads/{branch}"]
    found = await git.resolve(["HEAD", *refs])
    try:
        author = await replace(git, as_user=True).with_settings("user.useConfigOnly=true")(
            "var", "GIT_AUTHOR_IDENT"
        )
    except GitFailed:  # the operator has no name either
        author = await git("var", "GIT_AUTHOR_IDENT")
    name, email = _IDENTITY.findall(author)[0]
    return Likeness(found.pop("HEAD", None), found, name, email)


async def _unsendable(git: Git, error: GitFailed) -> WorkspaceError:
    if await git.lookup("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"):
        return WorkspaceError(
            f"{git.folder} is a partial clone, and lacks files that a node needs; "
            "clone it again without `--filter` (`--depth` is fine), or remove the pipeline's `nodes`"
        )
    return WorkspaceError(f"the commits of {git.folder} could not be bundled: {error}")
