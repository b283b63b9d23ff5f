"""Removes files from the commits of a branch, keeping each commit's message, author and date."""

import os
from collections.abc import Sequence
from pathlib import Path

from tower.node.jobs import in_thread
from tower.node.workspaces.git import Git


async def remove(git: Git, names: Sequence[str]) -> None:
    """Remove files from git's index, and leave them on disk."""
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    await git("update-index", "--force-remove", "-z", "--stdin", stdin=listing)


async def without(git: Git, tip: str, base: str, names: Sequence[str]) -> str:
    """Return a tip whose commits since `base` hold none of the files. Those before the first that did are kept."""
    lines = (f"{tip}\n^{base}\n--\n", *(f"{name}\n" for name in names if "\n" not in name))
    multiline = (name for name in names if "\n" in name)
    touching = await git(
        "rev-list", "--full-history", "--stdin", "--", *multiline, stdin=os.fsencode("".join(lines))
    )
    if not touching:
        return tip
    rewritten: dict[str, str] = {}
    index = f"{git.folder}.index"
    try:
        for line in (
            await git("rev-list", "--reverse", "--topo-order", "--parents", tip, f"^{base}")
        ).splitlines():
            commit, *parents = line.split()
            if commit in touching or not rewritten.keys().isdisjoint(parents):
                parents = [rewritten.get(parent, parent) for parent in parents]
                rewritten[commit] = await _rewrite(git.with_index(index), commit, parents, names)
    finally:
        await in_thread(Path(index).unlink, True)
    return rewritten[tip]


async def _rewrite(git: Git, commit: str, parents: Sequence[str], names: Sequence[str]) -> str:
    await git("read-tree", commit)
    await remove(git, names)
    head, _, message = (await git.raw("cat-file", "commit", commit)).partition(b"\n\n")
    links = [f"tree {await git('write-tree')}", *(f"parent {parent}" for parent in parents)]
    # A signature would no longer hold.
    kept = (line for line in head.split(b"\n") if line.startswith((b"author ", b"committer ", b"encoding ")))
    content = b"\n".join((*map(str.encode, links), *kept, b"", message))
    return await git("hash-object", "-t", "commit", "-w", "--stdin", stdin=content)
