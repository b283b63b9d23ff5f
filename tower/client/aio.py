"""The asynchronous client of the control socket."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeVar

from tower.client.control import connect, no_answer
from tower.protocol import wire
from tower.protocol.home import Home
from tower.protocol.requests import Request

_LONGEST_REPLY = 1 << 30
R = TypeVar("R")


async def stream(home: Home, request: Request[R]) -> AsyncGenerator[R, None]:
    """Yield each result of a request, until the engine closes the connection."""
    encoded = wire.encode(request)
    reader, writer = await asyncio.open_unix_connection(sock=connect(home, timeout=0), limit=_LONGEST_REPLY)
    try:
        writer.write(encoded)
        while (line := await reader.readline()).endswith(b"\n"):
            yield wire.decode(line)
    except OSError as error:
        raise no_answer(home, error) from None
    finally:
        writer.close()


async def ask(home: Home, request: Request[R]) -> R:
    async with aclosing(stream(home, request)) as results:
        async for result in results:
            return result
    raise no_answer(home, "it hung up")
