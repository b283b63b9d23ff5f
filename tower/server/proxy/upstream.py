"""Tower's own connection to an MCP server that an agent declares. It serves one run, and holds the credentials."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from tower.engine.core.context import Context
from tower.engine.core.live_runs import LiveRun
from tower.engine.runs.stdio_servers import StdioServer
from tower.factory.servers import McpServer
from tower.node.network.streams import first_of
from tower.server.proxy.faults import Unusable, failed, innermost, too_slow
from tower.server.proxy.remote import RemoteServer, client_of

T = TypeVar("T")

_MOST_PAGES = 100


class SessionLost(Unusable):
    """The server has forgotten the session, and did nothing. The request is safe to repeat."""


async def every_item(client: Client, capability: str, what: str) -> list[Any]:
    """List a server's tools, resources or prompts, from all their pages."""
    items, cursor = [], None
    for _ in range(_MOST_PAGES if getattr(client.server_capabilities, capability) else 0):
        page = await getattr(client, f"list_{what}")(cursor=cursor)
        items += getattr(page, what)
        if not (cursor := page.next_cursor):
            break
    if cursor:
        raise Unusable(f"lists its {what} in over {_MOST_PAGES} pages, which is the limit")
    return items


class Upstream:
    def __init__(self, context: Context, run: LiveRun, server: McpServer) -> None:
        self._context = context
        self._run = run
        self._server = server.filled(context.environment, run.record.work_dir) if server.url else server
        self._remote = RemoteServer(context.home, self._server, context.secrets.add) if server.url else None
        self._process: StdioServer | None = None
        self._client: Client | None = None
        self._connected = asyncio.Event()
        self._fault: Unusable | None = None
        self.task = context.spawn(self._hold())
        self._deadline = context.timers.after(server.start_timeout, self._give_up)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `MCPError` if the server answers with an error, and `Unusable` if it does not answer."""

        async def answer() -> tuple[T]:
            await self._connected.wait()
            assert self._client is not None
            return (await request(self._client),)

        overdue = [self._overdue(limit)] if (limit := self._server.call_timeout) else []
        try:
            result: tuple[T] | None = await first_of(answer(), self._gone(), *overdue)
        except (MCPError, OAuthError) as error:
            if self._remote and (cause := self._remote.cause_of(error)):
                raise cause from None
            if not isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise
            self.task.cancel()
            await self._gone()
            if isinstance(error, SessionNotFoundError):
                raise SessionLost("does not know its own session") from None
            result = None
        if result is None:
            fate = self._process and self._process.fate
            raise Unusable(fate) if fate else self._fault or Unusable("closed the connection")
        return result[0]

    async def _gone(self) -> None:
        await asyncio.wait([self.task])

    async def _overdue(self, limit: float) -> NoReturn:
        await self._connected.wait()
        await self._context.timers.wait(asyncio.Event(), limit)
        raise too_slow("call_timeout", limit)

    async def _hold(self) -> None:
        try:
            async with (
                self._remote.connected() if self._remote else client_of(self._over_stdio()) as self._client
            ):
                self._deadline.cancel()
                self._connected.set()
                await asyncio.Future()
        except Exception as error:
            self._fault = self._fault or failed(innermost(error))
        finally:
            self._deadline.cancel()

    def _give_up(self) -> None:
        self._fault = too_slow("start_timeout", self._server.start_timeout)
        self.task.cancel()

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
            raise Unusable("closed the connection")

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
