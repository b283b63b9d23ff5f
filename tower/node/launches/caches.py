"""The package caches of sandboxes, which are the factory's and never the operator's. All of it blocks.

A sandbox has a cache to itself: an idle one is moved into its launch's folder, and is moved back under the label
that the launch ended with. So nothing passes from a higher label to a lower, even if a label rises in mid-run,
nor from a run that has seen untrusted text to one that has not.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tower.factory.model import DAY, Label
from tower.process.sandbox import CACHE
from tower.protocol.home import Home
from tower.rules.taint import Taint

KEPT_FOR = 14 * DAY
MOST_BYTES = 10 * 2**30
_HELD = "cache"
"""In a launch's folder. Only `_FILES` inside it is mounted, so a run cannot keep it from being moved."""
_FILES = "files"
_NAME = "name"
"""Beside `_FILES`. It holds the name of the cache's folder while it is idle, by which the oldest sorts first."""
_DOOMED = "deleting"
_OWN = {
    # A variable, the place in the cache that it names, and the tool's usual place in a home.
    "PIP_CACHE_DIR": ("xdg/pip", ".cache/pip"),
    "UV_CACHE_DIR": ("xdg/uv", ".cache/uv"),
    "GOCACHE": ("xdg/go-build", ".cache/go-build"),
    "GOPATH": ("go", "go"),
    "GOMODCACHE": ("go/pkg/mod", "go/pkg/mod"),
    "npm_config_cache": ("npm", ".npm"),
    "npm_config_store_dir": ("pnpm", ".local/share/pnpm/store"),
    "pnpm_config_store_dir": ("pnpm", ".local/share/pnpm/store"),
    "XDG_CACHE_HOME": ("xdg", ".cache"),
    "CARGO_HOME": ("cargo", ".cargo"),
}
_MIXED = {
    "XDG_CACHE_HOME": ("pip", "uv", "go-build", "pnpm", "pypoetry", "pdm", "pip-tools", "yarn"),
    "CARGO_HOME": ("registry", "git", ".global-cache", ".package-cache", ".package-cache-mutate"),
}
"""Folders that also hold settings or programs. These names are the cache's own, and all others link to the user's."""
_SHELVES = tuple(Taint(label, mark=mark) for mark in (("untrusted",), ()) for label in reversed(Label))
"""Each label that an idle cache may have, highest first."""


def furnish(
    home: Home, launch: Path, label: Taint | None, env: Mapping[str, str], is_writable: Callable[[str], bool]
) -> tuple[Path, dict[str, str]]:
    """Give a launch a cache. Return the folder to mount, and the variables that lead tools to it.

    A place that the sandbox can write already is left in use. With no label, the cache is an empty one.
    """
    held = launch / _HELD
    if label is not None and not held.exists():
        _take(home, label, held)
    (files := held / _FILES).mkdir(parents=True, exist_ok=True)
    files.chmod(0o700)
    if not (held / _NAME).exists():
        (held / _NAME).write_text(f"{time.time_ns()}-{launch.name}")
    user_home = env.get("HOME") or os.path.expanduser("~")
    variables = {}
    for name, (place, usual) in _OWN.items():
        theirs = env.get(name) or env.get(name.upper()) or os.path.join(user_home, usual)
        if not os.path.isabs(theirs) or is_writable(os.path.realpath(theirs)):
            continue
        variables[name] = f"{CACHE}/{place}"
        if name.upper() in env:
            variables[name.upper()] = variables[name]
        if name in _MIXED:
            _mirror(Path(theirs), files / place, _MIXED[name], is_writable)
    if not shutil.which("pnpm", path=env.get("PATH", os.defpath)):
        variables.pop("npm_config_store_dir", None)  # npm warns of a setting that it does not know
    # No hard link crosses a mount, and a symbolic one would break once the cache is moved back.
    return files, {**variables, "UV_LINK_MODE": "copy"}


def put_back(home: Home, launch: Path, label: Taint | None) -> None:
    """Keep the cache of a launch whose processes have gone. One whose label is not known is deleted."""
    if not (held := launch / _HELD).exists():
        return
    if label is not None:
        with suppress(OSError):
            (idle := _shelf(home, label)).mkdir(parents=True, exist_ok=True)
            os.utime(held)
            held.rename(idle / (held / _NAME).read_text())
    delete(held)


def prune(home: Home, most_bytes: int = MOST_BYTES) -> None:
    """Delete the idle caches that have not been used lately, and the oldest of those that take too much room."""
    doomed = Path(home.caches, _DOOMED)
    for used_at, cache in sorted((each for label in _SHELVES for each in _idle(home, label)), reverse=True):
        if used_at > time.time() - KEPT_FOR and (size := _size(cache)) <= most_bytes:
            most_bytes -= size
            continue
        with suppress(OSError):  # A sandbox has taken it meanwhile.
            doomed.mkdir(exist_ok=True)
            cache.rename(doomed / cache.name)
    delete(doomed)


def delete(path: Path) -> None:
    """Follows no link. Go makes its modules' folders read-only, which would keep their files from being deleted."""
    with suppress(OSError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def _take(home: Home, label: Taint, held: Path) -> None:
    """Take a cache of the highest label that is not above this one. The oldest is taken, as likely the fullest."""
    for level in _SHELVES:
        if not level.exceeds(label):
            for cache in sorted(_entries(_shelf(home, level))):
                with suppress(FileNotFoundError):  # Another sandbox was quicker.
                    cache.rename(held)
                    return


def _shelf(home: Home, label: Taint) -> Path:
    return Path(home.caches, f"{label.label}-untrusted" if label.untrusted else label.label)


def _idle(home: Home, label: Taint) -> Iterator[tuple[float, Path]]:
    for cache in _entries(_shelf(home, label)):
        with suppress(FileNotFoundError):
            yield cache.stat().st_mtime, cache


def _mirror(theirs: Path, ours: Path, caches: Collection[str], is_writable: Callable[[str], bool]) -> None:
    """Link to everything in the user's folder except its caches. Settings that an earlier run left here are removed."""
    if ours.is_symlink() or not ours.is_dir():
        delete(ours)
        ours.mkdir()
    ours.chmod(0o700)
    linked = {
        entry.name: entry
        for entry in _entries(theirs)
        if entry.name not in caches or is_writable(os.path.realpath(entry))
    }
    for entry in _entries(ours):
        if entry.name not in caches or entry.name in linked or entry.is_symlink():
            delete(entry)
    for name, entry in linked.items():
        (ours / name).symlink_to(entry)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_blocks * 512
    return size
