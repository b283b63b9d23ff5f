"""Blocking questions about files. An error other than a missing or forbidden file is raised, never skipped."""

import glob
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from itertools import islice

from tower.node.files.interface import CLOCK_SLACK, TooLarge
from tower.process.readable import IfReadable

MOST_MATCHES = 100_000
LONGEST_PATH = 4096
_DIGESTED = 2 * 1024 * 1024
"""A change past this many bytes that keeps the file's size keeps its label too."""


def resolve(path: str, cwd: str, home: str) -> str:
    """The real path, as a run in `cwd` would find it."""
    if len(path) > LONGEST_PATH:
        raise TooLarge(f"it names a path of over {LONGEST_PATH:,} characters; use a shorter one")
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    if is_device(os.path.normpath(path)):
        return os.path.normpath(path)
    # Resolved here, these would be this process's own.
    for link in ("/proc/self/cwd", "/proc/thread-self/cwd"):
        if path == link or path.startswith(f"{link}/"):
            path = cwd + path[len(link) :]
    return os.path.realpath(os.path.join(cwd, os.path.expanduser(path)))


def expand(word: str, cwd: str, home: str) -> list[str]:
    """The real paths that a word of a command may stand for."""
    return [resolve(path, cwd, home) for path in matches(word, cwd, home)]


def folders(word: str, cwd: str, home: str) -> list[str]:
    """The real paths of the folders that a word names directly, and not through a link."""
    named = (os.path.join(cwd, match) for match in matches(word, cwd, home))
    return [os.path.realpath(path) for path in named if os.path.isdir(path) and not os.path.islink(path)]


def matches(word: str, cwd: str, home: str) -> list[str]:
    """The word itself, and its matches as a glob."""
    in_home = word == "~" or word.startswith("~/")
    literal, pattern = (home + word[1:], glob.escape(home) + word[1:]) if in_home else (word, word)
    if not glob.has_magic(word):
        return [literal]
    found = list(islice(glob.iglob(pattern, root_dir=cwd), MOST_MATCHES + 1))
    if len(found) > MOST_MATCHES:
        raise TooLarge(f"a glob in it matches over {MOST_MATCHES:,} files; name fewer in one call")
    return [literal, *found]


def is_device(path: str) -> bool:
    """Such paths are never resolved, because `/dev/stdout` would lead to this process's own."""
    return os.path.dirname(path) in ("/dev", "/dev/fd")


def entries(folder: str) -> list[os.DirEntry[str]]:
    with IfReadable(), os.scandir(folder) as listing:
        return list(listing)
    return []


def walk(folder: str, skip: Callable[[os.DirEntry[str]], bool]) -> Iterator[os.DirEntry[str]]:
    """Every file and link under a folder, except those in skipped folders."""
    waiting = [folder]
    while waiting:
        for entry in entries(waiting.pop()):
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif not skip(entry):
                waiting.append(entry.path)


def status(path: str) -> os.stat_result | None:
    """Return a path's status without following a link, or `None` if it cannot be read."""
    with IfReadable():
        return os.lstat(path)
    return None


def changed_at(path: str) -> float | None:
    """When a file was last written, renamed or linked: the one time that a program cannot set."""
    found = status(path)
    return found.st_ctime if found else None


def changed_since(path: str, since: float) -> bool:
    return (at := changed_at(path)) is not None and at >= since - CLOCK_SLACK


def inode(path: str) -> int:
    found = status(path)
    return found.st_ino if found else 0


def start_of(path: str, size: int) -> bytes | None:
    """The first bytes of an ordinary file. A pipe or a device is never opened."""
    with IfReadable():
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(size)
    return None


def digest(path: str) -> str | None:
    with IfReadable():
        if (start := start_of(path, _DIGESTED)) is not None:
            return f"{os.path.getsize(path)}:{hashlib.sha256(start).hexdigest()}"
    return None
