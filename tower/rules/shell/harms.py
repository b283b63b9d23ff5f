"""The destructive steps of a command, as far as its text shows them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class _Located:
    program: str
    folders: tuple[str, ...]
    """Where it may run, the likeliest first."""


@dataclass(frozen=True)
class Delete(_Located):
    path: str
    recursive: bool
    names: tuple[str, ...] | None = None
    """Globs for what `find` chooses under the path. One with a slash is for a whole path."""
    spares_git: bool = False


@dataclass(frozen=True)
class Overwrite(_Located):
    source: str
    target: str
    """A file, or the folder that the source is put in."""
    moves: bool = False


@dataclass(frozen=True)
class Discard(_Located):
    """Git drops or stashes uncommitted work."""

    pathspecs: tuple[str, ...] = ()
    """With none, the whole checkout."""
    unstaged: bool = True
    staged: bool = True
    untracked: bool = False
    ignored: bool = False
    enters_folders: bool = True
    """It reaches into folders that hold no tracked file."""
    excluded: tuple[str, ...] = ()
    unless_revision: str | None = None
    """If this word names a commit, it is no path, and nothing is discarded."""
    in_submodules: bool = False
    """It acts on each submodule, and not on the checkout itself."""


@dataclass(frozen=True)
class MoveBranch(_Located):
    branch: str | None
    """`None` for the one that is checked out."""
    to: str | None
    """`None` if it is deleted."""
    after_checking_out: str | None = None
    """What an earlier step gave to `git checkout`, which may be a branch or a path."""


@dataclass(frozen=True)
class ForcePush(_Located):
    remote: str
    ref: str
    deletes: bool = False


@dataclass(frozen=True)
class Unclear(_Located):
    """It is destructive, and the text does not show to what."""

    what: str


Harm = Delete | Overwrite | Discard | MoveBranch | ForcePush | Unclear
