"""Queries over the store's append-only history: events, friction and spending."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from tower.protocol import requests, views
from tower.store.database import Database
from tower.store.logs import EventLog, FrictionLog, Spending
from tower.store.opening import StoreError, open_for_reading

_EVER = 100 * 365 * 86400.0
Q = TypeVar("Q")
R = TypeVar("R")


class Journals:
    """Answers the queries on a read-only connection of its own."""

    def __init__(self, path: str, now: Callable[[], float]) -> None:
        database = Database(open_for_reading(path), path)
        self.close = database.close
        self._now = now
        self._events = EventLog(database, now)
        self._friction = FrictionLog(database, now)
        self._spending = Spending(database)

    def events(self, request: requests.ReadEvents) -> list[dict[str, Any]]:
        return self._events.read(
            after=request.after,
            since=0.0 if request.since is None else self._now() - request.since,
            kinds=request.kinds or (),
            limit=request.limit,
            newest=request.newest,
        )

    def friction(self, request: requests.ReadFriction) -> list[dict[str, Any]]:
        return self._friction.read(*self._window(request.since))

    def friction_summary(self, request: requests.SummariseFriction) -> views.FrictionSummary:
        counts = [0] * request.buckets
        by_signal: Counter[str] = Counter()
        by_agent: Counter[str] = Counter()
        for bucket, signal, agent, count in self._friction.counts(*self._window(request.since), len(counts)):
            counts[bucket] += count
            by_signal[signal] += count
            if agent is not None:
                by_agent[agent] += count
        return {
            "buckets": counts,
            "by_signal": dict(by_signal.most_common()),
            "by_agent": dict(by_agent.most_common()),
        }

    def spend(self, request: requests.GetSpend) -> list[views.SpendRow]:
        totals = self._spending.by_agent(self._window(request.since)[0])
        return [
            {
                "pipeline": pipeline,
                "agent": agent,
                "runs": runs,
                "unmetered": unmetered,
                "usd": usd,
                "estimated": bool(estimated),
                "tokens": tokens,
            }
            for pipeline, agent, runs, unmetered, usd, estimated, tokens in totals
        ]

    def _window(self, since: float | None) -> tuple[float, float]:
        now = self._now()
        return (now - _EVER, now + _EVER) if since is None else (now - since, now)


class JournalThread:
    """Runs the queries off the event loop, since their cost grows with the history. SQLite releases the GIL."""

    def __init__(self, path: str, now: Callable[[], float]) -> None:
        self._path = path
        self._now = now
        self._journals: Journals | None = None
        self._thread = ThreadPoolExecutor(1, "journals")
        # Opened now, so that queries still work when descriptors run short or the state folder is moved.
        self._thread.submit(self._open)

    async def ask(self, query: Callable[[Journals, Q], R], request: Q) -> R:
        return await asyncio.wrap_future(self._thread.submit(lambda: query(self._open(), request)))

    async def close(self) -> None:
        with suppress(StoreError):
            await asyncio.wrap_future(self._thread.submit(lambda: self._open().close()))
        self._thread.shutdown(wait=False)

    def _open(self) -> Journals:
        if self._journals is None:
            self._journals = Journals(self._path, self._now)
        return self._journals
