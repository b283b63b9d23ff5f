"""Asks git about the operator's repository, for the commands that run before any engine."""

import os
import subprocess
from pathlib import Path

from tower.rules.briefing import scrubbed


def ask_git(folder: Path, *arguments: str) -> str | None:
    """Return what git prints, or `None` if it fails or is not installed. It has the environment of a job."""
    environment = scrubbed(os.environ, [name for name in os.environ if name.startswith("GIT_CONFIG_")])
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")
