"""What the engine asks of a node about worktrees and checkouts.

A worktree is named by its itinerary's id. Every request can be cancelled, which ends its commands,
and can be repeated after a cancellation or a crash. Requests for different worktrees run side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tower.node.jobs import Limits


class WorkspaceError(Exception):
    """A request failed. The message is for the operator."""


class DiskFull(WorkspaceError):
    """A request failed because the disk of a cluster's node is full. Nothing is lost, and it can be repeated."""


@dataclass(frozen=True)
class Worktree:
    id: str
    repository: str
    branch: str
    base: str
    """The commit that the work is measured from. The branch starts there, unless it exists already."""
    was_opened: bool
    """Whether the engine has ever seen it opened. If not, its folder holds nobody's work."""
    title: str
    """The subject of Tower's commit of what is left uncommitted."""
    keeps_branch: bool = False
    """The branch has earlier work or will have later work, so closing never deletes it."""
    into: str | None = None
    """The branch that the work is for. What is merged from there is no part of the work."""


@dataclass(frozen=True)
class StartingPoint:
    repository: str
    commit: str


@dataclass(frozen=True)
class OpenedWorktree:
    path: str
    work_dir: str
    """The real path at which the agent works."""
    is_new: bool
    """Whether this request checked it out."""


@dataclass(frozen=True)
class ClosedWorktree:
    has_branch: bool
    """False if the branch was deleted, for having no work."""
    fault: str | None = None
    """Why the folder stays, or why the work on the branch is unfinished."""
    is_unfinished: bool = False
    """The fault only says that the work is unfinished."""


@dataclass(frozen=True)
class IndexState:
    cursor: str
    has_unmerged_paths: bool


class Workspaces(Protocol):
    async def starting_point(
        self, work_dir: str, source: Worktree | None, revisions: Sequence[str], limits: Limits
    ) -> StartingPoint:
        """Find the repository that holds a folder, and the commit that a new worktree starts from.

        Args:
            source: a worktree whose present contents are the start, if it is still open.
            revisions: otherwise, the first of these that exists.
        """

    async def open(self, worktree: Worktree, work_dir: str, limits: Limits) -> OpenedWorktree:
        """Check out a worktree, unless it is already there.

        Args:
            work_dir: an agent's folder. If it is in the repository, the result has the same place in the
                worktree.
        """

    async def begin_setup(self, worktree: Worktree, limits: Limits, *, is_new: bool) -> None:
        """Treat what changes in a worktree from now on as made by `setup`, and so as no part of the work."""

    async def end_setup(self, worktree: Worktree, limits: Limits) -> None:
        """Record what `setup` changed, if it was begun. Later changes are work."""

    async def copy_files(
        self, repository: str, folder: str, patterns: Sequence[str], limits: Limits, *, keep_out: bool = False
    ) -> list[str]:
        """Copy a checkout's untracked files that match into one of its worktrees, and return their names.

        Args:
            keep_out: closing the worktree removes them from every commit that an agent has put them in.
        """

    async def shortcomings(self, folder: str) -> list[str]:
        """Describe what a worktree still lacks of the operator's checkout, such as a submodule's files."""

    async def tree(self, worktree: Worktree, limits: Limits) -> str | None:
        """Return the tree that closing a worktree now would commit, or `None` if it is not open."""

    async def save(self, worktree: Worktree, limits: Limits) -> None:
        """Make a worktree's contents outlast its node, and leave the worktree as it is.

        Another host puts them on the branch in the engine's repository, in place of what it last saved.
        """

    async def set_aside(self, worktree: Worktree, side_branch: str, limits: Limits) -> bool:
        """Delete a worktree whose itinerary has left the node, and return whether it had unsaved work.

        Only such work makes the side branch, in the engine's repository. The worktree's own branch stays as
        it is. If any work would be lost, this raises and the folder stays.
        """

    async def close(self, worktree: Worktree, limits: Limits) -> ClosedWorktree:
        """Commit a worktree's contents to its branch and delete the folder.

        If any work would be lost, the folder stays and the result has a fault. Work that is left in the
        middle of a git operation, or that adds conflict markers, is committed and has a fault too.
        """

    async def assume_unchanged(self, checkout: str, paths: Sequence[str], limits: Limits) -> None:
        """Tell git not to look at those of the paths that it tracks."""

    async def notice_changes(self, checkout: str, limits: Limits) -> None:
        """Undo every `assume_unchanged` in a checkout."""

    async def index_state(
        self, checkout: str, cursor: str | None, limits: Limits, *, wait: bool
    ) -> IndexState | None:
        """Say whether a checkout has unmerged paths, if its index has changed since the cursor.

        Returns `None` if the folder is not a checkout, or if nothing has changed and `wait` is false.
        """

    async def delete_leftovers(self) -> None:
        """End the jobs of an earlier engine, and finish deleting the worktrees that it had closed."""
