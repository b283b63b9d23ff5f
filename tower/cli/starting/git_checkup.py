"""Whether git, and each pipeline's repository, are fit for worktrees and merges."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tower.cli.starting.git import ask_git, head_fault
from tower.factory.model import Factory, Pipeline

_OLDEST = (2, 34)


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
    return GitCheck(version, next(iter(identities.values()), None), faults, [])


def _with_worktrees(factory: Factory) -> Iterator[tuple[Pipeline, Path]]:
    for pipeline in factory.pipelines.values():
        if pipeline.per_itinerary:
            yield pipeline, factory.agents[pipeline.entry].work_dir


def _start_fault(pipeline: Pipeline, folder: Path) -> str | None:
    """Return why the pipeline's tasks have no commit to start from."""
    if fault := head_fault(folder):
        return f"{pipeline.name}: {fault}"
    if pipeline.into and ask_git(folder, "rev-parse", "--verify", f"refs/heads/{pipeline.into}") is None:
        return f"{pipeline.name}: there is no branch {pipeline.into} in {folder}; create it, or change `into`"
    return None


def _identity(folder: Path) -> str | None:
    signature = ask_git(folder, "var", "GIT_AUTHOR_IDENT")
    return signature and signature.rsplit(" ", 2)[0]
