"""Lists the files in submodules that are not initialised. Git does not see them."""

import hashlib
import os
import stat
from collections.abc import Iterator


def digests(worktree: str, submodules: list[str]) -> dict[str, str]:
    """Return a digest of each such file, by its path in the worktree. `submodules` are absolute. Blocks."""
    return {
        os.path.relpath(file.path, worktree): _digest(file)
        for submodule in submodules
        if not os.path.lexists(f"{submodule}/.git")
        for file in _files(submodule)
    }


def _files(folder: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            else:
                yield entry


def _digest(entry: os.DirEntry[str]) -> str:
    mode = entry.stat(follow_symlinks=False).st_mode
    if stat.S_ISREG(mode):
        with open(entry.path, "rb") as file:
            return f"{mode:o} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return f"{mode:o} {os.readlink(entry.path) if stat.S_ISLNK(mode) else ''}"
