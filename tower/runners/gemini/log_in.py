"""Returns a refreshed Google log-in to the user's own file.

The run's home links to that file, but the CLI saves by renaming a new file over the link.
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from tower.runners.interface import Json
from tower.runners.launch import wiring
from tower.runners.sessions import fields
from tower.runners.sessions.journal import Journal

FILE = "oauth_creds.json"


def remember(theirs: Path, journal: Journal) -> None:
    """Record which log-in a run starts with."""
    with suppress(OSError):
        journal.add("log_in", _identity(_read(theirs)))
        journal.add("log_in_file", os.path.realpath(theirs))


def write_back(ours: Path, journal: Journal) -> None:
    """Replace the user's log-in with the run's, unless they have since logged out, in again or refreshed it."""
    if ours.is_symlink() or not ours.is_file():
        return
    for theirs in map(Path, journal["log_in_file"]):
        with suppress(OSError):
            if _supersedes(refreshed := _read(ours), _read(theirs), journal["log_in"]):
                os.replace(wiring.write(theirs.with_name(f".{FILE}.{uuid4().hex}"), refreshed), theirs)


def _supersedes(refreshed: Json, stored: Json, started_with: Collection[str]) -> bool:
    is_later = fields.count(refreshed, "expiry_date") > fields.count(stored, "expiry_date")
    return is_later and bool(fields.text(refreshed, "refresh_token")) and _identity(stored) in started_with


def _read(path: Path) -> Json:
    return fields.parse(path.read_bytes()) or {}


def _identity(log_in: Json) -> str:
    return hashlib.sha256(ascii(log_in.get("refresh_token")).encode()).hexdigest()
