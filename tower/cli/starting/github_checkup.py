"""Whether `gh`, its log-in and each remote are fit for the pipelines that use GitHub. Nothing there is changed."""

import asyncio
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tower.cli.starting.git import ask_git
from tower.factory.model import Factory, Pipeline
from tower.node.github.api import LOG_IN_VARIABLES, gh_environment, locate
from tower.node.github.interface import GitHubError, GitHubFault, Remote
from tower.node.github.local import LocalGitHub
from tower.node.jobs import Job, JobResult, Limits
from tower.node.repositories.remotes import LIST_SETTINGS, credentials, unsafe_settings
from tower.node.workspaces import git
from tower.process.record import CANNOT_START
from tower.rules.briefing import scrubbed
from tower.text import one_line

_OLDEST = (2, 23)
_LIMITS = Limits(20)
_NO_SUCH_REF = 2
"""An exit code of `git ls-remote --exit-code`."""


@dataclass
class GitHubCheck:
    version: str | None = None
    """Of `gh`."""
    ready: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_github(factory: Factory) -> GitHubCheck | None:
    """Returns `None` for a factory that has no use for `gh`."""
    pipelines = [each for each in factory.pipelines.values() if each.pushes_to or _lists_with_gh(each)]
    return asyncio.run(_check(factory, pipelines)) if pipelines else None


async def _check(factory: Factory, pipelines: list[Pipeline]) -> GitHubCheck:
    printed = await _run(Job(("gh", "--version"), gh_environment(os.environ), _LIMITS))
    found = re.search(r"(\d+)\.(\d+)[.\d]*", printed.stdout.decode(errors="replace"))
    check = GitHubCheck(found[0] if found else None)
    if not found or (int(found[1]), int(found[2])) < _OLDEST:
        state = f"this is gh {check.version}" if found else "gh was not found"
        check.faults.append(f"{state}; install GitHub's CLI, {'.'.join(map(str, _OLDEST))} or later")
        return check
    check.ready.append(f"gh {check.version}")
    for pipeline in pipelines:
        folder = factory.agents[pipeline.entry].work_dir
        root = ask_git(folder, "rev-parse", "--show-toplevel") or str(folder)
        remote = Remote(root, pipeline.pushes_to or "origin")
        if _lists_with_gh(pipeline):
            await _check_source(check, pipeline, remote)
        if pipeline.pushes_to:
            await _check_remote(check, pipeline, remote)
    return check


def _lists_with_gh(pipeline: Pipeline) -> bool:
    return pipeline.source is not None and pipeline.source.command[0] == "gh"


async def _check_source(check: GitHubCheck, pipeline: Pipeline, remote: Remote) -> None:
    """A source gets only the variables that it names, so it may lack a log-in that the operator has."""
    assert pipeline.source is not None
    own = scrubbed(os.environ, pipeline.source.env_from) | dict(pipeline.source.env)
    host = own.get("GH_HOST", "github.com")
    with suppress(GitHubError):
        host = (await locate(_run, os.environ, remote, _LIMITS)).host
    if (await _run(Job(("gh", "auth", "token", "--hostname", host), gh_environment(own), _LIMITS))).code:
        withheld = [name for name in LOG_IN_VARIABLES if name in os.environ and name not in own]
        other = f", or add {' or '.join(withheld)} to the source's `env_from`" if withheld else ""
        fix = f"run `gh auth login --hostname {host}`{other}"
        check.warnings.append(f"{pipeline.name}: its source's gh has no log-in for {host}; {fix}")


async def _check_remote(check: GitHubCheck, pipeline: Pipeline, remote: Remote) -> None:
    try:
        access = await LocalGitHub(_run, os.environ).access(remote, _LIMITS)
    except GitHubError as error:
        if error.fault is GitHubFault.SETUP:
            check.faults.append(f"{pipeline.name}: {error}")
        else:
            check.warnings.append(f"{pipeline.name}: {remote.name} could not be checked, as {error}")
        return
    if access.is_archived:
        fault: str | None = f"{access.project} is archived; unarchive it, or change `remote`"
    elif not access.can_push:
        fault = f"{access.login} cannot push to {access.project}; get write access, or change `remote`"
    else:
        fault = await _git_fault(
            remote, pipeline.into or ask_git(Path(remote.repository), "branch", "--show-current")
        )
    if fault:
        check.faults.append(f"{pipeline.name}: {fault}")
    else:
        check.ready.append(f"{pipeline.name}: pull requests go to {access.project}, as {access.login}")


async def _git_fault(remote: Remote, into: str | None) -> str | None:
    """Git has a log-in of its own, which may not be `gh`'s."""
    environment = git.variables(remote.repository, git.git_environment(os.environ) | credentials(os.environ))
    settings = await _run(Job((*git.command(remote.repository), *LIST_SETTINGS), environment, _LIMITS))
    if fault := unsafe_settings(os.fsdecode(settings.stdout)):
        return fault
    fix = "run `gh auth setup-git`, or load your key into ssh-agent"
    target = f"refs/heads/{into}" if into else "HEAD"
    for verb, *arguments in (
        ("ls-remote", "--exit-code", "--", remote.name, target),
        (
            "push",
            "--dry-run",
            "--no-verify",
            "--recurse-submodules=no",
            "--",
            remote.name,
            "HEAD:refs/heads/tower/doctor",
        ),
    ):
        done = await _run(Job((*git.command(remote.repository), verb, *arguments), environment, _LIMITS))
        if verb == "ls-remote" and done.code == _NO_SUCH_REF:
            return f"{remote.name} has no branch {into or 'at all'}; push it, or change `into`"
        if done.code != 0:
            said = "it timed out" if done.timed_out else one_line(done.stderr.decode(errors="replace"), 300)
            return f"`git {verb}` fails on {remote.name} ({said}); {fix}"
    return None


async def _run(job: Job) -> JobResult:
    """Run a job with no engine. In a session of its own, it cannot ask the terminal for a password."""
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            job.argv,
            input=job.stdin,
            env=job.environment,
            cwd=job.cwd,
            timeout=job.limits.timeout,
            capture_output=True,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        return JobResult(None, timed_out=True)
    except OSError as error:
        return JobResult(CANNOT_START, stderr=str(error).encode(), started=False)
    return JobResult(done.returncode, done.stdout, done.stderr)
