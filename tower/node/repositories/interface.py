"""What the engine asks of a node about a repository's branches.

A repository is named by the root of its checkout. Every request can be cancelled, and can be repeated after
a cancellation or a crash. A failure raises `WorkspaceError`, whose message is for the operator.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from tower.node.jobs import Limits
from tower.node.workspaces.interface import Worktree


@dataclass(frozen=True)
class CurrentBranch:
    repository: str
    branch: str | None
    """The branch that is checked out, or is being rebased or bisected. `None` for any other detached HEAD."""


@dataclass(frozen=True)
class Measurement:
    """A branch's own change: the difference from `base` to `tip`."""

    base: str
    """The newest commit of the target that the branch holds."""
    tip: str
    tree: str
    """The tree of `tip`."""
    files: tuple[str, ...]
    """A renamed file is there under both names. Bytes that are not UTF-8 are replaced."""
    added: int
    removed: int


@dataclass(frozen=True)
class Patch:
    text: str
    is_cut: bool
    """It was too long, and its end is left out."""


@dataclass(frozen=True)
class Squash:
    """One commit to make, of the difference from `base` to `tip`. To undo commit C, they are `C` and `C^`."""

    task: str
    base: str
    tip: str
    title: str
    report: str = ""


@dataclass(frozen=True)
class Squashed:
    """With no commit, no conflicts and no fault, the change was there already."""

    task: str
    commit: str | None = None
    tree: str | None = None
    conflicts: tuple[str, ...] = ()
    fault: str | None = None
    """Why git could not try it, as when its commits are gone."""


class AdvanceResult(StrEnum):
    ADVANCED = "advanced"
    """The target holds the new commit, through this request or an earlier one."""
    MOVED = "moved"
    """The target is not where the caller saw it, or is gone."""
    HELD = "held"
    """The operator's files, git operation or lock is in the way. Nothing was changed; try again later."""


@dataclass(frozen=True)
class Advance:
    result: AdvanceResult
    detail: str | None = None
    """What holds it and what to do, as a sentence."""
    files: tuple[str, ...] = ()
    """The files in the way."""


@dataclass(frozen=True)
class ScratchCheckout:
    path: str
    work_dir: str
    """The real path, in it, of the folder that was asked for."""


class Repositories(Protocol):
    """`branch` and `into` are short names, such as `main`. A `ref` is a full name, such as `refs/heads/main`.

    A target that is only read may also be the ref of a fetched branch.
    """

    async def locate(self, folder: str, limits: Limits) -> CurrentBranch:
        """Find the repository that holds a folder."""

    async def tips(self, repository: str, refs: Sequence[str], limits: Limits) -> dict[str, str]:
        """Return the commit of each of these refs that exists."""

    async def ref_stamp(self, repository: str, refs: Sequence[str]) -> str:
        """Return a value that differs whenever `tips` would. It starts no process, so it may be polled."""

    async def measure(self, repository: str, branch: str, into: str, limits: Limits) -> Measurement | None:
        """Measure a branch against its target, which may also be a commit. `None` if the branch is gone."""

    async def patch(self, repository: str, base: str, tip: str, limits: Limits) -> Patch:
        """Return a unified diff. With no engine, use `patches.read_patch`."""

    async def squash(
        self, repository: str, onto: str, changes: Sequence[Squash], limits: Limits
    ) -> list[Squashed]:
        """Commit each change on top of the last that applied, starting from the commit `onto`.

        No ref moves. There is one result for each change, in order. A repeat may give other commits.
        """

    async def advance(self, repository: str, into: str, old: str, new: str, limits: Limits) -> Advance:
        """Move a target from `old` to its descendant `new`, along with the checkout that has it, if any.

        Once the move has begun it runs to its end, whatever happens to the request or the engine.
        """

    async def reachable(self, repository: str, into: str, commits: Sequence[str], limits: Limits) -> set[str]:
        """Return those of the commits that the target holds."""

    async def authorship(self, repository: str, base: str, tip: str, limits: Limits) -> list[str]:
        """Return the author, date and subject, which a rebase keeps, of each commit from `tip` back to `base`.

        Merges, and what they brought in, are left out.
        """

    async def merged_tasks(
        self, repository: str, into: str, since: Sequence[str], limits: Limits
    ) -> dict[str, str]:
        """Return, by task, the target's commits that have a `Tower-Task` trailer.

        Args:
            since: commits, such as the tasks' bases. The history that all of them share is not searched.
        """

    async def merge_target(self, worktree: Worktree, into: str, limits: Limits) -> tuple[str, ...]:
        """Merge the target into an open worktree, and return the files that conflict.

        Those are left for the agent. It need only edit them, since closing the worktree concludes the merge.
        """

    async def fetch(
        self, repository: str, remote: str, branches: Sequence[str], limits: Limits
    ) -> dict[str, str]:
        """Copy a remote's branches to their `fetched_ref`, and return the commit of each that it has."""

    async def commit_for_push(self, repository: str, change: Squash, head: str | None, limits: Limits) -> str:
        """Return a commit with the tree of a change's `tip`, and with only its `base` and `head` as history.

        `head` is where the branch is on the remote. It is itself returned if it will do. No ref moves.
        """

    async def push(self, repository: str, remote: str, commit: str, branch: str, limits: Limits) -> None:
        """Create a remote's branch, or move it forward. It is never forced."""

    async def shelve(self, repository: str, branch: str, ref: str, limits: Limits) -> None:
        """Keep a branch's commits on a ref, and delete the branch as `delete` does."""

    async def delete(self, repository: str, refs: Mapping[str, str | None], limits: Limits) -> None:
        """Delete each ref, if it is at the commit given for it or none is given. A checked-out branch stays."""

    async def borrow_checkout(
        self, repository: str, commit: str, work_dir: str, limits: Limits
    ) -> ScratchCheckout:
        """Lend a checkout that holds a commit and no other file. It is the caller's until it is returned.

        Args:
            work_dir: a folder. If it is in the repository, the result has the same place in the checkout.
        """

    async def return_checkout(self, checkout: ScratchCheckout) -> None:
        """Let a checkout be used again. An engine's exit returns all of them."""

    async def delete_checkouts(self, limits: Limits) -> None:
        """Delete the scratch checkouts that are not lent, for when no more checks are expected."""
