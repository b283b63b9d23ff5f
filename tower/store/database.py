"""Transactions. State held in memory changes with them, and is restored if they fail."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tower.callbacks import call_each
from tower.store.opening import explain


class Database:
    def __init__(self, connection: sqlite3.Connection, path: str) -> None:
        self._connection = connection
        self._path = path
        self._durable: bool | None = None
        self._is_synced = True
        self._open = False
        self._undo: list[Callable[[], object]] = []
        self._repairs: set[Callable[[], object]] = set()
        self._effects: list[Callable[[], object]] = []

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise explain(self._path, error) from error

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """Open a transaction; a nested one joins the outer one. Never await inside one.

        One that is not `durable` survives a crash of the engine, but perhaps not a power cut.
        """
        if self._open:
            yield
            return
        if durable != self._durable:
            self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self.execute("BEGIN IMMEDIATE")
        self._open = True
        self._is_synced &= durable
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            call_each(reversed(self._undo))
            call_each(self._repairs)
            self._repairs.clear()
            if self._connection.in_transaction:
                self.execute("ROLLBACK")
            raise
        finally:
            self._open = False
            effects, self._effects, self._undo = self._effects, [], []
        call_each(effects)

    def sync(self) -> None:
        """Make every commit so far durable. One sync covers any number of commits that were not."""
        assert not self._open, "an open transaction cannot be synced"
        if not self._is_synced:
            # SQLite syncs its whole log at a durable commit, but only at one that writes.
            with self.transaction():
                [(version,)] = self.execute("PRAGMA user_version")
                self.execute(f"PRAGMA user_version = {version}")
            self._is_synced = True

    def on_rollback(self, undo: Callable[[], object]) -> None:
        assert self._open, "a write needs a transaction"
        self._undo.append(undo)

    def after_undoing(self, repair: Callable[[], object]) -> None:
        """During a rollback, schedule a callback to run once after every write has been undone."""
        self._repairs.add(repair)

    def after_commit(self, effect: Callable[[], object]) -> None:
        """Run a callback after the open transaction commits, or now if there is none.

        Its failure is logged and not raised, since the caller would take it for a failure to commit.
        """
        if self._open:
            self._effects.append(effect)
        else:
            call_each([effect])

    def close(self) -> None:
        self._connection.close()
