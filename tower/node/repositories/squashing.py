"""Turns each task's change into one commit on top of another.

Before 2.38, git can merge only in a checkout. One is borrowed, unless every change was made on the very tree
that it is to go on.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from tower.node.repositories.history import TRAILER
from tower.node.repositories.interface import Squash, Squashed
from tower.node.workspaces.git import Git, GitFailed, readable
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.tasks.inert import inert
from tower.text import one_line, plain

_MISREAD = re.compile(rf"^(?=[ \t]*{TRAILER}[ \t]*:|. -+ >8 -+$)", re.IGNORECASE | re.MULTILINE)
"""The start of a line that looks like the trailer, or like the scissors past which git looks for none."""


class Squasher:
    """Serves one request. `borrow` returns a git in a clean checkout of a commit."""

    def __init__(self, git: Git, borrow: Callable[[str], Awaitable[Git]]) -> None:
        self._git = git
        self._borrow = borrow
        self._checkout: Git | None = None
        self._checked_out: str | None = None
        """The tree in the checkout's index."""
        self._objects: dict[str, str] = {}

    async def squash(self, onto: str, changes: Sequence[Squash]) -> list[Squashed]:
        ends = [onto, *(end for change in changes for end in (change.base, change.tip))]
        self._objects = await self._git.resolve(
            [end + suffix for end in ends for suffix in ("", "^", "^{tree}")]
        )
        if (tree := self._tree_of(onto)) is None:
            raise WorkspaceError(f"{self._git.folder} has no commit {onto}")
        results = []
        for change in changes:
            results.append(result := await self._apply(change, onto, tree))
            onto, tree = result.commit or onto, result.tree or tree
        return results

    async def _apply(self, change: Squash, parent: str, parent_tree: str) -> Squashed:
        before, tree = self._tree_of(change.base), self._tree_of(change.tip)
        if before is None or tree is None:
            return Squashed(change.task, fault=f"its commits are no longer in {self._git.folder}")
        if before != parent_tree:
            checkout = await self._checkout_of(parent, parent_tree)
            self._checked_out = None
            try:
                await checkout(
                    "cherry-pick", "--no-commit", "--mainline=1", await self._as_one_commit(change, tree)
                )
            except GitFailed as error:
                conflicts = readable(await checkout.unmerged())
                return Squashed(change.task, conflicts=conflicts, fault=None if conflicts else str(error))
            tree = self._checked_out = await checkout("write-tree")
        if tree == parent_tree:
            return Squashed(change.task)
        return Squashed(change.task, await commit_as_user(self._git, tree, [parent], message(change)), tree)

    async def _checkout_of(self, commit: str, tree: str) -> Git:
        if self._checkout is None:
            # A resolution that the user once recorded is not one that anybody chose for this task.
            self._checkout = (await self._borrow(commit)).with_settings("rerere.enabled=false")
        elif self._checked_out != tree:
            await self._checkout("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)
        return self._checkout

    async def _as_one_commit(self, change: Squash, tree: str) -> str:
        if self._objects.get(f"{change.tip}^") == self._objects[change.base]:
            return self._objects[change.tip]
        return await self._git("commit-tree", "-p", self._objects[change.base], "-m", change.task, tree)

    def _tree_of(self, commit: str) -> str | None:
        return self._objects.get(f"{commit}^{{tree}}")


async def commit_as_user(git: Git, tree: str, parents: Sequence[str], text: str) -> str:
    options = (word for parent in parents for word in ("-p", parent))
    git = replace(git, as_user=True).with_settings("i18n.commitEncoding=UTF-8")
    try:
        return await git("commit-tree", "--no-gpg-sign", *options, tree, stdin=text.encode())
    except GitFailed:
        await _require_identity(git)
        raise


async def _require_identity(git: Git) -> None:
    try:
        for role in ("AUTHOR", "COMMITTER"):
            await git("var", f"GIT_{role}_IDENT")
    except GitFailed:
        fix = 'run `git config --global user.name "Your Name"`, and the same for `user.email`'
        raise WorkspaceError(f"git has no identity in {git.folder}; {fix}") from None


def message(change: Squash) -> str:
    """Return a commit's message, in which only the last line can be taken for Tower's trailer."""
    paragraphs = (one_line(change.title) or change.task, plain(change.report).strip())
    text = _MISREAD.sub("> ", inert("\n\n".join(filter(None, paragraphs))))
    return f"{text}\n\n{TRAILER}: {change.task}\n"
