"""The agent API: HTTP on loopback, where a token is the only identity."""

import asyncio
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from tower.engine.core.context import log
from tower.engine.core.idempotency import Result
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.rules.calls import Verdict
from tower.rules.coordination.friction import FrictionSignal
from tower.rules.refusal import Refusal
from tower.server import hooks, http, json_codec, messages
from tower.server.http import Rejected
from tower.server.imports import import_in_background
from tower.server.toolbox import Holder, Toolbox

if TYPE_CHECKING:
    from tower.server.mcp_servers import McpServers

_LOOPBACK = re.compile(r"(https?://)?(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE | re.ASCII)
_FOREIGN = Refusal("foreign", "this API serves only programs on this machine, at 127.0.0.1")
_NO_TOKEN = Refusal(
    "unauthorised", "the token is missing, wrong or dead; send `Authorization: Bearer $TOWER_TOKEN`"
)
_NOT_FOUND = Refusal("not_found", "Tower's tools are at $TOWER_MCP_URL")


class AgentApi:
    """An ASGI application. Which paths exist depends on the token, so it does its own routing."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._toolbox = Toolbox(engine)
        self._mcp: asyncio.Future[McpServers | Refusal] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        was_written = False
        try:
            was_written = await self._serve(scope, receive, send)
        finally:
            if run := scope.get(messages.CARRIES_FOR):
                self._engine.messages.end_reply(run, was_written=was_written)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> bool:
        """Return whether the client stayed for a reply."""
        request = Request(scope, receive)
        try:
            app = await self._route(request)
        except Rejected as rejected:
            if rejected.status == 413:
                self._hook_unread(request)
            app = http.json_response(rejected.refusal.as_json(), rejected.status)
        except (ClientDisconnect, TimeoutError):
            return False
        await app(scope, receive, send)
        return not scope.get(http.UNDELIVERED)

    async def _route(self, request: Request) -> ASGIApp:
        headers, path = request.headers, request.scope["path"].rstrip("/")
        body = await http.read_body(request)
        if not all(map(_LOOPBACK.fullmatch, (headers.get("host", ""), headers.get("origin", "localhost")))):
            raise Rejected(403, _FOREIGN)
        holder = await self._authenticate(request, path, body)
        server = path.removeprefix("/mcp/")
        if path == "/mcp" or _declares(holder, server):
            if refusal := await json_codec.check_size(body):
                raise Rejected(413, refusal)
            servers = await self._mcp_servers()
            request.scope.update({http.HOLDER: holder, http.SERVER: server})
            return http.with_body(body, (servers.tools if path == "/mcp" else servers.proxied).handle_request)
        if request.method == "POST" and path == "/hook" and isinstance(holder, LiveRun):
            answer = hooks.answer(self._engine, request.scope, holder, await http.parse(body))
            reply = await http.while_connected(request.receive, answer)
            return http.verdict_response(reply) if isinstance(reply, Verdict) else http.json_response(reply)
        if request.method == "POST" and path.startswith("/call/"):
            operation = headers.get("tower-operation") or None
            if operation and len(operation) > 200:
                raise Rejected(400, Refusal("bad_request", "Tower-Operation is at most 200 characters"))
            call = self._call(holder, path.removeprefix("/call/"), await http.parse(body), operation)
            result = await http.while_connected(request.receive, call)
            result = messages.with_result(self._engine, request.scope, holder, result, operation)
            if isinstance(result, Refusal):
                raise Rejected(409, result)
            return http.json_response(result)
        raise Rejected(404, _NOT_FOUND)

    async def _call(self, holder: Holder, name: str, given: dict[str, Any], operation: str | None) -> Result:
        server, _, tool = name.partition(".")
        if tool and isinstance(holder, LiveRun) and _declares(holder, server):
            return await (await self._mcp_servers()).proxy.call(holder, server, tool, given)
        return await self._toolbox.call(holder, name, given, operation)

    def _hook_unread(self, request: Request) -> None:
        run = self._engine.live_runs.runs.get(self._holder_id(request) or "")
        if run is not None and request.scope["path"].rstrip("/") == "/hook":
            self._engine.gate.assume_private(run, "its hook's request was too large to check")

    def _holder_id(self, request: Request) -> str | None:
        """A token counts only on its holder's own node."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        key = self._context.tokens.holder(token.strip()) if scheme.lower() == "bearer" else None
        return key if key is not None and self._node_of(key) == request.scope.get(http.NODE) else None

    def _node_of(self, key: str) -> str | None:
        if run := self._engine.live_runs.runs.get(key):
            return run.record.node
        if service := self._engine.services.of_launch(key):
            return service.node
        return self._context.nodes.name_of(key)

    async def _authenticate(self, request: Request, path: str, body: bytes) -> Holder:
        if (key := self._holder_id(request)) is not None:
            if holder := self._engine.live_runs.runs.get(key) or self._engine.services.of_launch(key):
                return holder
            if await _is_a_claim(path, body) and (ended := self._context.store.runs.get(key)):
                self._context.friction(FrictionSignal.CLAIM_REFUSED_PRESENCE, ended)
        raise Rejected(401, _NO_TOKEN)

    def start_mcp(self) -> "asyncio.Future[McpServers | Refusal]":
        if self._mcp is None:
            self._mcp = asyncio.get_running_loop().create_future()
            self._context.spawn(self._run_mcp_servers(self._mcp))
        return self._mcp

    async def _mcp_servers(self) -> "McpServers":
        servers = await asyncio.shield(self.start_mcp())
        if isinstance(servers, Refusal):
            raise Rejected(503, servers)
        return servers

    async def _run_mcp_servers(self, started: "asyncio.Future[McpServers | Refusal]") -> None:
        """After a failure, the requests that wait are refused, and the next one starts the servers again."""
        cause = "the engine is closing"
        try:
            # The SDK takes a second to import, which must delay neither the first frame nor a Ground Stop.
            await import_in_background("tower.server.mcp_servers")
            from tower.server.mcp_servers import McpServers

            servers = McpServers(self._engine, self._toolbox)
            async with servers.tools.run(), servers.proxied.run():
                started.set_result(servers)
                await asyncio.Future()
        except Exception as error:
            log.error("the MCP servers failed: %r", error)
            cause = f"{error!r:.200}"
        finally:
            self._mcp = None
            if not started.done():
                started.set_result(
                    Refusal("failed", f"Tower could not start its MCP server ({cause}); try again")
                )


def _declares(holder: Holder, server: str) -> bool:
    return isinstance(holder, LiveRun) and server in holder.agent.mcp


async def _is_a_claim(path: str, body: bytes) -> bool:
    with suppress(Rejected):
        params: Any = (await http.parse(body)).get("params")
        return path == "/call/claim" or (isinstance(params, dict) and params.get("name") == "claim")
    return False
