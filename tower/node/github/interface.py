"""What the engine asks of a node about pull requests.

Every request can be cancelled, and can be repeated after a cancellation or a crash. None waits or tries again:
a failure raises `GitHubError`, which says whether and when to.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from tower.node.jobs import Limits
from tower.rules.tasks.hosted import ChangeRequest, FailedCheck, PullStatus

LONGEST_TITLE = 256
LONGEST_BODY = 65_536
"""In characters. GitHub refuses more."""


class GitHubFault(StrEnum):
    RATE_LIMITED = "rate_limited"
    """Ask nothing for `retry_after` seconds."""
    UNAVAILABLE = "unavailable"
    """An outage, a timeout or a garbled reply. What was asked may have been done; ask again later."""
    SETUP = "setup"
    """`gh`, its log-in or the remote needs the operator. No request will work until then."""
    REFUSED = "refused"
    """GitHub will not do this one thing, such as open a pull request that has no commits."""


class GitHubError(Exception):
    """Its message is one line for the operator, with the fix if there is one."""

    def __init__(self, fault: GitHubFault, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after


@dataclass(frozen=True)
class Remote:
    repository: str
    """The root of a checkout."""
    name: str
    """One of its remotes, such as `origin`."""


@dataclass(frozen=True)
class Proposal:
    """The title and body reach GitHub as they are, and it acts on their mentions and closing keywords."""

    branch: str
    """Its name on the remote, where it has been pushed."""
    into: str
    title: str
    body: str


class GitHub(Protocol):
    async def find(self, remote: Remote, branch: str, limits: Limits) -> PullStatus | None:
        """Return the open pull request from a branch of the remote, or else its newest. A fork's does not count."""

    async def open(self, remote: Remote, proposal: Proposal, limits: Limits) -> PullStatus:
        """Open a pull request, or return the one that is open for the branch.

        GitHub allows a second once the first is closed or merged, so after a crash call `find` first.
        """

    async def describe(self, remote: Remote, number: int, title: str, body: str, limits: Limits) -> None:
        """Replace a pull request's title and body."""

    async def close(self, remote: Remote, number: int, limits: Limits) -> PullStatus | None:
        """Close a pull request if it is open. Returns its status, which may be merged, or `None` if it is gone."""

    async def follow(self, remote: Remote, numbers: Sequence[int], limits: Limits) -> dict[int, PullStatus]:
        """Return the status of each, in one call for each page of them. One that GitHub has deleted is left out."""

    async def failed_checks(self, remote: Remote, commit: str, limits: Limits) -> list[FailedCheck]:
        """Return the check runs and commit statuses that have failed on a commit."""

    async def reviews(self, remote: Remote, ids: Sequence[str], limits: Limits) -> list[ChangeRequest]:
        """Return the reviews that `PullStatus.change_requests` names, with their comments on lines."""
