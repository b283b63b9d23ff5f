"""Asks git about the operator's repository, for the commands that run before any engine."""

import os
import subprocess
from pathlib import Path

from tower.node.checkouts import checkout_of
from tower.node.workspaces.git import git_environment
from tower.text import one_line


def ask_git(folder: Path, *arguments: str) -> str | None:
    """Return what git prints, or `None` if it fails or is not installed."""
    done = _run_git(folder, *arguments)
    return None if done is None or done.returncode else os.fsdecode(done.stdout).rstrip("\n")


def head_fault(folder: Path) -> str | None:
    """Return why tasks have no commit to start from. A repository that git refuses gets git's own reason."""
    done = _run_git(folder, "rev-parse", "--verify", "--quiet", "HEAD")
    if done and not done.returncode:
        return None
    if done and done.stderr and checkout_of(str(folder)):
        return f"git cannot use {folder}: {one_line(os.fsdecode(done.stderr))}"
    return f"git finds no commit in {folder}; run `git init` there if need be, and commit"


def _run_git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes] | None:
    """Git has the environment of a job."""
    environment = git_environment(os.environ)
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return None
