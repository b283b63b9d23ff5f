"""Calls GitHub's API through `gh api`, about the repository that a remote names.

`gh` runs outside every checkout, and reads each request as JSON on its standard input. So it reads no setting
that an agent can write, and no text is taken for a flag, a file's name or a placeholder.
"""

import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from tower.node.github import queries
from tower.node.github.interface import GitHubError, GitHubFault, Remote
from tower.node.github.replies import Json, Reply
from tower.node.jobs import Job, JobResult, Limits, in_thread
from tower.node.workspaces import git
from tower.rules.briefing import scrubbed

Run = Callable[[Job], Awaitable[JobResult]]

LOG_IN_VARIABLES = (
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GH_HOST",
    "GH_CONFIG_DIR",
    "DBUS_SESSION_BUS_ADDRESS",  # leads to the keyring
)
"""How `gh` finds its token, also when git runs it as a credential helper."""
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "NO_COLOR": "1"}
_RAW = "--allow-escape-sequences"
"""Without it, a newer `gh` withholds a log that has colours, and names this flag. An older one lacks it."""
_ADDRESS = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>\w[\w.-]*)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<owner>\w[\w.-]*)/(?P<name>[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)
_SAME_HOST = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


@dataclass(frozen=True)
class Project:
    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.host}/{self.owner}/{self.name}"


def gh_environment(own: Mapping[str, str]) -> dict[str, str]:
    return scrubbed(own, LOG_IN_VARIABLES) | _QUIET


async def locate(run: Run, own: Mapping[str, str], remote: Remote, limits: Limits) -> Project:
    """Find the repository that a remote's URL names, seeing through an alias in ssh's settings."""
    environment = git.variables(remote.repository, git.git_environment(own))
    argv = (*git.command(remote.repository), "remote", "get-url", "--", remote.name)
    listed = await run(Job(argv, environment, limits, brief=True))
    if listed.code != 0:
        fix = f"run `git remote add {remote.name} URL`, or change `remote`"
        raise GitHubError(GitHubFault.SETUP, f"{remote.repository} has no remote {remote.name}; {fix}")
    if not (address := _ADDRESS.fullmatch(os.fsdecode(listed.stdout).strip())):
        # The URL is not shown, as it may hold a password.
        fix = "give it a URL that ends in HOST/OWNER/NAME, or change `remote`"
        raise GitHubError(GitHubFault.SETUP, f"the remote {remote.name} is not a repository on GitHub; {fix}")
    host = address["host"].lower()
    if "ssh" in (address["scheme"] or "ssh") and host != "github.com":
        settings = await run(Job(("ssh", "-G", address["host"]), scrubbed(own), limits))
        if real := re.search(rb"^hostname (\w[\w.-]*)$", settings.stdout, re.MULTILINE):
            host = real[1].decode()
    return Project(_SAME_HOST.get(host, host), address["owner"], address["name"])


def dig(data: Any, *path: str) -> Any:
    """Return what is at a path of keys, or `None` if a step on the way is."""
    for key in path:
        data = data and data.get(key)
    return data


@dataclass(frozen=True)
class Api:
    run: Run
    environment: Mapping[str, str]
    project: Project
    limits: Limits

    async def ask(self, query: str, **variables: object) -> Json:
        """Send GraphQL. A query that declares `$owner` and `$name` is given the project's."""
        if "$owner" in query:
            variables |= {"owner": self.project.owner, "name": self.project.name}
        request = json.dumps({"query": query, "variables": variables}, ensure_ascii=False)
        result = await self._call("graphql", "--input", "-", stdin=request.encode(errors="replace"))
        data = await in_thread(lambda: Reply.of(self.project.host, result).data())
        if "repository" in data and data["repository"] is None:
            fix = "check the remote's URL, and that gh's account can see it"
            raise GitHubError(GitHubFault.SETUP, f"{self.project} was not found; {fix}")
        return data

    async def pages(self, query: str, path: tuple[str, ...], **variables: object) -> tuple[Json, list[Json]]:
        """Follow the connection at `path` to its end. Returns the last reply's data, and every page's nodes."""
        nodes: list[Json] = []
        cursors: list[str | None] = [None]
        while True:
            data = await self.ask(query, after=cursors[-1], **variables)
            nodes += filter(None, dig(data, *path, "nodes") or ())
            if not dig(data, *path, "pageInfo", "hasNextPage"):
                return data, nodes
            if (cursor := dig(data, *path, "pageInfo", "endCursor")) in cursors:
                raise GitHubError(GitHubFault.UNAVAILABLE, f"{self.project.host} sent the same page twice")
            cursors.append(cursor)

    async def job_log(self, job: int) -> bytes:
        """Return the log of a job of GitHub Actions, or nothing if it has expired or cannot be had.

        Logs come from another host, which a firewall may block for good. So a failure is an outage only if the API
        is down too.
        """
        for _ in range(2):
            try:
                return await self._job_log(job)
            except GitHubError as error:
                if error.fault is not GitHubFault.UNAVAILABLE:
                    raise
            await self.ask(queries.REPOSITORY_ID)
        return b""

    async def _job_log(self, job: int) -> bytes:
        path = f"repos/{self.project.owner}/{self.project.name}/actions/jobs/{job:d}/logs"
        result = await self._call(path)
        if _RAW.encode() in result.stderr:
            result = await self._call(_RAW, path)
        reply = await in_thread(Reply.of, self.project.host, result)
        if reply.status == HTTPStatus.OK and result.code == 0:
            return reply.body
        failure = reply.failure()
        if 400 <= reply.status < 500 and failure.fault is not GitHubFault.RATE_LIMITED:
            return b""
        raise failure

    async def _call(self, *arguments: str, stdin: bytes = b"") -> JobResult:
        argv = ("gh", "api", "--hostname", self.project.host, "--include", *arguments)
        return await self.run(Job(argv, self.environment, self.limits, stdin=stdin, whole_stdout=True))
