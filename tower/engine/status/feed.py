"""One client's stream of changes to the board. A client that stalls gets fewer updates, and delays nobody."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection
from typing import Any

from tower.engine.core.context import Context
from tower.engine.status.live_state import LiveState
from tower.engine.status.pacing import Pacer

_BETWEEN_UPDATES = 0.05
_FOR_EACH_RUN = 0.002
"""Runs that all print would otherwise each be sent twenty times a second."""


async def updates(
    context: Context,
    board: LiveState,
    topics: Collection[str],
    over: asyncio.Event,
    failure: Callable[[], str | None],
) -> AsyncGenerator[dict[str, Any], None]:
    singles = {name: view for name, view in board.singles.items() if name in topics}
    tables = {name: table for name, table in board.tables.items() if name in topics}
    changed: dict[str, dict[str, None]] = {name: {} for name in singles}
    sent: dict[str, object] = {}
    news = asyncio.Event()

    def note(topic: str, key: str) -> None:
        if topic in topics:
            changed.setdefault(topic, {})[key] = None
        news.set()

    async def take() -> dict[str, Any]:
        """Build an update. What changes while a large one is built goes into the next."""
        update: dict[str, Any] = {}
        due, pacer = changed.copy(), Pacer()
        changed.clear()
        for name, view in singles.items():
            # Nearly anything can move the summary's figures.
            if (name in due or name == "summary") and (value := view()) != sent.get(name):
                update[name] = sent[name] = value
        for name, table in tables.items():
            if name in due or name not in sent:
                rows = {}
                for key in due[name] if name in sent else list(table.keys()):
                    rows[key] = table.row(key)
                    await pacer.pause_if_due()
                update[name] = rows if name in sent else {key: row for key, row in rows.items() if row}
                sent[name] = True
        return update

    disconnect = context.signals.changed.connect(note)
    ending = asyncio.ensure_future(over.wait())
    ending.add_done_callback(lambda _: news.set())
    try:
        yield await take()
        while not over.is_set():
            await news.wait()
            news.clear()
            if update := await take():
                yield update
            pause = min(_BETWEEN_UPDATES + _FOR_EACH_RUN * len(update.get("runs", ())), 0.25)
            await asyncio.wait([ending], timeout=pause)
        yield await take() | {"ended": True} | ({"failure": why} if (why := failure()) else {})
    finally:
        disconnect()
        ending.cancel()
