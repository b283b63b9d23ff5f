"""The state of a factory's MCP servers, for the commands. It needs no engine."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal

import anyio
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError

from tower import amounts
from tower.factory.model import Factory
from tower.factory.servers import McpServer, is_http_url
from tower.node.child_env import child_environment
from tower.node.launches.servers import command_of
from tower.node.secrets import Secrets
from tower.protocol.home import Home
from tower.server.proxy.faults import LogInNeeded, Unusable, failed, innermost, too_slow
from tower.server.proxy.log_in import ServerLogIn
from tower.server.proxy.remote import RemoteServer, client_of
from tower.server.proxy.upstream import every_item
from tower.text import one_line

Condition = Literal["ok", "needs_log_in", "failed", "logged_in", "unchecked"]


@dataclass(frozen=True)
class ServerState:
    name: str
    agents: list[str]
    transport: str
    state: Condition = "unchecked"
    detail: str = ""


def declared(factory: Factory) -> list[tuple[McpServer, list[str]]]:
    """Each server, and the agents that declare it in the same way."""
    found: dict[str, tuple[McpServer, list[str]]] = {}
    for agent in factory.agents.values():
        for server in agent.mcp.values():
            found.setdefault(repr(server), (server, []))[1].append(agent.name)
    return list(found.values())


class ServerSurvey:
    def __init__(self, factory: Factory, home: Home, environment: Mapping[str, str]) -> None:
        self._factory, self._home, self._environment = factory, home, environment
        self._secrets = Secrets(environment)
        self._secrets.learn(factory)

    async def contacted(self) -> list[ServerState]:
        """Start or contact every server, and count its tools."""
        return await asyncio.gather(*(self._contact(*each) for each in declared(self._factory)))

    async def stored(self) -> list[ServerState]:
        """Say what the stored log-ins show. Nothing is started or contacted."""
        return [await self._look_up(*each) for each in declared(self._factory)]

    async def _look_up(self, written: McpServer, agents: list[str]) -> ServerState:
        row, server = _unchecked(written, agents), written.filled(self._environment)
        if not (server.may_log_in and is_http_url(server.url or "")):
            return row
        log_in = ServerLogIn(self._home, server)
        try:
            state = (await log_in.auth.status()).state
        except OAuthError as error:
            return self._with(row, "failed", f"has a log-in that cannot be read: {log_in.cause(error)}")
        if state == "expired":
            return self._with(row, "needs_log_in", f"has a log-in that has lapsed; run `{log_in.command}`")
        return self._with(row, "logged_in", "is logged in") if state == "authorized" else row

    async def _contact(self, written: McpServer, agents: list[str]) -> ServerState:
        row, server = _unchecked(written, agents), written.filled(self._environment, self._folder(agents[0]))
        if unset := [name for name in written.needs() if name not in self._environment]:
            return self._with(row, "failed", f"needs {', '.join(unset)}, which you have not exported")
        try:
            remote = None if server.command else RemoteServer(self._home, server, self._secrets.add)
            tools = await _count_tools(server, remote.connected() if remote else self._run(server, agents[0]))
        except Unusable as cause:
            return self._with(row, "needs_log_in" if isinstance(cause, LogInNeeded) else "failed", str(cause))
        row = replace(row, transport=remote.transport) if remote else row
        return self._with(row, "ok", f"offers {amounts.count(tools, 'tool')}")

    @asynccontextmanager
    async def _run(self, server: McpServer, agent: str) -> AsyncIterator[Client]:
        (program, *arguments), cwd = command_of(server, self._factory.folder, agent)
        parameters = StdioServerParameters(
            command=program,
            args=arguments,
            env=child_environment(self._home, self._environment, server.env_from, server.env),
            cwd=cwd or self._folder(agent),
        )
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                async with client_of(stdio_client(parameters, errors)) as client:
                    yield client
            except Exception as raised:
                error = innermost(raised)
                if isinstance(error, OSError) and error.filename:
                    raise Unusable(f"could not start: {error.filename}: {error.strerror}") from None
                if not isinstance(error, ConnectionClosedError):
                    raise failed(error) from None
                errors.seek(0)
                said = self._secrets.blank(errors.read()).strip()[-300:]
                raise Unusable(f"exited: {said}" if said else "exited") from None

    def _folder(self, agent: str) -> str:
        work_dir = self._factory.agents[agent].work_dir
        return str(work_dir if os.path.isdir(work_dir) else self._factory.folder)

    def _with(self, row: ServerState, state: Condition, detail: str) -> ServerState:
        return replace(row, state=state, detail=one_line(self._secrets.blank(detail), 600))


def _unchecked(server: McpServer, agents: list[str]) -> ServerState:
    return ServerState(server.name, agents, server.type or ("stdio" if server.command else "http"))


async def _count_tools(server: McpServer, connection: AbstractAsyncContextManager[Client]) -> int:
    with anyio.move_on_after(server.start_timeout):
        async with connection as client:
            return sum(server.offers(tool.name) for tool in await every_item(client, "tools", "tools"))
    raise too_slow("start_timeout", server.start_timeout)
