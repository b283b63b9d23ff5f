"""Whether git, and each pipeline's repository, are fit for worktrees and merges."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tower.cli.starting.git import ask_git, head_fault
from tower.factory.model import Agent, Factory, Pipeline
from tower.runners.launch.credentials import SSH_AGENT

_OLDEST = (2, 34)
_SIGNS_WITH = {"ssh": SSH_AGENT, "openpgp": "GNUPGHOME", "x509": "GNUPGHOME"}
"""The variable that leads to the key, by `gpg.format`."""
_UNSIGNED = "GIT_CONFIG_PARAMETERS"


@dataclass(frozen=True)
class GitCheck:
    version: str | None
    identity: str | None
    """The author of merged commits, if a pipeline merges."""
    faults: list[str]
    warnings: list[str]


def check_git(factory: Factory | None) -> GitCheck:
    found = re.search(r"(\d+)\.(\d+)\S*", ask_git(Path("/"), "--version") or "")
    version = found[0] if found else None
    pipelines = list(_with_worktrees(factory)) if factory else []
    if not found or (int(found[1]), int(found[2])) < _OLDEST:
        state = f"this is git {version}" if found else "git was not found"
        words = f"{state}; worktrees and merges need {'.'.join(map(str, _OLDEST))} or later, so install that"
        return GitCheck(version, None, [words], []) if pipelines else GitCheck(version, None, [], [words])
    faults = [fault for pipeline, folder in pipelines if (fault := _start_fault(pipeline, folder))]
    identities = {folder: _identity(folder) for pipeline, folder in pipelines if pipeline.merge != "none"}
    faults += [
        f"git has no identity in {folder}, so no task can merge until it has one; run "
        '`git config --global user.name "Your Name"`, and the same for `user.email`'
        for folder, identity in identities.items()
        if identity is None
    ]
    warnings = [*signing_warnings(factory), *_unguarded_branches(factory)] if factory else []
    return GitCheck(version, next(iter(identities.values()), None), faults, warnings)


def _unguarded_branches(factory: Factory) -> Iterator[str]:
    is_sandboxed = any(agent.sandbox for agent in factory.agents.values())
    for folder in sorted({folder for _, folder in _with_worktrees(factory) if is_sandboxed}):
        if ask_git(folder, "config", "extensions.refStorage") == "reftable":
            yield (
                f"{folder} keeps its refs as a reftable, so the sandbox cannot stop a run from moving your "
                "branches. To have that, run `git refs migrate --ref-format=files` while it has no worktrees."
            )


def signing_warnings(factory: Factory) -> Iterator[str]:
    """Name the agents whose commits git would try to sign, with a key that they cannot reach."""
    formats = {folder: _signing_format(folder) for folder in {a.work_dir for a in factory.agents.values()}}
    by_cause: dict[str, list[str]] = {}
    for agent in factory.agents.values():
        if (kind := formats[agent.work_dir]) and (cause := _cannot_sign(factory, agent, kind)):
            by_cause.setdefault(cause, []).append(agent.name)
    for cause, names in by_cause.items():
        yield f"{', '.join(names)}: git signs commits here, but {cause}"


def _signing_format(folder: Path) -> str | None:
    if ask_git(folder, "config", "--type=bool", "commit.gpgSign") != "true":
        return None
    return ask_git(folder, "config", "gpg.format") or "openpgp"


def _cannot_sign(factory: Factory, agent: Agent, kind: str) -> str | None:
    given = {*factory.own_env_names(agent), *agent.env, *factory.runners[agent.runner or ""].env}
    if agent.read_only or _UNSIGNED in given:
        return None
    if agent.sandbox and not (kind == "ssh" and SSH_AGENT in given):
        unsigned = f"env.{_UNSIGNED} = \"'commit.gpgSign=false'\""
        through_agent = (
            f'To sign, load it into ssh-agent and add `"{SSH_AGENT}"` to the agent\'s `env_from`; '
            "the agent can then log in with your keys too. "
        )
        fix = through_agent if kind == "ssh" else ""
        return f"the sandbox hides the key. {fix}For unsigned commits, give the agent `{unsigned}`."
    if (name := _SIGNS_WITH.get(kind)) and name in os.environ and name not in given:
        risk = " The agent can then log in with your keys too." if kind == "ssh" else ""
        return f'runs do not get {name}. To pass it, add `"{name}"` to the agent\'s `env_from`.{risk}'
    return None


def _with_worktrees(factory: Factory) -> Iterator[tuple[Pipeline, Path]]:
    for pipeline in factory.pipelines.values():
        if pipeline.per_itinerary:
            yield pipeline, factory.agents[pipeline.entry].work_dir


def _start_fault(pipeline: Pipeline, folder: Path) -> str | None:
    """Return why the pipeline's tasks have no commit to start from."""
    if fault := head_fault(folder):
        return f"{pipeline.name}: {fault}"
    is_local = pipeline.into and not pipeline.pushes_to
    if is_local and ask_git(folder, "rev-parse", "--verify", f"refs/heads/{pipeline.into}") is None:
        return f"{pipeline.name}: there is no branch {pipeline.into} in {folder}; create it, or change `into`"
    return None


def _identity(folder: Path) -> str | None:
    signature = ask_git(folder, "var", "GIT_AUTHOR_IDENT")
    return signature and signature.rsplit(" ", 2)[0]
