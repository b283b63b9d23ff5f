"""Finds a checkout and its git folders by reading `.git`, without running git."""

import os
from pathlib import Path


def checkout_of(folder: str) -> str | None:
    """The root of the checkout that holds a folder. Codex's sandbox leaves empty `.git` folders, which are none."""
    while not (os.path.isfile(f"{folder}/.git") or os.path.exists(f"{folder}/.git/HEAD")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def project_of(work_dir: str) -> str:
    return checkout_of(work_dir) or work_dir


def git_dir(checkout: str) -> str:
    """Where a checkout's index is; a linked worktree has a file that points there."""
    marker = Path(checkout, ".git")
    try:
        return os.path.join(checkout, os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip())
    except OSError:
        return str(marker)


def common_dir(checkout: str) -> str:
    """Where a checkout's objects, branches and configuration are."""
    own = git_dir(checkout)
    try:
        return (
            os.path.join(own, os.fsdecode(Path(own, "commondir").read_bytes()).strip())
            if own != f"{checkout}/.git"
            else own
        )
    except OSError:
        return own
