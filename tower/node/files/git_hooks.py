"""Finds out whether a git command would run one of the repository's hooks."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping

from tower.node.checkouts import checkout_of, common_dir, git_dir
from tower.node.shortage import is_shortage
from tower.process.readable import IfReadable

_PATIENCE = 10.0
_MOVES_HOOKS = re.compile(rb"hookspath|\[include", re.IGNORECASE)


def has_hook(folder: str, names: Iterable[str], environment: Mapping[str, str]) -> bool:
    """Git itself is asked only if one of its settings may have moved the hooks."""
    checkout = checkout_of(folder)
    if checkout and not _may_be_elsewhere(checkout, environment):
        return _holds_any(f"{common_dir(checkout)}/hooks", names)
    try:
        found = subprocess.run(
            ["git", "rev-parse", "--git-path", "hooks"],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return True
    except OSError as error:
        if is_shortage(error):
            raise
        return False  # There is no such folder yet, or no git.
    hooks = os.path.join(folder, os.fsdecode(found.stdout.removesuffix(b"\n")))
    return not found.returncode and _holds_any(hooks, names)


def _holds_any(hooks: str, names: Iterable[str]) -> bool:
    return any(os.access(f"{hooks}/{name}", os.X_OK) for name in names)


def _may_be_elsewhere(checkout: str, environment: Mapping[str, str]) -> bool:
    home = environment.get("HOME", "")
    settings = (
        f"{common_dir(checkout)}/config",
        f"{git_dir(checkout)}/config.worktree",
        environment.get("GIT_CONFIG_GLOBAL", f"{home}/.gitconfig"),
        f"{environment.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config",
        environment.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
    )
    for path in filter(os.path.isfile, settings):
        with IfReadable(), open(path, "rb") as file:
            if _MOVES_HOOKS.search(file.read()):
                return True
    return "GIT_CONFIG_COUNT" in environment
