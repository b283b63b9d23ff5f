"""The control socket: a private Unix socket that refuses any process that belongs to a run."""

import asyncio
import inspect
import json
import os
import socket
import struct
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from tower import __version__
from tower.engine.core.context import log
from tower.engine.engine import Engine
from tower.engine.status.journals import JournalThread
from tower.process.descriptors import RESERVE
from tower.process.listener import Listener
from tower.process.tag import inode
from tower.protocol import events, requests, wire
from tower.protocol.characters import whole_characters
from tower.protocol.sockets import at_address
from tower.rules.refusal import Refusal, quoted
from tower.server import arguments, json_codec
from tower.server.control.handlers import ControlHandlers
from tower.server.control.short_ids import ShortIds
from tower.store.opening import StoreError

_CLOSING_GRACE = 1.0
"""Seconds that clients have to take their last update."""
_NOT_OPERATOR = Refusal("not_operator", "only the operator may do this, and this process belongs to a run")


class ControlSocket:
    def __init__(self, engine: Engine) -> None:
        self._context = engine.context
        self._journals = JournalThread(engine.context.home.store, engine.context.clock.now)
        self._handlers = ControlHandlers(engine, self._journals).by_request
        self._short_ids = ShortIds(engine)
        self._server: asyncio.Server | None = None
        self._inode = ""
        self._clients: set[asyncio.Task[Any]] = set()

    async def open(self) -> None:
        path = self._context.home.socket
        Path(path).unlink(missing_ok=True)
        # The operator can still connect when descriptors run out, and the rest of the reserve is for freezing.
        listener = Listener(socket.socket(socket.AF_UNIX), reserve=RESERVE // 2)
        at_address(path, listener.bind)
        os.chmod(path, 0o600)
        self._inode = inode(path)
        self._server = await asyncio.start_unix_server(
            self._serve, sock=listener, limit=wire.MAX_REQUEST + 1, backlog=1024
        )

    async def close(self) -> None:
        if self._server is not None:
            # If the state folder has been replaced, the socket there is another engine's.
            if inode(self._context.home.socket) == self._inode:
                Path(self._context.home.socket).unlink(missing_ok=True)
            self._server.close()
        if self._clients:
            _, stalled = await asyncio.wait(self._clients, timeout=_CLOSING_GRACE)
            for client in stalled:
                client.cancel()
            await asyncio.gather(*stalled, return_exceptions=True)
        await self._journals.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._clients.add(task)
        try:
            with suppress(ConnectionError, asyncio.CancelledError):
                async with aclosing(self._replies(reader, _peer(writer.get_extra_info("socket")))) as replies:
                    async for reply in replies:
                        writer.write(await _encode(reply))
                        await writer.drain()
        finally:
            self._clients.discard(task)
            writer.close()

    async def _replies(self, reader: asyncio.StreamReader, peer: int) -> AsyncGenerator[object, None]:
        try:
            line = await reader.readline()
        except ValueError:
            yield json_codec.TOO_LARGE
            return
        if not line:
            return
        try:
            result = await self._begin(line, peer)
            if inspect.isasyncgen(result):
                async with aclosing(result), aclosing(_until_hung_up(reader, result)) as updates:
                    async for update in updates:
                        yield update
            else:
                yield await result if inspect.isawaitable(result) else result
        except StoreError as error:
            self._context.report_trouble(str(error))
            yield Refusal("failed", str(error))
        except Exception as error:
            log.exception("a request failed")
            yield Refusal(
                "failed", f"the engine failed to do this ({error!r:.200}); see {self._context.home.log}"
            )

    async def _begin(self, line: bytes, peer: int) -> object:
        """Check a request and call its handler."""
        parsed = await json_codec.parse(line)
        envelope = {} if isinstance(parsed, Refusal) else parsed
        name, given = envelope.get("op"), envelope.get("arguments", {})
        # A process that has gone may have handed its socket to any run.
        if intruder := await self._context.node.launches.owner(peer):
            op = whole_characters(name[:80]) if isinstance(name, str) else ""
            event = events.OperatorRefused(run=intruder, op=op, pid=peer)
            self._context.attempt(lambda: self._context.store.events.add(event))
            return _NOT_OPERATOR
        if isinstance(parsed, Refusal):
            return parsed
        if not isinstance(name, str) or not isinstance(given, dict):
            return Refusal("bad_request", "a request needs a name in `op` and an object in `arguments`")
        kind, version = requests.BY_NAME.get(name), given.pop(wire.VERSION_ARGUMENT, wire.RELEASE_1)
        if version != __version__ and not (kind and kind.works_across_versions(given)):
            message = wire.version_mismatch(client=str(version)[:40], engine=__version__)
            return Refusal("version_mismatch", message)
        if kind is None:
            return Refusal("bad_request", f"this engine knows no request {quoted(name)}")
        try:
            request = arguments.build(kind, whole_characters(given))
        except RecursionError:
            return Refusal("bad_request", "the arguments are nested too deeply")
        if isinstance(request, Refusal):
            return request
        return self._short_ids.expand(request) or self._handlers[kind](request)


async def _encode(reply: object) -> bytes:
    if isinstance(reply, Refusal):
        return json.dumps({**reply.as_json(), "version": __version__}).encode() + b"\n"
    return await json_codec.result_line(reply)


async def _until_hung_up(
    reader: asyncio.StreamReader, stream: AsyncIterator[object]
) -> AsyncGenerator[object, None]:
    """Yield from a stream until the client disconnects, which is noticed even while the stream is idle."""
    gone = asyncio.ensure_future(reader.read(1))
    try:
        while not gone.done():
            following = asyncio.ensure_future(anext(stream, None))
            try:
                await asyncio.wait([gone, following], return_when=asyncio.FIRST_COMPLETED)
            finally:
                following.cancel()
                await asyncio.wait([following])
            if following.cancelled() or following.result() is None:
                return
            yield following.result()
    finally:
        if not gone.cancel() and not gone.cancelled():
            gone.exception()


def _peer(connection: socket.socket) -> int:
    if sys.platform == "linux":
        return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return connection.getsockopt(0, 2)  # SOL_LOCAL and LOCAL_PEERPID
