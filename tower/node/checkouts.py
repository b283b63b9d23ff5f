"""Finds a checkout and its git folders by reading `.git`, without running git.

A shortage or a disk's failure raises `OSError`, and is never taken for the lack of a repository.
"""

import os
import stat
from pathlib import Path

from tower.process.readable import IfReadable


def checkout_of(folder: str) -> str | None:
    """The root of the checkout that holds a folder. Codex's sandbox leaves empty `.git` folders, which are none."""
    while not _is_checkout(folder):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def project_of(work_dir: str) -> str:
    return checkout_of(work_dir) or work_dir


def git_dir(checkout: str) -> str:
    """Where a checkout's index is; a linked worktree has a file that points there."""
    marker = Path(checkout, ".git")
    if (link := _text(marker)) is None:
        return str(marker)
    return os.path.join(checkout, link.removeprefix("gitdir:").strip())


def common_dir(checkout: str) -> str:
    """Where a checkout's objects, branches and configuration are."""
    own = git_dir(checkout)
    if own == f"{checkout}/.git" or (link := _text(Path(own, "commondir"))) is None:
        return own
    return os.path.join(own, link.strip())


def _is_checkout(folder: str) -> bool:
    with IfReadable(ValueError):
        return stat.S_ISREG(os.stat(f"{folder}/.git").st_mode) or bool(os.stat(f"{folder}/.git/HEAD"))
    return False


def _text(path: Path) -> str | None:
    """Only an ordinary file is opened, so the usual `.git` folder needs no descriptor."""
    with IfReadable():
        if stat.S_ISREG(path.stat().st_mode):
            return os.fsdecode(path.read_bytes())
    return None
