"""GitHub through this machine's `gh`. The methods are documented in `interface.GitHub`."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tower.node.github import checks, queries
from tower.node.github.api import Api, Project, Run, dig, gh_environment, locate
from tower.node.github.interface import (
    LONGEST_BODY,
    LONGEST_TITLE,
    GitHubError,
    GitHubFault,
    Proposal,
    Remote,
)
from tower.node.github.replies import Json
from tower.node.jobs import Limits, in_thread
from tower.rules.tasks.hosted import ChangeRequest, Checks, FailedCheck, PullState, PullStatus, ReviewComment

PAGE = 50
"""Pull requests in one call. GitHub gives up on a query after 10 s, and working out conflicts is slow."""
_MOST_LOGS = 5
_CHECKS = {None: Checks.NONE, "SUCCESS": Checks.PASSING, "FAILURE": Checks.FAILING, "ERROR": Checks.FAILING}


@dataclass(frozen=True)
class RemoteAccess:
    project: Project
    login: str
    can_push: bool
    is_archived: bool


class LocalGitHub:
    def __init__(self, run: Run, environment: Mapping[str, str]) -> None:
        self._run = run
        self._environment = environment

    async def access(self, remote: Remote, limits: Limits) -> RemoteAccess:
        """Say who `gh` is to the remote's host, and what they may do there."""
        async with self._api(remote, limits) as api:
            data = await api.ask(queries.ACCESS)
            # An app's token has no permission to show.
            can_push = data["repository"]["viewerPermission"] not in ("READ", "TRIAGE")
            return RemoteAccess(
                api.project, data["viewer"]["login"], can_push, data["repository"]["isArchived"]
            )

    async def find(self, remote: Remote, branch: str, limits: Limits) -> PullStatus | None:
        async with self._api(remote, limits) as api:
            return await _find(api, branch)

    async def open(self, remote: Remote, proposal: Proposal, limits: Limits) -> PullStatus:
        async with self._api(remote, limits) as api:
            fields = {
                "repositoryId": (await api.ask(queries.REPOSITORY_ID))["repository"]["id"],
                "headRefName": proposal.branch,
                "baseRefName": proposal.into,
                **_text(proposal.title, proposal.body),
            }
            try:
                return _status(
                    (await api.ask(queries.OPEN, input=fields))["createPullRequest"]["pullRequest"]
                )
            except GitHubError as error:
                found = await _find(api, proposal.branch) if error.fault is GitHubFault.REFUSED else None
                if found is None or found.state is not PullState.OPEN:
                    raise
                return found

    async def describe(self, remote: Remote, number: int, title: str, body: str, limits: Limits) -> None:
        async with self._api(remote, limits) as api:
            if not (pull := (await api.ask(queries.PULL, number=number))["repository"]["pullRequest"]):
                raise GitHubError(GitHubFault.REFUSED, f"{api.project} has no pull request {number}")
            await api.ask(queries.DESCRIBE, input={"pullRequestId": pull["id"], **_text(title, body)})

    async def close(self, remote: Remote, number: int, limits: Limits) -> PullStatus | None:
        async with self._api(remote, limits) as api:
            pull = (await api.ask(queries.PULL, number=number))["repository"]["pullRequest"]
            if pull and pull["state"] == "OPEN":
                pull = (await api.ask(queries.CLOSE, id=pull["id"]))["closePullRequest"]["pullRequest"]
            return _status(pull) if pull else None

    async def follow(self, remote: Remote, numbers: Sequence[int], limits: Limits) -> dict[int, PullStatus]:
        found: list[Json] = []
        async with self._api(remote, limits) as api:
            for start in range(0, len(numbers), PAGE):
                page = numbers[start : start + PAGE]
                data = await api.ask(queries.follow(page))
                found += filter(None, (data["repository"][f"n{number}"] for number in page))
            return {pull["number"]: _status(pull) for pull in found}

    async def failed_checks(self, remote: Remote, commit: str, limits: Limits) -> list[FailedCheck]:
        async with self._api(remote, limits) as api:
            path = ("repository", "object", "statusCheckRollup", "contexts")
            failed = checks.failed((await api.pages(queries.CHECKS, path, commit=commit))[1])
            jobs = [each["databaseId"] for each in failed if checks.has_log(each)][:_MOST_LOGS]
            logs = {job: await api.job_log(job) for job in jobs}
            return await in_thread(
                lambda: [checks.failed_check(each, logs.get(each.get("databaseId"), b"")) for each in failed]
            )

    async def reviews(self, remote: Remote, ids: Sequence[str], limits: Limits) -> list[ChangeRequest]:
        async with self._api(remote, limits) as api:
            return [review for id in ids if (review := await _review(api, id))]

    @asynccontextmanager
    async def _api(self, remote: Remote, limits: Limits) -> AsyncIterator[Api]:
        try:
            project = await locate(self._run, self._environment, remote, limits)
            yield Api(self._run, gh_environment(self._environment), project, limits)
        except OSError as error:
            raise GitHubError(GitHubFault.UNAVAILABLE, f"gh could not be run: {error}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise GitHubError(GitHubFault.UNAVAILABLE, f"GitHub's reply is incomplete: {error!r}") from error


async def _find(api: Api, branch: str) -> PullStatus | None:
    _, pulls = await api.pages(queries.FIND, ("repository", "pullRequests"), branch=branch)
    own = (_status(pull) for pull in pulls if not pull["isCrossRepository"])
    return max(own, key=lambda pull: (pull.state is PullState.OPEN, pull.number), default=None)


async def _review(api: Api, id: str) -> ChangeRequest | None:
    data, comments = await api.pages(queries.REVIEW, ("node", "comments"), id=id)
    if not (review := data["node"]):
        return None
    lines = (
        ReviewComment(each["path"], each["line"] or each["originalLine"], each["body"]) for each in comments
    )
    return ChangeRequest(
        id, dig(review, "author", "login") or "ghost", review["url"], review["body"], tuple(lines)
    )


def _text(title: str, body: str) -> dict[str, str]:
    return {"title": title[:LONGEST_TITLE], "body": body[:LONGEST_BODY]}


def _status(pull: Json) -> PullStatus:
    head = pull["headRefOid"]
    commits = [each["commit"] for each in pull["commits"]["nodes"] if each["commit"]["oid"] == head]
    rollup = dig(commits[0], "statusCheckRollup", "state") if commits else "PENDING"
    reviews = dig(pull, "latestOpinionatedReviews", "nodes") or ()
    return PullStatus(
        pull["number"],
        pull["url"],
        PullState(pull["state"].lower()),
        head,
        _CHECKS.get(rollup, Checks.PENDING),
        pull["mergeable"] == "CONFLICTING",
        tuple(each["id"] for each in reviews if each["state"] == "CHANGES_REQUESTED"),
        dig(pull, "mergeCommit", "oid"),
    )
