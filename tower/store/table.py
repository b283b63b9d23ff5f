"""A table of records, of which the live ones are also held in memory."""

import secrets
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import Any, Generic, Protocol, Self, TypeVar

from tower.callbacks import call_each
from tower.rules.prefixes import MOST_CANDIDATES
from tower.store.database import Database
from tower.store.index import GroupIndex
from tower.store.rows import Codec, to_column

RECENT = 1000


class Keyed(Protocol):
    @property
    def id(self) -> str: ...


R = TypeVar("R", bound=Keyed)
G = TypeVar("G", bound=Hashable)


class RecordTable(Generic[R]):
    def __init__(
        self,
        database: Database,
        name: str,
        record: type[R],
        *,
        live_where: str = "0",
        is_live: Callable[[R], bool] = lambda record: False,
    ) -> None:
        """Create the table. `live_where` and `is_live` are the same condition, for a row and for a record."""
        self.name = name
        self.listeners: list[Callable[[str], None]] = []
        """Each is called with the id of a changed record, after the commit."""
        self._database = database
        self._codec = codec = Codec(record)
        self._is_live = is_live
        self._recent: dict[str, R] | None = None
        # An upsert keeps the row's number, and so its place in the order of arrival.
        updates = ", ".join(f'"{column}" = excluded."{column}"' for column in codec.names[1:])
        insert = f"INSERT INTO {name} ({codec.columns}) VALUES ({codec.slots})"
        self._upsert = f"{insert} ON CONFLICT (id) DO UPDATE SET {updates}"
        self.live: dict[str, R] = {record.id: record for record in self.select(live_where)}
        """Oldest first."""
        self._arrivals = count()
        self._positions = {key: next(self._arrivals) for key in self.live}
        self._indexes: list[GroupIndex[Any, R]] = []

    @classmethod
    def all_live(cls, database: Database, name: str, record: type[R]) -> Self:
        """Create a table whose records are all held in memory."""
        return cls(database, name, record, live_where="1", is_live=lambda _: True)

    def index(self, group_of: Callable[[R], G | None]) -> GroupIndex[G, R]:
        """Make an index of the live records, which follows every write and rollback."""
        index = GroupIndex(group_of)
        for key, record in self.live.items():
            index.update(self._positions[key], record)
        self._indexes.append(index)
        return index

    def regroup(self, key: str) -> None:
        """Index a record again, when its group depends on something outside it that has changed."""
        if key in self.live:
            self._set(key, self.live[key], self._positions[key])

    def new_id(self, prefix: str) -> str:
        """Generate an id that is short enough to type."""
        return self.new_ids(prefix, 1)[0]

    def new_ids(self, prefix: str, how_many: int) -> list[str]:
        found: set[str] = set()
        while lacking := how_many - len(found):
            drawn = [f"{prefix}-{secrets.token_hex(3)}" for _ in range(lacking)]
            found |= set(drawn) - {record.id for record in self.having("id", drawn)}
        return list(found)

    def get(self, key: str) -> R | None:
        return self.live.get(key) or next(iter(self.select("id = ?", key)), None)

    def __getitem__(self, key: str) -> R:
        record = self.get(key)
        if record is None:
            raise KeyError(key)
        return record

    def select(self, where: str, *parameters: object, order: str = "rowid") -> list[R]:
        return list(self._read(where, parameters, order))

    def having(self, column: str, values: Sequence[str]) -> list[R]:
        """Return the records that have any of many values in an indexed column."""
        return self.select(f"{column} IN (SELECT value FROM json_each(?))", values)

    def count(self, where: str, *parameters: object) -> int:
        return int(
            self._database.execute(f"SELECT count(*) FROM {self.name} WHERE {where}", parameters)[0][0]
        )

    def ids_like(self, prefix: str) -> list[str]:
        return [record.id for record in self.starting_with(prefix)]

    def starting_with(self, prefix: str, *, column: str = "id") -> list[R]:
        """Return the records that a prefix of an indexed column may mean, or enough to show that it is ambiguous."""
        where, last = f"{column} >= ? AND {column} < ?", prefix + chr(sys.maxunicode)
        return (
            self.select(where, prefix, last, order=f"{column} LIMIT {MOST_CANDIDATES + 1}") if prefix else []
        )

    def ended_since(self, since: float, most: int | None = None) -> Iterator[R]:
        """Return the newest records that ended since a time. They are read now, and decoded as they are taken."""
        newest = (
            f"SELECT rowid FROM {self.name} WHERE ended_at >= ? ORDER BY ended_at DESC, rowid DESC LIMIT ?"
        )
        return self._read(f"rowid IN ({newest})", (since, -1 if most is None else most), "rowid")

    def recent(self, most: int = RECENT) -> Sequence[R]:
        """Return the most recently ended records, oldest first. Only for records that have an `ended_at`."""
        return list(self._ended().values())[-most:] if most else []

    def count_older(self, most: int) -> int:
        """Count the ended records that `recent(most)` leaves out."""
        held = len(self._ended())
        return (held if held < RECENT else self.count_ended()) - len(self.recent(most))

    def count_ended(self) -> int:
        # All rows less the live ones, because SQLite counts a whole table without visiting each row.
        return int(self._database.execute(f"SELECT count(*) FROM {self.name}")[0][0]) - len(self.live)

    def in_view(self, key: str) -> R | None:
        """Return the record, if it is live or among the newest that have ended."""
        return self.live.get(key) or (self._recent or {}).get(key)

    def put(self, record: R) -> R:
        self._database.execute(self._upsert, self._codec.row(record))
        self._hold(record.id, record if self._is_live(record) else None)
        self._database.after_commit(lambda: self._committed(record.id, record))
        return record

    def delete(self, key: str) -> None:
        self._database.execute(f"DELETE FROM {self.name} WHERE id = ?", [to_column(key)])
        self._hold(key, None)
        self._database.after_commit(lambda: self._committed(key, None))

    def _read(self, where: str, parameters: Sequence[object], order: str) -> Iterator[R]:
        sql = f"SELECT {self._codec.columns} FROM {self.name} WHERE {where} ORDER BY {order}"
        return map(self._codec.record, self._database.execute(sql, list(map(to_column, parameters))))

    def _ended(self) -> dict[str, R]:
        if self._recent is None:
            newest = self.select("ended_at IS NOT NULL", order=f"ended_at DESC, rowid DESC LIMIT {RECENT}")
            self._recent = {record.id: record for record in reversed(newest)}
        return self._recent

    def _hold(self, key: str, record: R | None) -> None:
        before = self.live.get(key)
        position = next(self._arrivals) if before is None else self._positions[key]

        def undo() -> None:
            if before is not None and key not in self.live:
                self._database.after_undoing(self._restore_order)
            self._set(key, before, position)

        self._database.on_rollback(undo)
        self._set(key, record, position)

    def _set(self, key: str, record: R | None, position: int) -> None:
        if record is None:
            self.live.pop(key, None)
            self._positions.pop(key, None)
        else:
            self.live[key], self._positions[key] = record, position
        for index in self._indexes:
            index.update(position, record)

    def _restore_order(self) -> None:
        """Sort `live` in place, since others hold references to it."""
        ordered = sorted(self.live.items(), key=lambda item: self._positions[item[0]])
        self.live.clear()
        self.live.update(ordered)

    def _committed(self, key: str, record: R | None) -> None:
        changed = [key]
        if self._recent is not None:
            if record is None or self._is_live(record):
                self._recent.pop(key, None)
            else:
                self._recent[key] = record
            if len(self._recent) > RECENT:
                changed.append(next(iter(self._recent)))
                del self._recent[changed[-1]]
        for each in changed:
            call_each(self.listeners, each)
