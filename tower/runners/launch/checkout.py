"""Gives a worktree a CLI's files that git ignores in the user's checkout, such as their own rules."""

import filecmp
import os
import shutil
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from tower.runners.interface import Plan, Unfit

_GIT_TIMEOUT = 60


def is_repository(folder: Path) -> bool:
    """An empty `.git` does not count: Codex's sandbox makes one in each writable folder, and leaves it if killed."""
    return os.path.isfile(folder / ".git") or os.path.lexists(folder / ".git/HEAD")


def root_of(folder: Path) -> Path:
    """Return the root of the repository that a folder is in, or else the folder."""
    return next(filter(is_repository, (folder, *folder.parents)), folder)


def copy_ignored(plan: Plan, patterns: Collection[str]) -> None:
    """Copy what the checkout ignores, unless the worktree has its own. An older copy is replaced."""
    try:
        stale = {name for name in _names(plan, patterns) if _is_stale(plan, name)}
        local = _ignored(plan, plan.checkout, stale)
        new = [name for name in local if not os.path.lexists(plan.work_dir / name)]
        # The worktree's .gitignore cannot be relied on: a task may rewrite it.
        plan.keep_out(new)
        for name in (*new, *_ignored(plan, plan.work_dir, {*local} - {*new}, "--no-index")):
            source, copy = plan.checkout / name, plan.work_dir / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            if source.is_symlink():
                # A copy would lose the label of the file that it leads to.
                copy.symlink_to(source.resolve())
            else:
                shutil.copy(source, copy)
    except (OSError, subprocess.SubprocessError) as error:
        raise Unfit(
            f"The ignored settings in {plan.checkout} could not be copied to its worktree: {error}."
        ) from error


def originals(plan: Plan, patterns: Collection[str], files: Collection[str]) -> Iterator[str]:
    """Return the checkout's file for each that is a copy of it, since only the original has its writer's label."""
    for name in _names(plan, patterns):
        if os.path.realpath(plan.work_dir / name) in files and not _is_stale(plan, name):
            yield os.path.realpath(plan.checkout / name)


def _names(plan: Plan, patterns: Collection[str]) -> Iterator[str]:
    """Return each file's path from the working folder, looking up as far as the repository's root."""
    if plan.checkout == plan.work_dir:
        return
    for folder in (plan.checkout, *plan.checkout.parents):
        files = (file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
        yield from (os.path.relpath(file, plan.checkout) for file in files)
        if is_repository(folder):
            return


def _is_stale(plan: Plan, name: str) -> bool:
    """Leave out a file in a linked folder: git does not look there, and the link may lead anywhere."""
    source, copy = (Path(os.path.normpath(root.resolve() / name)) for root in (plan.checkout, plan.work_dir))
    if any(os.path.realpath(file.parent) != str(file.parent) for file in (source, copy)):
        return False
    return not (copy.is_file() and filecmp.cmp(source, copy, shallow=False))


def _ignored(plan: Plan, folder: Path, names: Collection[str], *options: str) -> list[str]:
    if not names:
        return []
    asked = subprocess.run(
        ["git", "-c", "core.fsmonitor=false", "check-ignore", *options, "--stdin", "-z"],
        input=b"\0".join(map(os.fsencode, names)),
        cwd=folder,
        env=plan.env,
        capture_output=True,
        timeout=_GIT_TIMEOUT,
        check=False,
    )
    if asked.returncode not in (0, 1):
        raise OSError(asked.stderr.decode(errors="replace").strip())
    return [os.fsdecode(name) for name in asked.stdout.split(b"\0") if name]
