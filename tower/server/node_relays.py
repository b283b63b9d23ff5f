"""Gives the agent API the requests that other nodes took on their own loopback, and sends back its replies."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress

from starlette.types import ASGIApp, Message, Scope

from tower.engine.core.context import Context
from tower.engine.engine import Engine
from tower.node.cluster import NodeLost
from tower.node.network.interface import ApiRequest, Closed, Headers, Network, Opened, ReplyPart
from tower.rules.calls import Verdict
from tower.server import http


@contextmanager
def relaying(engine: Engine, api: ASGIApp) -> Iterator[None]:
    """Serve each node of the cluster from when its runs are adopted until it is lost."""
    context = engine.context
    relays: dict[str, asyncio.Task[None]] = {}

    def review() -> None:
        for name in engine.node_watch.working():
            if name not in relays or relays[name].done():
                relays[name] = context.spawn(_relay(context, api, name, context.nodes.named(name).network))

    disconnect = engine.node_watch.changed.connect(review)
    try:
        review()
        yield
    finally:
        disconnect()
        for relay in relays.values():
            relay.cancel()


async def _relay(context: Context, api: ASGIApp, name: str, network: Network) -> None:
    exchanges: dict[str, _Exchange] = {}

    async def serve(key: str) -> None:
        try:
            await exchanges[key].serve(api)
        finally:
            del exchanges[key]

    def close_all() -> None:
        for exchange in exchanges.values():
            exchange.over.set()

    try:
        with suppress(NodeLost):
            async with aclosing(network.api_requests()) as stream:
                async for news in stream:
                    match news:
                        case Opened():
                            close_all()
                        case ApiRequest(key):
                            exchanges[key] = _Exchange(network, name, news)
                            context.spawn(serve(key))
                        case Closed(key) if key in exchanges:
                            exchanges[key].over.set()
    finally:
        close_all()


class _Exchange:
    """One request, as an ASGI server presents it."""

    def __init__(self, network: Network, node: str, request: ApiRequest) -> None:
        self.over = asyncio.Event()
        """Set when the reply is whole, or the client has gone."""
        self._network = network
        self._key = request.key
        self._unread: list[Message] = [{"type": "http.request", "body": request.body}]
        self._head: tuple[int, Headers] | None = None
        self._has_begun = False
        self._scope: Scope = {
            "type": "http",
            "method": request.method,
            "path": request.path,
            "query_string": request.query,
            "headers": list(request.headers),
            http.NODE: node,
            http.TRANSLATED: request.translated,
        }

    async def serve(self, api: ASGIApp) -> None:
        try:
            await api(self._scope, self._receive, self._send)
        except Exception:
            await self._write(ReplyPart(None if self._has_begun else (500, ()), b"", is_last=True))
            raise

    async def _receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        await self.over.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == http.VERDICT:
            await self._write(message["verdict"])
        elif message["type"] == "http.response.start":
            self._head = message["status"], (headers := list(message.get("headers", ())))
            # The head of a plain reply goes with its body. That of a stream cannot wait.
            if all(name != b"content-length" for name, _ in headers):
                await self._write(ReplyPart(self._head, b"", is_last=False))
        else:
            head = None if self._has_begun else self._head
            await self._write(ReplyPart(head, message.get("body", b""), not message.get("more_body")))

    async def _write(self, part: ReplyPart | Verdict) -> None:
        self._has_begun, was_written = True, False
        if self.over.is_set():
            self._scope.setdefault(http.UNDELIVERED, True)
            return
        with suppress(NodeLost):
            was_written = await self._network.reply(self._key, part, self._scope.get(http.HOOK_OF))
        self._scope[http.UNDELIVERED] = not was_written
        if not was_written or isinstance(part, Verdict) or part.is_last:
            self.over.set()
