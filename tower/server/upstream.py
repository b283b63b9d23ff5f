"""Tower's own connection to an MCP server that an agent declares. It serves one run, and holds the credentials."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from string import Template
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from tower.durations import brief
from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.gate.connections import first_of
from tower.engine.runs.stdio_servers import StdioServer
from tower.factory.model import McpServer
from tower.text import one_line

T = TypeVar("T")

_START_TIMEOUT = 120.0
_HTTP_TIMEOUTS = httpx2.Timeout(30.0, read=None)


class Down(Exception):
    """The server could not be reached, or went away. The next request tries afresh."""


class Upstream:
    def __init__(self, context: Context, run: LiveRun, server: McpServer) -> None:
        self._context = context
        self._run = run
        self._server = server
        self._process: StdioServer | None = None
        self._client: Client | None = None
        self._connected = asyncio.Event()
        self._fault = "it closed the connection"
        self.task = context.spawn(self._hold())
        self._deadline = context.timers.after(_START_TIMEOUT, self._give_up)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        async def answer() -> tuple[T]:
            await self._connected.wait()
            assert self._client is not None
            return (await request(self._client),)

        async def gone() -> None:
            await asyncio.wait([self.task])

        try:
            result: tuple[T] | None = await first_of(answer(), gone())
        except (ConnectionClosedError, SessionNotFoundError):
            self.task.cancel()
            await gone()
            result = None
        if result is None:
            why = (self._process and self._process.fate) or self._fault
            raise Down(
                self._context.secrets.blank(
                    f"The MCP server {self._server.name} is down: {one_line(why, 400)}"
                )
            )
        return result[0]

    async def _hold(self) -> None:
        transport = self._over_http(self._server.url) if self._server.url else self._over_stdio()
        try:
            async with Client(transport, cache=None, validate_tool_results=False) as self._client:
                self._deadline.cancel()
                self._connected.set()
                await asyncio.Future()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self._fault = str(error) or type(error).__name__
        finally:
            self._deadline.cancel()

    def _give_up(self) -> None:
        self._fault = f"it did not answer within {brief(_START_TIMEOUT)}"
        self.task.cancel()

    @asynccontextmanager
    async def _over_http(self, url: str) -> AsyncIterator[Any]:
        server, environment = self._server, self._context.environment
        values = {**server.env, **{name: environment[name] for name in server.env_from}}
        headers = {name: Template(value).safe_substitute(values) for name, value in server.headers.items()}
        direct = {f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=_HTTP_TIMEOUTS, mounts=direct) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        """The SDK's own transport would start the process outside any shim, where no Ground Stop reaches."""
        await self._context.released.wait()
        self._process = process = StdioServer(self._context, self._run, self._server)
        to_client, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
        sent, from_client = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            async with aclosing(process.lines()) as lines:
                async for line in lines:
                    # A server may print a banner, or log, among its messages.
                    with suppress(ValueError):
                        await to_client.send(
                            SessionMessage(types.jsonrpc_message_adapter.validate_json(line))
                        )
            raise Down

        async def write() -> None:
            async for each in from_client:
                await process.write(
                    each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )

        try:
            with to_client, received, sent, from_client:
                await process.start()
                async with anyio.create_task_group() as pumps:
                    pumps.start_soon(read)
                    pumps.start_soon(write)
                    yield received, sent
        finally:
            process.close()
