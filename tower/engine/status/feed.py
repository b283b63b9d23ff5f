"""One client's stream of changes to the board. A client that stalls gets fewer updates, and delays nobody."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from typing import Any

from tower.engine.core.context import Context
from tower.engine.status.live_state import LiveState

_BETWEEN_UPDATES = 0.05
_FOR_EACH_RUN = 0.002
"""Runs that all print would otherwise each be sent twenty times a second."""


async def updates(
    context: Context, board: LiveState, topics: Collection[str], over: asyncio.Event
) -> AsyncGenerator[dict[str, Any], None]:
    singles = {name: view for name, view in board.singles.items() if name in topics}
    tables = {name: table for name, table in board.tables.items() if name in topics}
    changed: dict[str, dict[str, None]] = {name: {} for name in singles}
    changed |= {name: dict.fromkeys(table.keys()) for name, table in tables.items()}
    sent: dict[str, object] = {}
    news = asyncio.Event()

    def note(topic: str, key: str) -> None:
        if topic in topics:
            changed.setdefault(topic, {})[key] = None
        news.set()

    def take() -> dict[str, Any]:
        update: dict[str, Any] = {}
        for name, view in singles.items():
            # Nearly anything can move the summary's figures.
            if (name in changed or name == "summary") and (value := view()) != sent.get(name):
                update[name] = sent[name] = value
        for name, table in tables.items():
            if name in changed:
                rows = {key: table.row(key) for key in changed[name]}
                update[name] = rows if name in sent else {key: row for key, row in rows.items() if row}
                sent[name] = True
        changed.clear()
        return update

    disconnect = context.signals.changed.connect(note)
    ending = asyncio.ensure_future(over.wait())
    ending.add_done_callback(lambda _: news.set())
    try:
        yield take()
        while not over.is_set():
            await news.wait()
            news.clear()
            if update := take():
                yield update
            pause = min(_BETWEEN_UPDATES + _FOR_EACH_RUN * len(update.get("runs", ())), 0.25)
            await asyncio.wait([ending], timeout=pause)
        yield take() | {"ended": True}
    finally:
        disconnect()
        ending.cancel()
