"""The operator's door for a client that has an event loop."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from tower.client.control import connect, decode, encode, no_answer
from tower.protocol.home import Home

_LONGEST_REPLY = 1 << 30


async def stream(home: Home, op: str, /, **arguments: Any) -> AsyncGenerator[Any, None]:
    """Each result of a request, until the engine hangs up."""
    request = encode(op, arguments)
    reader, writer = await asyncio.open_unix_connection(sock=connect(home, timeout=0), limit=_LONGEST_REPLY)
    try:
        writer.write(request)
        while (line := await reader.readline()).endswith(b"\n"):
            yield decode(line)
    except OSError as error:
        raise no_answer(home, error) from None
    finally:
        writer.close()


async def ask(home: Home, op: str, /, **arguments: Any) -> Any:
    async with aclosing(stream(home, op, **arguments)) as results:
        async for result in results:
            return result
    raise no_answer(home, "it hung up")
