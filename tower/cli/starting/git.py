"""Asks git about the operator's repository, for the commands that run before any engine."""

import os
import subprocess
from pathlib import Path

from tower.node.workspaces.git import git_environment


def ask_git(folder: Path, *arguments: str) -> str | None:
    """Return what git prints, or `None` if it fails or is not installed. It has the environment of a job."""
    environment = git_environment(os.environ)
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")
