"""Questions about files, for the gate. Each is bounded, since the paths come from agents."""

import glob
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from tower.node.checkouts import checkout_of, git_dir
from tower.rules.taint import relative

_MOST_MATCHES = 5000
_MOST_ENTRIES = 300_000
_MOST_READ = 2 * 1024 * 1024
_CLOCK_SLACK = 0.02
"""A file's times come from a coarser clock than ours."""


class TooMany(Exception):
    """There are more files than can be looked at."""


def resolve(path: str, cwd: str, home: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    if is_device(os.path.normpath(path)):
        return os.path.normpath(path)
    # Resolved here, these would be the engine's own.
    for link in ("/proc/self/cwd", "/proc/thread-self/cwd"):
        if path == link or path.startswith(f"{link}/"):
            path = cwd + path[len(link) :]
    return os.path.realpath(os.path.join(cwd, os.path.expanduser(path)))


def expand(word: str, cwd: str, home: str) -> list[str]:
    """The real paths that a word of a command may stand for."""
    paths = [resolve(word, cwd, home)]
    if glob.has_magic(word):
        pattern = glob.escape(home) + word[1:] if word.startswith("~/") else word
        matches = list(islice(glob.iglob(pattern, root_dir=cwd), _MOST_MATCHES + 1))
        if len(matches) > _MOST_MATCHES:
            raise TooMany
        paths += (resolve(match, cwd, home) for match in matches)
    return paths


def folders(word: str, cwd: str, home: str) -> list[str]:
    """The real paths of the folders that a word names themselves, and not by a link."""
    written = home + word[1:] if word == "~" or word.startswith("~/") else word
    if "\0" in written:
        return []
    named = (
        os.path.join(cwd, each)
        for each in (written, *islice(glob.iglob(written, root_dir=cwd), _MOST_ENTRIES))
    )
    return [os.path.realpath(path) for path in named if os.path.isdir(path) and not os.path.islink(path)]


def is_device(path: str) -> bool:
    """These are never resolved: `/dev/stdout` would lead to the engine's own."""
    return os.path.dirname(path) in ("/dev", "/dev/fd")


def walk(folder: str, skip: Callable[[os.DirEntry[str]], bool]) -> Iterator[os.DirEntry[str]]:
    """Every file and link under a folder, but for those in folders that are skipped."""
    folders, seen = [folder], 0
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if (seen := seen + 1) > _MOST_ENTRIES:
                    raise TooMany
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif not skip(entry):
                    folders.append(entry.path)


def changed_at(path: str) -> float | None:
    """When a file was last written, renamed or linked: the one time that a program cannot set."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return None


def inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def changed_since(path: str, since: float) -> bool:
    return (at := changed_at(path)) is not None and at >= since - _CLOCK_SLACK


def start_of(path: str) -> bytes | None:
    """The first part of an ordinary file. A pipe or a device is never opened."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return None
        with open(path, "rb") as file:
            return file.read(_MOST_READ)
    except OSError:
        return None


def digest(path: str) -> str | None:
    try:
        start, size = start_of(path), os.path.getsize(path)
    except OSError:
        return None
    return None if start is None else f"{size}:{hashlib.sha256(start).hexdigest()}"


def may_be_tracked(path: str) -> bool:
    """False only when git's index plainly lacks the file."""
    checkout = checkout_of(os.path.dirname(path))
    if checkout is None:
        return True
    try:
        with open(f"{git_dir(checkout)}/index", "rb") as file:
            index = file.read()
    except OSError:
        return False
    # From version 4 on, the index shortens its names.
    return index[7:8] not in (b"\2", b"\3") or os.fsencode(relative(path, checkout)) + b"\0" in index
