"""What the agent API adds to Starlette's requests and responses, and the keys that it puts in a scope."""

import asyncio
import json
from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tower.protocol.wire import MAX_REQUEST
from tower.rules.calls import Verdict
from tower.rules.refusal import Refusal
from tower.server import json_codec

T = TypeVar("T")

HOLDER = "tower.holder"
"""The key in a request's scope for the holder of its token."""
SERVER = "tower.server"
"""The key for the name of the proxied MCP server."""
NODE = "tower.node"
"""The key for the name of the node that relayed the request. One from home has none."""
TRANSLATED = "tower.translated"
"""The key for `ApiRequest.translated`."""
HOOK_OF = "tower.hook_of"
"""The key for the id of the run whose hook the request proved to be."""
UNDELIVERED = "tower.undelivered"
"""The key that is true if a relayed reply did not reach its client."""
VERDICT = "tower.verdict"
"""The type of the one message in a reply that the node is to word."""
_LISTEN_AFTER = 0.02


class Rejected(Exception):
    def __init__(self, status: int, refusal: Refusal) -> None:
        self.status, self.refusal = status, refusal


async def read_body(request: Request) -> bytes:
    """Read a request body. One over the limit is read and dropped, so that its sender gets the refusal."""
    parts, size = [], 0
    async for part in request.stream():
        size += len(part)
        if size <= MAX_REQUEST:
            parts.append(part)
        elif size > 4 * MAX_REQUEST:
            break
    if size > MAX_REQUEST:
        raise Rejected(413, json_codec.TOO_LARGE)
    return b"".join(parts)


async def parse(body: bytes) -> dict[str, Any]:
    data = await json_codec.parse(body)
    if isinstance(data, Refusal):
        raise Rejected(413 if data.code == "too_large" else 400, data)
    return data


def with_body(body: bytes, app: ASGIApp) -> ASGIApp:
    """Wrap an application so that it receives a body which has been read already."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await app(scope, replay, send)

    return wrapped


async def while_connected(receive: Receive, work: Awaitable[T]) -> T:
    """Await work for a client whose request has been read, and cancel it if the client disconnects."""
    async with asyncio.timeout(None) as deadline:
        loop = asyncio.get_running_loop()
        listening: list[asyncio.Future[Message]] = []

        def give_up(gone: asyncio.Future[Message]) -> None:
            if listening and not gone.cancelled():
                deadline.reschedule(0)

        def listen() -> None:
            listening.append(asyncio.ensure_future(receive()))
            listening[0].add_done_callback(give_up)

        # Most work is done sooner, and so never pays for a listener.
        start = loop.call_later(_LISTEN_AFTER, listen)
        try:
            return await work
        finally:
            start.cancel()
            if listening:
                listening.pop().cancel()


def json_response(data: Mapping[str, Any], status: int = 200) -> Response:
    # Not JSONResponse, which fails on a lone surrogate.
    return Response(json.dumps(data), status, media_type="application/json")


def verdict_response(verdict: Verdict) -> ASGIApp:
    async def respond(_scope: Scope, _receive: Receive, send: Send) -> None:
        await send({"type": VERDICT, "verdict": verdict})

    return respond
