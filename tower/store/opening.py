"""Creates, opens, checks and migrates the store's file."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tower.store.schema import STEPS


class StoreError(Exception):
    """The store cannot be read or written. The message names the cause and the fix."""


def explain(path: str, error: sqlite3.Error | OSError) -> StoreError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return _damaged(path, str(error))
    return StoreError(
        f"the store {path} cannot be used ({error}); free some disk space, or fix its permissions"
    )


def open_for_writing(path: str, steps: Sequence[str] = STEPS) -> sqlite3.Connection:
    try:
        if not os.path.exists(path):
            _create(path, steps)
        version = _version(path, len(steps))
        if version < len(steps):
            with (
                closing(sqlite3.connect(path, isolation_level=None)) as older,
                closing(sqlite3.connect(_private(f"{path}.v{version}"))) as copy,
            ):
                older.backup(copy)
                _migrate(older, steps, version)
        connection = sqlite3.connect(path, isolation_level=None)
        connection.execute("PRAGMA foreign_keys = ON")
        # What is replaced, such as a secret's fingerprint, is overwritten wherever that costs no extra write.
        connection.execute("PRAGMA secure_delete = FAST")
    except (sqlite3.Error, OSError) as error:
        raise explain(path, error) from error
    return connection


def open_for_reading(path: str, steps: Sequence[str] = STEPS) -> sqlite3.Connection:
    """Open the store read-only.

    A missing or older one is created or migrated in memory: only an engine writes.
    """
    try:
        version = _version(path, len(steps)) if os.path.exists(path) else 0
        if version == len(steps):
            return _read_only(path)
        connection = sqlite3.connect(":memory:", isolation_level=None)
        if version:
            with closing(_read_only(path)) as older:
                older.backup(connection)
        _migrate(connection, steps, version)
    except (sqlite3.Error, OSError) as error:
        raise explain(path, error) from error
    return connection


def _create(path: str, steps: Sequence[str]) -> None:
    """Create the store under a temporary name and rename it, so that an empty file always means damage."""
    draft = f"{path}.new"
    for stale in (draft, f"{draft}-journal", f"{path}-wal", f"{path}-shm"):
        Path(stale).unlink(missing_ok=True)
    with closing(sqlite3.connect(_private(draft), isolation_level=None)) as connection:
        _migrate(connection, steps, 0)
        connection.execute("PRAGMA journal_mode = WAL")
    os.replace(draft, path)


def _migrate(connection: sqlite3.Connection, steps: Sequence[str], version: int) -> None:
    connection.executescript(
        f"BEGIN; {';'.join(steps[version:])}; PRAGMA user_version = {len(steps)}; COMMIT;"
    )


def _version(path: str, newest: int) -> int:
    # SQLite would take an empty file for a new store, and delete its log.
    if os.path.getsize(path) == 0:
        raise _damaged(path, "it is empty")
    with closing(_read_only(path)) as connection:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        tables = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
    if version > newest:
        raise StoreError(
            f"the store {path} has format {version}, and this Tower reads up to {newest}; "
            "it is untouched, so upgrade Tower to open it"
        )
    if version == 0 or tables == 0:
        raise _damaged(path, "it holds none of Tower's tables")
    return version


def _read_only(path: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)


def _private(path: str) -> str:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    return path


def _damaged(path: str, cause: str) -> StoreError:
    return StoreError(
        f"the store {path} is damaged ({cause}) and has been left as it is; restore it from a backup, "
        "rescue it with sqlite3's `.recover`, or move it away to start with no history"
    )
