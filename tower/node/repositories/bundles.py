"""Writes and reads git bundles.

`git bundle create` takes only refs, and `git bundle unbundle` checks no objects. So the header is written
and passed over here, and git's plumbing handles the pack that follows it.
"""

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tower.node.checkouts import common_dir
from tower.node.jobs import in_thread
from tower.node.workspaces.git import Git
from tower.node.workspaces.interface import WorkspaceError

_WRITE = '"$@" pack-objects --quiet --revs --thin --shallow --delta-base-offset --stdout >>"$BUNDLE"'
"""`--shallow` leaves out the files of every commit that the reader has, even of one that is no ancestor."""
_READ = 'tail -c "+$START" "$BUNDLE" | "$@" $COMMAND'
_PACK_HEADER = struct.Struct("!4sII")
_LONGEST_HEADER = 1 << 20
_MOST_LOOSE_OBJECTS = 100
"""As in `git fetch`, fewer are unpacked, so that the operator's repository does not fill with small packs."""


@dataclass(frozen=True)
class Holdings:
    """What the reader of a bundle has already."""

    commits: Sequence[str]
    shallow: Sequence[str] = ()
    """The commits at which its history is cut off."""


def object_format(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


async def present(git: Git, commits: Sequence[str]) -> list[str]:
    """Return those of the commits that a repository has."""
    found = await git.without_fetching().resolve([f"{commit}^{{commit}}" for commit in commits])
    return list(found.values())


def shallow_commits(repository: str) -> list[str]:
    """Blocks."""
    try:
        return Path(common_dir(repository), "shallow").read_text().split()
    except FileNotFoundError:
        return []


async def write(git: Git, file: Path, commits: Sequence[str], reader: Holdings) -> int:
    """Bundle what the reader lacks of some commits, and return the size of the file."""
    shared, cut = await present(git, reader.commits), await present(git, reader.shallow)
    header = [
        "# v3 git bundle",
        f"@object-format={object_format(commits[0])}",
        *(f"-{commit}" for commit in shared),
        *(f"{commit} refs/tower/bundled/{number}" for number, commit in enumerate(commits)),
    ]
    await in_thread(file.write_text, "\n".join(header) + "\n\n")
    revisions = [*(f"--shallow {each}" for each in cut), *commits, *(f"^{each}" for each in shared)]
    listing = "".join(f"{line}\n" for line in revisions).encode()
    await git.without_fetching().script(_WRITE, stdin=listing, BUNDLE=str(file))
    return await in_thread(os.path.getsize, file)


async def read(git: Git, file: Path) -> None:
    """Add a bundle's objects as one pack, which appears whole or not at all."""
    start, _ = await in_thread(_find_pack, file)
    await _feed(git, file, start, "index-pack --stdin --fix-thin")


async def read_checked(git: Git, file: Path) -> None:
    """Add a bundle's objects, refusing any that `git fsck` would. A failure may leave some of the others."""
    start, objects = await in_thread(_find_pack, file)
    command = "unpack-objects -q" if objects < _MOST_LOOSE_OBJECTS else "index-pack --stdin --fix-thin"
    await _feed(git, file, start, f"{command} --strict")


async def require_whole(git: Git, commit: str) -> None:
    """Raise unless the repository has a commit and all that it refers to."""
    walk = ("--objects", "--quiet", "--missing=allow-promisor", f"{commit}^{{commit}}", "--not", "--branches")
    await git.without_fetching()("rev-list", *walk, "--")


async def _feed(git: Git, file: Path, start: int, command: str) -> None:
    await git.script(_READ, START=str(start + 1), BUNDLE=str(file), COMMAND=command)


def _find_pack(file: Path) -> tuple[int, int]:
    """Return where a bundle's pack starts, and how many objects it has."""
    with file.open("rb") as bundle:
        header, gap, pack = bundle.read(_LONGEST_HEADER).partition(b"\n\n")
    if not pack.startswith(b"PACK") or len(pack) < _PACK_HEADER.size:
        raise WorkspaceError("the bundle holds no pack")
    return len(header + gap), _PACK_HEADER.unpack_from(pack)[2]
