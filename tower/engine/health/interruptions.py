"""Stops waiting for something when a condition comes to hold, such as a node's silence."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from tower.engine.core.context import Context, Signal
from tower.node.cluster import NodeState


class Interrupted(Exception):
    pass


@asynccontextmanager
async def unless(holds: Callable[[], bool], changed: Signal[*tuple[Any, ...]]) -> AsyncIterator[None]:
    """Cancel the block and raise `Interrupted` if a condition holds, now or when a signal is next sent."""
    if holds():
        raise Interrupted

    def look(*_: object) -> None:
        if deadline.when() is None and holds():
            deadline.reschedule(0)

    deadline, disconnect = asyncio.timeout(None), changed.connect(look)
    try:
        async with deadline:
            yield
    except TimeoutError:
        if deadline.expired():
            raise Interrupted from None
        raise
    finally:
        disconnect()


def while_up(context: Context, node: str | None) -> AbstractAsyncContextManager[None]:
    """Interrupt the block unless a node is up. Home always is."""

    def is_down() -> bool:
        return node not in context.nodes.all(NodeState.UP)

    return unless(lambda: node is not None and is_down(), context.signals.nodes_changed)
