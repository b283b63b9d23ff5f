"""Finds what a program needs in order to start: the links that lead to it, and the folder it was installed in."""

import os

from tower.node.files import disk
from tower.rules.files.paths import ancestors

_MOST_LINKS = 40
"""Linux gives up on a path after as many."""


def links_on_the_way(path: str) -> dict[str, str]:
    """Return each link that is followed to open an absolute path, by its own real place, with its text."""
    links: dict[str, str] = {}
    here, left, followed = "/", path.split("/"), 0
    while left and followed < _MOST_LINKS:
        step = os.path.normpath(os.path.join(here, left.pop(0)))
        try:
            text = links[step] = os.readlink(step)
        except OSError:
            here = step
        else:
            here = "/" if os.path.isabs(text) else here
            left[:0] = text.split("/")
            followed += 1
    return links


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def linked_programs(folder: str) -> list[str]:
    return [entry.path for entry in disk.entries(folder) if entry.is_symlink() and is_program(entry.path)]


def installation_of(program: str) -> str:
    """Return the `node_modules` or virtual environment that holds a program's real file, or else that file."""
    real = os.path.realpath(program)
    if packages := [folder for folder in ancestors(real) if os.path.basename(folder) == "node_modules"]:
        return packages[-1]
    prefix = os.path.dirname(os.path.dirname(real))
    return prefix if os.path.isfile(f"{prefix}/pyvenv.cfg") else real
