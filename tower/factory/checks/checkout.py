"""Warnings about what a pipeline expects of the project: its relative programs, and the files to `copy`."""

import glob
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tower.factory.model import Factory, Pipeline
from tower.factory.problems import Finding, Where, quoted

_GIT_TIMEOUT = 5


def check(factory: Factory) -> Iterator[Finding]:
    for pipeline in factory.pipelines.values():
        if entry := factory.agents.get(pipeline.entry):
            yield from _programs(pipeline, entry.work_dir)
            yield from _copies(pipeline, entry.work_dir)


def pipeline_commands(pipeline: Pipeline) -> Iterator[tuple[Where, Sequence[str]]]:
    where = ("pipelines", pipeline.name)
    if pipeline.setup:
        yield (*where, "setup"), pipeline.setup
    for index, command in enumerate(pipeline.verify):
        yield (*where, "verify", index) if pipeline.verify[1:] else (*where, "verify"), command


def is_relative(program: str) -> bool:
    """Whether a program is found from the folder in which it runs."""
    return "/" in program and not program.startswith(("/", "{"))


def _programs(pipeline: Pipeline, work_dir: Path) -> Iterator[Finding]:
    if pipeline.setup or pipeline.copy:
        return  # either may put the program there
    for where, (program, *_) in pipeline_commands(pipeline):
        if not is_relative(program):
            continue
        if not os.path.exists(path := work_dir / program):
            fault, fix = "does not exist", "fix the path, which starts from the entry agent's folder"
        elif pipeline.per_itinerary and _is_ignored(program, work_dir):
            fault = "is ignored by git, so no worktree will have it"
            fix = f"make it in `setup`, or name it as {os.path.normpath(path)}"
        else:
            continue
        yield Finding((*where, 0), f"the program {quoted(program)} {fault}", fix, "warning", at_value=True)


def _copies(pipeline: Pipeline, work_dir: Path) -> Iterator[Finding]:
    if pipeline.nodes or not (pipeline.per_itinerary and pipeline.copy):  # a node copies from its own clone
        return
    if root := next((each for each in (work_dir, *work_dir.parents) if os.path.exists(each / ".git")), None):
        for index, pattern in enumerate(pipeline.copy):
            matches = glob.iglob(pattern, root_dir=root, recursive=True, include_hidden=True)
            if not (os.path.lexists(root / pattern) or any(matches)):
                message = f"nothing in {root} matches {quoted(pattern)}, so nothing will be copied"
                fix = "fix the path, which starts from the repository's root"
                yield Finding(
                    ("pipelines", pipeline.name, "copy", index), message, fix, "warning", at_value=True
                )


def _is_ignored(path: str, folder: Path) -> bool:
    command = ("git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", "--", path)
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, cwd=folder, capture_output=True, timeout=_GIT_TIMEOUT).returncode == 0
    return False
