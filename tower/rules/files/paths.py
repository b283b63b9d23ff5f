"""Compares, groups and matches paths as strings."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from pathspec import GitIgnoreSpec


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def relative(path: str, folder: str) -> str:
    """The path as seen from a folder that holds it; otherwise unchanged."""
    return (path[len(folder) :].lstrip("/") or ".") if within(path, folder) else path


def ancestors(path: str) -> Iterator[str]:
    """An absolute path, then each folder above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def condensed(paths: Iterable[str], most: int) -> dict[str, list[str]]:
    """Group absolute paths so that no folder holds more than `most` groups.

    A group is either one path under its own name, or all the paths beneath a folder. The deepest
    folders are grouped first, so as few other files as possible come under one.
    """
    groups = {path: [path] for path in paths}
    if len(groups) <= most:
        return groups
    by_depth: dict[int, dict[str, list[str]]] = {}

    def pass_up(path: str, keys: list[str]) -> None:
        folder = path.rpartition("/")[0]
        by_depth.setdefault(folder.count("/"), {}).setdefault(folder, []).extend(keys)

    for path in groups:
        pass_up(path, [path])
    for depth in range(max(by_depth, default=0), -1, -1):
        for folder, keys in by_depth.get(depth, {}).items():
            name = folder or "/"
            if len(keys) > most:
                groups[name] = [path for key in {*keys, name} for path in groups.pop(key, ())]
                keys = [name]
            if folder:
                pass_up(folder, keys)
    return groups


@lru_cache(maxsize=256)
def globs(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)
