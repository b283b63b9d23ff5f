"""Finds which checkouts use a branch, and deletes the branches that none uses."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tower.node.checkouts import common_dir, git_dir
from tower.node.jobs import in_thread
from tower.node.repositories.history import COMMIT
from tower.node.workspaces.git import Git
from tower.process.readable import IfReadable

_HEADS = "refs/heads/"
_RETURNS_TO = {
    "rebase-merge/head-name": "rebase",
    "rebase-apply/head-name": "rebase",
    "BISECT_START": "bisect",
}
"""The files in which an operation that has detached HEAD names the branch that it began on."""


@dataclass(frozen=True)
class BranchUse:
    ref: str
    checkout: str
    operation: str | None = None
    """The rebase or bisect that has left the branch for now."""


async def uses(git: Git) -> list[BranchUse]:
    """List the branches that checkouts use. The caller holds the repository's lock."""
    return await in_thread(_parse, await git("worktree", "list", "--porcelain"), git.folder)


async def current(git: Git) -> str | None:
    if (ref := await git.lookup("symbolic-ref", "--quiet", "HEAD")) is None:
        ref = next((use.ref for use in await in_thread(_suspended, git.folder)), None)
    return ref and ref.removeprefix(_HEADS)


async def delete(git: Git, refs: Mapping[str, str | None], shelves: Mapping[str, str]) -> None:
    """Delete refs, and in the same step copy to its shelf each one that has a shelf."""
    if not (tips := await git.resolve(list(refs))):
        return
    used = {use.ref for use in await uses(git)}
    orders = [f"update {shelves[ref]} {tip}\n" for ref, tip in tips.items() if ref in shelves]
    orders += [
        f"delete {ref} {tip}\n" for ref, tip in tips.items() if refs[ref] in (None, tip) and ref not in used
    ]
    if orders:
        # Deleting locks `packed-refs`, which the operator's git needs too.
        await replace(git, detached=True)(
            "update-ref", "--no-deref", "--stdin", stdin=os.fsencode("".join(orders))
        )


def stamp(repository: str, refs: Sequence[str]) -> str:
    """Digest the status of the files that may hold some refs. Git changes each by putting another in its place."""
    folder, digest = common_dir(repository), hashlib.sha256()
    for name in ("packed-refs", "reftable/tables.list", *refs):
        digest.update(os.fsencode(name))
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(f"{folder}/{name}")
            digest.update(f" {status.st_ino} {status.st_ctime_ns} ".encode())
    return digest.hexdigest()


def _parse(listing: str, repository: str) -> list[BranchUse]:
    found = []
    for number, entry in enumerate(listing.split("\n\n")):
        fields = dict(line.partition(" ")[::2] for line in entry.split("\n"))
        # Git gives the git folder in place of the main checkout, if the two are apart.
        is_ours = number == 0 and git_dir(repository) == common_dir(repository)
        checkout = repository if is_ours else fields.get("worktree", "")
        if "prunable" not in fields:
            found += _suspended(checkout)
            if "branch" in fields:
                found.append(BranchUse(fields["branch"], checkout))
    return found


def _suspended(checkout: str) -> list[BranchUse]:
    found, own = [], git_dir(checkout)
    for file, operation in _RETURNS_TO.items():
        for name in _lines(own, file):
            ref = name if operation == "rebase" else _HEADS + name
            if ref.startswith(_HEADS) and not COMMIT.fullmatch(name):
                found.append(BranchUse(ref, checkout, operation))
    moved_too = _lines(own, "rebase-merge/update-refs")
    return found + [BranchUse(ref, checkout, "rebase") for ref in moved_too if ref.startswith(_HEADS)]


def _lines(folder: str, name: str) -> list[str]:
    with IfReadable():
        return os.fsdecode(Path(folder, name).read_bytes()).split()
    return []
