"""Proxies the MCP servers that agents declare: each call goes through the gate, and secrets are blanked."""

from collections.abc import Awaitable, Callable, Mapping
from time import monotonic
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from pydantic import BaseModel

from tower.engine.core.idempotency import Result
from tower.engine.core.live_runs import LiveRun
from tower.engine.engine import Engine
from tower.protocol.characters import whole_characters
from tower.rules.calls import unknown
from tower.rules.records import Run, RunState
from tower.rules.refusal import Refusal
from tower.server.http import HOLDER, SERVER
from tower.server.proxy.faults import LogInNeeded, Unusable
from tower.server.proxy.upstream import SessionLost, Upstream, every_item
from tower.text import one_line

M = TypeVar("M", bound=BaseModel)
Request = ServerRequestContext[Any]


class _Blocked(Exception):
    pass


class _Down(Exception):
    """A server cannot be used. The message names it and the cause, and holds no secret."""


class McpProxy:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._upstreams: dict[str, dict[str, Upstream]] = {}
        self._awaiting_log_in: set[tuple[str, str | None]] = set()
        """The name and URL of each server whose need of a log-in the operator has been told."""
        engine.context.signals.run_ended.connect(self._run_ended)

    def server(self) -> Server[Any]:
        return Server(
            "tower-proxy",
            on_list_tools=self._lister(types.ListToolsResult, "tools", "tools"),
            on_list_resources=self._lister(types.ListResourcesResult, "resources", "resources"),
            on_list_resource_templates=self._lister(
                types.ListResourceTemplatesResult, "resources", "resource_templates"
            ),
            on_list_prompts=self._lister(types.ListPromptsResult, "prompts", "prompts"),
            on_call_tool=self._call_tool,
            on_read_resource=self._read_resource,
            on_get_prompt=self._get_prompt,
            get_tool_input_schema=lambda _name: None,
        )

    async def call(self, run: LiveRun, server: str, tool: str, arguments: dict[str, Any]) -> Result:
        """For `tower call SERVER.TOOL`."""
        try:
            result = await self._call(run, server, tool, arguments)
        except _Blocked as blocked:
            return Refusal("blocked", str(blocked))
        except (_Down, MCPError) as error:
            return Refusal("tool_error", str(error))
        if result.is_error:
            said = (block.text for block in result.content if isinstance(block, types.TextContent))
            return Refusal("tool_error", "\n".join(said))
        return result.model_dump(
            mode="json", by_alias=True, exclude_none=True, include={"content", "structured_content"}
        )

    async def _call_tool(self, request: Request, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await self._call(*_caller(request), params.name, params.arguments or {})
        except (_Blocked, _Down) as error:
            return types.CallToolResult(
                content=[types.TextContent(type="text", text=str(error))], is_error=True
            )

    async def _read_resource(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        asked = {"uri": params.uri}
        read = self._gated(
            *_caller(request), "resources/read", asked, lambda to, sent: to.read_resource(**sent)
        )
        return await _or_protocol_error(read)

    async def _get_prompt(
        self, request: Request, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        asked = {"name": params.name, "arguments": params.arguments or {}}
        got = self._gated(*_caller(request), "prompts/get", asked, lambda to, sent: to.get_prompt(**sent))
        return await _or_protocol_error(got)

    def _lister(self, kind: type[M], capability: str, what: str) -> Callable[[Request, Any], Awaitable[M]]:
        """Make a list handler. Listing is not judged, so it forwards nothing from the run, not even a cursor."""

        async def listed(request: Request, _params: Any) -> M:
            run, server = _caller(request)

            async def every_page(client: Client) -> M:
                items = await every_item(client, capability, what)
                offers = run.agent.mcp[server].offers
                return kind(**{what: [item for item in items if what != "tools" or offers(item.name)]})

            try:
                return await self._ask(run, server, every_page)
            except _Down as error:
                # A CLI goes on without the tools of a server that it cannot list, and says nothing.
                if what == "tools" and run.agent.mcp[server].required:
                    self._engine.live_runs.end(run, RunState.FAILED, str(error))
                elif what == "tools" and not run.is_over:
                    run.transcript.write("note", str(error))
                raise MCPError(types.INTERNAL_ERROR, str(error)) from None

        return listed

    async def _call(
        self, run: LiveRun, server: str, tool: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        if not run.agent.mcp[server].offers(tool):
            raise _Blocked(f"[blocked] The factory does not give {run.agent.name} the tool {server}.{tool}.")
        return await self._gated(run, server, tool, arguments, lambda to, sent: to.call_tool(tool, sent))

    async def _gated(
        self,
        run: LiveRun,
        server: str,
        name: str,
        arguments: Mapping[str, Any],
        request: Callable[[Client, dict[str, Any]], Awaitable[M]],
    ) -> M:
        if refusal := run.allowance.spend(monotonic()):
            raise _Blocked(f"[blocked] {refusal.message}")
        self._engine.supervisor.heard(run)
        sent = whole_characters(dict(arguments))
        verdict = await self._engine.gate.judge(run, unknown(f"{server}.{name}", sent))
        if not verdict.allowed:
            raise _Blocked(verdict.message)
        return await self._ask(run, server, lambda client: request(client, sent))

    async def _ask(self, run: LiveRun, server: str, request: Callable[[Client], Awaitable[M]]) -> M:
        secrets, identity = self._context.secrets, (server, run.agent.mcp[server].url)
        try:
            try:
                result = await self._upstream(run, server).ask(request)
            except SessionLost:
                result = await self._upstream(run, server).ask(request)
        except MCPError as error:
            raise MCPError(error.code, secrets.blank(error.message)) from None
        except ValueError:
            raise _Down(f"The MCP server {server} gave an answer that is not valid.") from None
        except Unusable as cause:
            message = one_line(secrets.blank(f"The MCP server {server} {cause}"), 600)
            if isinstance(cause, LogInNeeded) and identity not in self._awaiting_log_in:
                self._awaiting_log_in.add(identity)
                self._context.signals.operator_needed(message)
            raise _Down(message) from None
        self._awaiting_log_in.discard(identity)
        # Its `_meta` describes a connection that the run does not have.
        plain = result.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta"})
        return type(result).model_validate(secrets.blank_all(plain))

    def _upstream(self, run: LiveRun, server: str) -> Upstream:
        if run.is_over:
            raise _Down("This run is ending, and its servers with it.")
        own = self._upstreams.setdefault(run.id, {})
        if server not in own or own[server].task.done():
            own[server] = Upstream(self._context, run, run.agent.mcp[server])
        return own[server]

    def _run_ended(self, run: Run) -> None:
        for upstream in self._upstreams.pop(run.id, {}).values():
            upstream.task.cancel()


def _caller(request: Request) -> tuple[LiveRun, str]:
    assert request.request is not None
    return request.request.scope[HOLDER], request.request.scope[SERVER]


async def _or_protocol_error(answer: Awaitable[M]) -> M:
    try:
        return await answer
    except (_Blocked, _Down) as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
