"""Refuses a node whose git would skip one of the repository's filters, and so commit what git-crypt should encrypt."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from tower.node.checkouts import common_dir
from tower.node.jobs import in_thread
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import WorkspaceError
from tower.rules.refusal import listing
from tower.text import one_line

LFS = "lfs"
"""A node goes without it on purpose, which exposes nothing."""
_ENCRYPTS = "git-crypt"
"""It is needed even if the operator's checkout is locked."""


async def named(git: Git, commits: Sequence[str]) -> set[str]:
    """Return the filters in some commits' `.gitattributes`, at any depth, and in the repository's own attributes."""
    search = ("-h", "--text", "--no-color", "--no-line-number", "--no-column", "-F", "-e", "filter=")
    committed = await git.without_fetching().lookup(
        "--no-literal-pathspecs", "grep", *search, *commits, "--", ":(glob)**/.gitattributes"
    )
    lines = f"{committed or ''}\n{await in_thread(_own_attributes, git.folder)}".splitlines()
    rules = (line for line in lines if not line.lstrip().startswith("#"))
    return {name for rule in rules for name in re.findall(r"\sfilter=(\S+)", rule)}


async def running(git: Git, commits: Sequence[str]) -> set[str]:
    """Return the filters through which this git would put new files."""
    return await _configured(git, await named(git, commits))


async def needed(git: Git, commits: Sequence[str]) -> set[str]:
    """Return the filters that a node must run too. `git` is at the engine's repository."""
    names = await named(git, commits) - {LFS}
    return await _configured(git, names) | {name for name in names if name.startswith(_ENCRYPTS)}


def refusal(names: Collection[str], node: str, clone: str) -> WorkspaceError:
    return WorkspaceError(
        f"the node {node} lacks the git filter {one_line(listing(sorted(names)))}, and would commit files "
        f"unfiltered or unencrypted; set it up in {clone} there, as with `git-crypt unlock`, "
        "or remove the pipeline's `nodes`"
    )


async def _configured(git: Git, names: Collection[str]) -> set[str]:
    keys = ((name, f"filter.{name}.{key}") for name in names for key in ("clean", "process"))
    return {name for name, key in keys if await git.lookup("config", "--get", key)}


def _own_attributes(repository: str) -> str:
    with suppress(FileNotFoundError, NotADirectoryError):
        return Path(common_dir(repository), "info/attributes").read_text(errors="replace")
    return ""
