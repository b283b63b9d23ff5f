"""The agent API on a node's loopback. It decides nothing: each request waits for the engine's reply.

A run at home freezes as its engine dies, but one here goes on until it needs the engine. So a hook that one engine
leaves unanswered is put to the next: it may carry a result that has yet to raise the run's label. Any other request
may have been carried out, and loses its connection as it would at home.
"""

import asyncio
import json
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from starlette.types import Receive, Scope, Send

from tower.node.launches.interface import Launches
from tower.node.network import http_server
from tower.node.network.interface import ApiRequest, Closed, Opened, ReplyPart
from tower.protocol.characters import whole_characters
from tower.protocol.wire import MAX_REQUEST
from tower.rules.calls import Verdict
from tower.rules.refusal import Refusal
from tower.runners.interface import Hook, Json

if TYPE_CHECKING:
    from uvicorn import Server

_MOST_TO_TRANSLATE = 100_000
"""A longer hook request is left to the engine, which checks its size before anything parses it."""
_MOST_TOKENS = 1024


_left_open: dict[Path, "AgentPort"] = {}
"""The ports at which hooks wait between one engine and the next."""


@dataclass
class _Client:
    request: ApiRequest
    address: object
    send: Send
    hook: tuple[str, Json] | None = None
    """The run and the payload, if the request was translated here."""

    @property
    def is_hook(self) -> bool:
        return (self.request.method, self.request.path) == ("POST", "/hook")

    @property
    def authorization(self) -> bytes:
        return next((value for name, value in self.request.headers if name == b"authorization"), b"")


def agent_port(record: Path, launches: Launches) -> "AgentPort":
    """Return the port that the file `record` names, which live runs know, or else a new one."""
    if port := _left_open.pop(record, None):
        port.reopen(launches)
    return port or AgentPort(record, launches)


class AgentPort:
    def __init__(self, record: Path, launches: Launches) -> None:
        known = 0
        with suppress(FileNotFoundError, ValueError):
            known = int(record.read_text())
        self._listener: socket.socket = http_server.listen(known)
        self.port: int = self._listener.getsockname()[1]
        self.has_moved = known not in (0, self.port)
        if self.port != known:
            with suppress(OSError):  # A node whose disk is full must still answer.
                record.write_text(str(self.port))
        self._record = record
        self._launches = launches
        self._closing: asyncio.Task[None] | None = None
        self._client_left = asyncio.Event()
        self._server: Server | None = None
        self._news: asyncio.Queue[ApiRequest | Closed] = asyncio.Queue()
        self._clients: dict[str, _Client] = {}
        self._runs: dict[bytes, str] = {}
        """By the `Authorization` header that the engine has accepted from them."""

    async def start(self) -> None:
        self._server = self._server or await http_server.start(self._serve, self._listener)

    def reopen(self, launches: Launches) -> None:
        assert self._closing is not None
        self._launches, self.has_moved = launches, False
        self._closing.cancel()

    async def close(self) -> None:
        """The port stays open for as long as a hook waits there."""
        self._runs.clear()
        self._forget_engine()
        if self._clients:
            _left_open[self._record] = self
            self._closing = asyncio.create_task(self._stop_once_empty())
        else:
            await self._stop()

    async def requests(self) -> AsyncGenerator[Opened | ApiRequest | Closed, None]:
        try:
            yield Opened()
            while True:
                news = await self._news.get()
                if isinstance(news, Closed) or news.key in self._clients:
                    yield news
        finally:
            self._forget_engine()

    async def reply(self, key: str, part: ReplyPart | Verdict, hook_of: str | None) -> bool:
        if (client := self._clients.get(key)) is None:
            return False
        if hook_of is not None:
            self._runs[client.authorization] = hook_of
            if len(self._runs) > _MOST_TOKENS:
                del self._runs[next(iter(self._runs))]
        if isinstance(part, Verdict):
            part = await self._worded(client, part)
        if part.is_last:
            self._clients.pop(key, None)
        if part.head is not None:
            await client.send(
                {"type": "http.response.start", "status": part.head[0], "headers": part.head[1]}
            )
        await client.send({"type": "http.response.body", "body": part.body, "more_body": not part.is_last})
        return True

    def _forget_engine(self) -> None:
        while not self._news.empty():
            self._news.get_nowait()
        self._clients = {key: client for key, client in self._clients.items() if client.is_hook}
        for client in self._clients.values():
            self._news.put_nowait(client.request)
        if self._server is not None:
            http_server.drop_connections(self._server, spared={it.address for it in self._clients.values()})

    async def _stop_once_empty(self) -> None:
        try:
            while self._clients:
                self._client_left.clear()
                await self._client_left.wait()
        finally:
            if _left_open.get(self._record) is self:
                del _left_open[self._record]
                await self._stop()

    async def _stop(self) -> None:
        if self._server is not None:
            await http_server.stop(self._server)
        self._listener.close()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (body := await _read_body(receive)) is None:
            return
        key = uuid4().hex
        request = ApiRequest(
            key, scope["method"], scope["path"], scope["query_string"], scope["headers"], body
        )
        client = self._clients[key] = _Client(request, scope["client"], send)
        try:
            translated = await self._translate(client) if client.is_hook else None
            self._news.put_nowait(replace(request, translated=translated))
            await receive()  # Until the reply is whole, or the client has gone.
        finally:
            if self._clients.pop(key, None):
                self._news.put_nowait(Closed(key))
                self._client_left.set()

    async def _translate(self, client: _Client) -> tuple[Hook, int] | None:
        """After any failure the engine asks for the translation itself, and so has the cause for its denial."""
        body = client.request.body
        if (run := self._runs.get(client.authorization)) and len(body) <= _MOST_TO_TRANSLATE:
            with suppress(Exception):
                if isinstance(payload := json.loads(body.decode(errors="replace")), dict):
                    client.hook = run, payload
                    return await self._launches.hook(run, whole_characters(payload))
        return None

    async def _worded(self, client: _Client, verdict: Verdict) -> ReplyPart:
        assert client.hook is not None
        try:
            return _json_reply(200, await self._launches.answer(*client.hook, verdict))
        except Exception as error:
            # The hook client denies the call on any status but 200.
            return _json_reply(
                409, Refusal("not_now", f"Tower could not answer this call: {error}").as_json()
            )


async def _read_body(receive: Receive) -> bytes | None:
    """Return `None` if the client has gone. Of a body over the limit, keep enough for the engine to refuse it."""
    parts, size = [], 0
    while (message := await receive())["type"] == "http.request":
        if size <= MAX_REQUEST:
            parts.append(message["body"])
        size += len(message["body"])
        if not message.get("more_body") or size > 4 * MAX_REQUEST:
            return b"".join(parts)
    return None


def _json_reply(status: int, data: Json) -> ReplyPart:
    body = json.dumps(data).encode()
    headers = (b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")
    return ReplyPart((status, headers), body, is_last=True)
