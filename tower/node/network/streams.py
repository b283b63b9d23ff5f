"""Copies bytes between connections."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

BLOCK = 65536


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()


async def copy(source: Stream, sink: Stream, before: Callable[[], Awaitable[None]] | None = None) -> None:
    with suppress(OSError):
        while data := await source.reader.read(BLOCK):
            if before is not None:
                await before()
            await sink.send(data)
        sink.writer.write_eof()


async def splice(inside: Stream, outside: Stream) -> None:
    try:
        await asyncio.gather(copy(inside, outside), copy(outside, inside))
    finally:
        outside.writer.close()


async def first_of(*works: Coroutine[Any, Any, Any]) -> Any:
    """Return the result of whichever finishes first, and cancel the others."""
    tasks = list(map(asyncio.ensure_future, works))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
