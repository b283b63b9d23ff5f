"""The agents' door: HTTP on loopback, where a token is the only identity."""

import asyncio
import importlib
import re
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tower.engine.core.idempotency import Result
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.factory.model import DAY
from tower.rules.friction import FrictionSignal
from tower.rules.refusal import Refusal
from tower.server import hooks, http
from tower.server.http import Message, Receive, Rejected, Send
from tower.server.listener import Listener
from tower.server.toolbox import Holder, Toolbox

if TYPE_CHECKING:
    from tower.server.mcp_servers import McpServers

_LOOPBACK = re.compile(rb"(https?://)?(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_FOREIGN = Refusal("foreign", "this door serves only programs on this machine, at 127.0.0.1")
_NO_TOKEN = Refusal(
    "unauthorised", "the token is missing, wrong or dead; send `Authorization: Bearer $TOWER_TOKEN`"
)
_NOT_FOUND = Refusal("not_found", "Tower's tools are at $TOWER_MCP_URL")


def listen(port: int) -> socket.socket:
    """On the port that live runs know, or on any if that is taken or is 0."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    # Connections inherit this. Without it a reply's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listener)


class AgentApi:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._toolbox = Toolbox(engine)
        self._mcp: asyncio.Future[McpServers] | None = None

    async def serve(self, listener: socket.socket) -> None:
        """Until cancelled. Connections that came earlier have waited in the listener's backlog."""
        import uvicorn

        config = uvicorn.Config(
            self.__call__,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=1024,
            # A connection closed under a CLI's hook would deny a harmless call.
            timeout_keep_alive=int(30 * DAY),
        )
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        # Not `serve`, which takes over the signals and wakes ten times a second.
        await server.startup([listener])
        if any(runner.cli or runner.mcp for runner in self._context.factory.runners.values()):
            self._mcp_servers()
        try:
            await asyncio.Future()
        finally:
            for each in server.servers:
                each.close()
            for connection in tuple(server.server_state.connections):
                connection.transport.abort()
            if server.server_state.tasks:
                await asyncio.wait(server.server_state.tasks, timeout=1.0)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        try:
            await self._route(scope, receive, send)
        except Rejected as rejected:
            await http.reply(send, rejected.status, rejected.refusal.as_json())
        except (http.HungUp, TimeoutError):
            pass

    async def _route(self, scope: Message, receive: Receive, send: Send) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        path: str = scope["path"].rstrip("/")
        body = await http.read_body(receive)
        if not all(
            _LOOPBACK.fullmatch(value)
            for value in (headers.get(b"host", b""), headers.get(b"origin", b"localhost"))
        ):
            raise Rejected(403, _FOREIGN)
        holder = self._authenticate(headers.get(b"authorization", b""), path, body)
        server = path.removeprefix("/mcp/")
        if path == "/mcp" or _declares(holder, server):
            servers = await asyncio.shield(self._mcp_servers())
            manager = servers.tools if path == "/mcp" else servers.proxied
            scope = {**scope, http.HOLDER: holder, http.SERVER: server}
            await manager.handle_request(scope, http.replay(body, receive), send)
        elif scope["method"] == "POST" and path == "/hook" and isinstance(holder, LiveRun):
            answer = hooks.answer(self._engine, holder, http.parse(body))
            await http.reply(send, 200, await http.while_connected(receive, answer))
        elif scope["method"] == "POST" and path.startswith("/call/"):
            operation = headers.get(b"tower-operation", b"").decode("latin-1")[:200] or None
            call = self._call(holder, path.removeprefix("/call/"), http.parse(body), operation)
            result = await http.while_connected(receive, call)
            if isinstance(result, Refusal):
                raise Rejected(409, result)
            await http.reply(send, 200, result)
        else:
            raise Rejected(404, _NOT_FOUND)

    async def _call(self, holder: Holder, name: str, given: dict[str, Any], operation: str | None) -> Result:
        server, _, tool = name.partition(".")
        if tool and isinstance(holder, LiveRun) and _declares(holder, server):
            return await (await asyncio.shield(self._mcp_servers())).proxy.call(holder, server, tool, given)
        return await self._toolbox.call(holder, name, given, operation)

    def _authenticate(self, authorization: bytes, path: str, body: bytes) -> Holder:
        scheme, _, token = authorization.decode("latin-1").partition(" ")
        key = self._context.tokens.holder(token.strip()) if scheme.lower() == "bearer" else None
        if key is not None:
            if holder := self._engine.live_runs.runs.get(key) or self._engine.services.of_launch(key):
                return holder
            if _is_a_claim(path, body) and (ended := self._context.store.runs.get(key)):
                self._context.friction(FrictionSignal.CLAIM_REFUSED_PRESENCE, ended)
        raise Rejected(401, _NO_TOKEN)

    def _mcp_servers(self) -> "asyncio.Future[McpServers]":
        if self._mcp is None:
            self._mcp = asyncio.get_running_loop().create_future()
            self._context.spawn(self._run_mcp_servers(self._mcp))
        return self._mcp

    async def _run_mcp_servers(self, started: "asyncio.Future[McpServers]") -> None:
        # The SDK takes a second to import, which must delay neither the first frame nor a Ground Stop.
        await asyncio.to_thread(importlib.import_module, "tower.server.mcp_servers")
        from tower.server.mcp_servers import McpServers

        servers = McpServers(self._engine, self._toolbox)
        async with servers.tools.run(), servers.proxied.run():
            started.set_result(servers)
            await asyncio.Future()


def _declares(holder: Holder, server: str) -> bool:
    return isinstance(holder, LiveRun) and server in holder.agent.mcp


def _is_a_claim(path: str, body: bytes) -> bool:
    with suppress(Rejected):
        params: Any = http.parse(body).get("params")
        return path == "/call/claim" or (isinstance(params, dict) and params.get("name") == "claim")
    return False
