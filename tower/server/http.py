"""The little of HTTP that the agents' door needs, on bare ASGI so that a hook costs no framework."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any, TypeVar

from tower.protocol.wire import MAX_REQUEST
from tower.rules.refusal import Refusal

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
T = TypeVar("T")

HOLDER = "tower.holder"
"""The key in a request's scope under which the door names the holder of its token."""
SERVER = "tower.server"
"""And the one for the name of the declared server that the request is for."""
TOO_LARGE = Refusal("too_large", "a request is at most 16 MB; write the text to a file and pass its path")


class Rejected(Exception):
    def __init__(self, status: int, refusal: Refusal) -> None:
        self.status, self.refusal = status, refusal


class HungUp(Exception):
    pass


async def read_body(receive: Receive) -> bytes:
    """What is over the limit is read and dropped, so that its sender is still there to be told."""
    parts: list[bytes] = []
    size, more = 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HungUp
        part, more = message.get("body", b""), message.get("more_body", False)
        size += len(part)
        if size <= MAX_REQUEST:
            parts.append(part)
        elif size > 4 * MAX_REQUEST:
            break
    if size > MAX_REQUEST:
        raise Rejected(413, TOO_LARGE)
    return b"".join(parts)


def parse(body: bytes) -> dict[str, Any]:
    try:
        data = json.loads(body.decode(errors="replace") or "{}")
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise Rejected(400, Refusal("bad_request", "the request must be a JSON object"))
    return data


def replay(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives a body which has been read already."""
    unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


async def while_connected(receive: Receive, work: Awaitable[T]) -> T:
    """Do something for a client whose request has been read, and give it up if the client goes."""
    async with asyncio.timeout(None) as patience:
        loop = asyncio.get_running_loop()
        listening: list[asyncio.Future[Message]] = []

        def give_up(gone: asyncio.Future[Message]) -> None:
            if listening and not gone.cancelled():
                patience.reschedule(0)

        def listen() -> None:
            listening.append(asyncio.ensure_future(receive()))
            listening[0].add_done_callback(give_up)

        # Most work is done before the loop turns, and so never pays for a listener.
        start = loop.call_soon(listen)
        try:
            return await work
        finally:
            start.cancel()
            if listening:
                listening.pop().cancel()


async def reply(send: Send, status: int, data: Mapping[str, Any]) -> None:
    body = json.dumps(data).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
