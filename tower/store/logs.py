"""The store's append-only parts: the audit trail, friction and spending."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from tower.callbacks import call_each
from tower.protocol.events import AuditEvent
from tower.rules.coordination.friction import MAX_EVENTS, FrictionSignal
from tower.store.database import Database


class _Log:
    """Its rows are numbered in order of arrival."""

    def __init__(self, database: Database, table: str, now: Callable[[], float]) -> None:
        self.last: int = database.execute(f"SELECT coalesce(max(id), 0) FROM {table}")[0][0]
        self.listeners: list[Callable[[], None]] = []
        self._database = database
        self._now = now

    def _append(self, sql: str, values: Sequence[object]) -> int:
        number: int = self._database.execute(f"{sql} RETURNING id", values)[0][0]
        self._database.after_commit(lambda: self._appended(number))
        return number

    def _appended(self, number: int) -> None:
        self.last = number
        call_each(self.listeners)


class EventLog(_Log):
    def __init__(self, database: Database, now: Callable[[], float]) -> None:
        super().__init__(database, "events", now)

    def add(self, event: AuditEvent) -> None:
        """Part of the open transaction, or else one of its own."""
        with self._database.transaction(durable=False):
            sql = "INSERT INTO events (at, kind, facts) VALUES (?, ?, ?)"
            self._append(sql, (self._now(), event.kind, json.dumps(event.facts())))

    def read(
        self,
        *,
        after: int = 0,
        since: float = 0.0,
        kinds: Sequence[str] = (),
        limit: int,
        newest: bool = False,
    ) -> list[dict[str, Any]]:
        """Oldest first. `kinds` are prefixes."""
        if since:
            first = self._database.execute(
                "SELECT id FROM events WHERE at >= ? ORDER BY at LIMIT 1", (since,)
            )
            if not first:
                return []
            after = max(after, first[0][0] - 1)
        of_kinds = " OR ".join("instr(kind, ?) = 1" for _ in kinds) or "1"
        rows = self._database.execute(
            f"SELECT id, at, kind, facts FROM events WHERE id > ? AND ({of_kinds}) "
            f"ORDER BY id {'DESC' if newest else 'ASC'} LIMIT ?",
            (after, *kinds, limit),
        )
        return [
            {"id": id_, "at": at, "kind": kind, **json.loads(facts)} for id_, at, kind, facts in sorted(rows)
        ]


class FrictionLog(_Log):
    """Windows are `[start, end)`."""

    def __init__(self, database: Database, now: Callable[[], float], bound: int = MAX_EVENTS) -> None:
        super().__init__(database, "friction", now)
        self._bound = bound

    def add(self, signal: FrictionSignal, agent: str | None, root: str | None) -> None:
        with self._database.transaction(durable=False):
            sql = "INSERT INTO friction (at, signal, agent, root) VALUES (?, ?, ?, ?)"
            number = self._append(sql, (self._now(), signal.value, agent, root))
            if number - self._database.execute("SELECT min(id) FROM friction")[0][0] >= self._bound:
                self._database.execute("DELETE FROM friction WHERE id <= ?", (number - self._bound // 2,))

    def read(self, start: float, end: float) -> list[dict[str, Any]]:
        keys = ("at", "signal", "agent", "root")
        sql = f"SELECT {', '.join(keys)} FROM friction WHERE at >= ? AND at < ? ORDER BY at, id"
        return [
            {key: value for key, value in zip(keys, row, strict=True) if value is not None}
            for row in self._database.execute(sql, (start, end))
        ]

    def counts(self, start: float, end: float, buckets: int) -> list[tuple[int, str, str | None, int]]:
        """Bucket, signal, agent and how many."""
        return self._database.execute(
            "SELECT min(CAST((at - ?1) * ?3 / (?2 - ?1) AS INT), ?3 - 1), signal, agent, count(*) "
            "FROM friction WHERE at >= ?1 AND at < ?2 GROUP BY 1, 2, 3",
            (start, end, buckets),
        )


class Spending:
    """Dollars by the minute, for the reserve's rolling window."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, at: float, usd: float) -> None:
        sql = "INSERT INTO spending VALUES (?1, ?2) ON CONFLICT (minute) DO UPDATE SET usd = usd + ?2"
        self._database.execute(sql, (int(at // 60), usd))

    def since(self, start: float) -> tuple[float, float | None]:
        """The sum, and the start from which it will be less."""
        sql = "SELECT total(usd), min(minute) FROM spending WHERE minute >= ?"
        usd, oldest = self._database.execute(sql, (int(start // 60),))[0]
        return max(0.0, usd), None if oldest is None else (oldest + 1) * 60.0

    def by_agent(self, since: float) -> list[tuple[str | None, str, int, int, float | None, int, int]]:
        """By pipeline and agent: runs, those with no cost, dollars, whether any is an estimate, tokens."""
        return self._database.execute(
            "SELECT pipeline, agent, count(*), count(*) - count(cost_usd), sum(cost_usd), max(estimated), "
            "coalesce(sum(tokens), 0) FROM runs WHERE ended_at >= ? OR ended_at IS NULL GROUP BY 1, 2 "
            "ORDER BY 5 DESC, 1, 2",
            (since,),
        )
