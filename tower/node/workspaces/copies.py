"""Copies a pipeline's `copy` files from the operator's checkout into a worktree, and keeps them out of commits.

Their names are in the file `ID.copied` beside the worktree, so they outlast the engine.
"""

import glob
import os
import shutil
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from tower.node.durable import replace_file
from tower.node.jobs import in_thread
from tower.node.workspaces import history
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import WorkspaceError, Worktree
from tower.rules.files.paths import within

_NAMES_AT_A_TIME = 500
_DRAFT = ".draft"
_RECORDING = threading.Lock()


async def copy_untracked(git: Git, folder: str, patterns: Sequence[str], *, keep_out: bool) -> list[str]:
    """Copy the untracked files of git's checkout that the globs match, or that are in a folder which they match.

    Returns their names. A file that the worktree's own commit holds is neither replaced nor named.
    """
    matches = await in_thread(_matches, git.folder, patterns)
    untracked = await _listed(git, "--others", matches)
    committed = await _listed(git.at(folder), "--cached", matches if untracked else [])
    # A name that ends in a slash is another repository.
    names = sorted(name for name in untracked - committed if not name.endswith("/"))
    if keep_out:
        # A repeat must not forget a file that an agent has staged meanwhile.
        await in_thread(add, folder, names)
    await in_thread(_copy_all, git.folder, folder, names)
    return names


async def leave_out(git: Git, index: str) -> None:
    """Remove the copied files from a private index of git's worktree."""
    if names := await in_thread(recorded, git.folder):
        await history.remove(git.with_index(index), names)


async def purged(git: Git, commit: str, worktree: Worktree) -> str:
    """Return the commit, rewritten if an agent has put a copied file in it or in one before it."""
    names = await in_thread(recorded, git.folder)
    return await history.without(git, commit, worktree.base, names) if names else commit


def forget(folder: str) -> None:
    for suffix in (".copied", _DRAFT):
        Path(folder + suffix).unlink(missing_ok=True)


def recorded(folder: str) -> list[str]:
    try:
        return os.fsdecode(Path(f"{folder}.copied").read_bytes()).split("\0")[:-1]
    except FileNotFoundError:
        return []


def add(folder: str, names: Iterable[str]) -> None:
    """Record more copies. Two runs may be starting in the worktree at once."""
    with _RECORDING:
        record(folder, {*recorded(folder), *names})


def record(folder: str, names: Iterable[str]) -> None:
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    replace_file(Path(f"{folder}.copied"), listing, draft=Path(folder + _DRAFT))


def _matches(checkout: str, patterns: Sequence[str]) -> list[str]:
    found = {
        name
        for pattern in patterns
        for spelling in (glob.escape(pattern), pattern)
        for name in glob.glob(spelling, root_dir=checkout, recursive=True, include_hidden=True)
    }
    return sorted(name for name in found if ".git" not in name.split("/"))


async def _listed(git: Git, kind: str, paths: Sequence[str]) -> set[str]:
    names: set[str] = set()
    for start in range(0, len(paths), _NAMES_AT_A_TIME):
        listing = await git.raw("ls-files", "-z", kind, "--", *paths[start : start + _NAMES_AT_A_TIME])
        names.update(os.fsdecode(listing).split("\0")[:-1])
    return names


def _copy_all(checkout: str, folder: str, names: Sequence[str]) -> None:
    folder = os.path.realpath(folder)
    for name in names:
        source, copy = f"{checkout}/{name}", f"{folder}/{name}"
        if os.path.realpath(parent := os.path.dirname(copy)) != parent:
            raise WorkspaceError(f"`copy` cannot write {name}, since a link has replaced its folder")
        os.makedirs(parent, exist_ok=True)
        if os.path.lexists(copy):
            continue
        if os.path.islink(source):
            os.symlink(_link_target(source, checkout), copy)
        else:
            # By way of a draft, so that a repeat after a crash does not keep half a file.
            os.replace(shutil.copy2(source, folder + _DRAFT), copy)


def _link_target(link: str, checkout: str) -> str:
    """A link stays a link, and so has its target's label. One that leaves the checkout is made absolute."""
    target = os.readlink(link)
    absolute = os.path.normpath(os.path.join(os.path.dirname(link), target))
    return target if within(absolute, checkout) else absolute
