"""Whether this machine's SQLite and disk can hold a factory's state."""

import sqlite3
from dataclasses import dataclass

import psutil

from tower.node.files.watches import NETWORK_FILE_SYSTEMS
from tower.protocol.home import Home
from tower.rules.files.paths import within

_OLDEST_SQLITE = (3, 35)
"""The first with `RETURNING`."""


@dataclass(frozen=True)
class StateCheck:
    folder: str
    sqlite: str
    faults: list[str]
    warnings: list[str]


def check_state(home: Home) -> StateCheck:
    faults, warnings = [], []
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        faults.append(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the store needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later. Install Tower with a Python that has a newer one, "
            "such as one from `uv python install`."
        )
    if (kind := _file_system(home.folder)).startswith(NETWORK_FILE_SYSTEMS):
        warnings.append(
            f"{home.folder} is on a network disk ({kind}), where the store can be corrupted. "
            "Set TOWER_HOME to a folder on a local disk."
        )
    return StateCheck(home.folder, sqlite3.sqlite_version, faults, warnings)


def _file_system(path: str) -> str:
    """Return the type of the deepest mount above a path. Of two at one place, the later hides the earlier."""
    above = [mount for mount in psutil.disk_partitions(all=True) if within(path, mount.mountpoint)]
    return max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype if above else ""
