"""What GitHub says of a pull request, as plain data."""

from dataclasses import dataclass
from enum import StrEnum


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    """By a merge, a squash or a rebase."""
    CLOSED = "closed"


class Checks(StrEnum):
    NONE = "none"
    PENDING = "pending"
    PASSING = "passing"
    FAILING = "failing"


@dataclass(frozen=True)
class PullStatus:
    number: int
    url: str
    state: PullState
    head: str
    """The commit that `checks` and `conflicts` are about. For a moment after a push, it is still the old one."""
    checks: Checks = Checks.NONE
    conflicts: bool = False
    """False too while GitHub has yet to work it out."""
    change_requests: tuple[str, ...] = ()
    """The ids of the reviews that request changes, by people with write access.

    A push does not withdraw one. It stands until its author reviews again, or it is dismissed.
    """
    merge_commit: str | None = None


@dataclass(frozen=True)
class FailedCheck:
    """What the project's own CI said. Like the output of `verify`, it is quoted, and marks no task."""

    name: str
    url: str | None
    text: str
    """Its summary, its annotations and the end of its log, as far as it has them."""


@dataclass(frozen=True)
class ReviewComment:
    path: str
    line: int | None
    body: str


@dataclass(frozen=True)
class ChangeRequest:
    """All of it is text that a stranger could have written."""

    id: str
    author: str
    url: str
    body: str
    comments: tuple[ReviewComment, ...] = ()
