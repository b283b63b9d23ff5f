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
from tower.rules.calls import unknown
from tower.rules.records import Run
from tower.rules.refusal import Refusal
from tower.server.arguments import whole_characters
from tower.server.http import HOLDER, SERVER
from tower.server.upstream import Down, Upstream

M = TypeVar("M", bound=BaseModel)
Request = ServerRequestContext[Any]

_MOST_PAGES = 100


class _Blocked(Exception):
    pass


class McpProxy:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._upstreams: dict[str, dict[str, Upstream]] = {}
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
            result = await self._gated(
                run, server, tool, arguments, lambda to, sent: to.call_tool(tool, sent)
            )
        except _Blocked as blocked:
            return Refusal("blocked", str(blocked))
        except (Down, MCPError) as error:
            return Refusal("tool_error", str(error))
        if result.is_error:
            said = (block.text for block in result.content if isinstance(block, types.TextContent))
            return Refusal("tool_error", "\n".join(said))
        return result.model_dump(
            mode="json", by_alias=True, exclude_none=True, include={"content", "structured_content"}
        )

    async def _call_tool(self, request: Request, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await self._gated(
                *_caller(request),
                params.name,
                params.arguments or {},
                lambda to, sent: to.call_tool(params.name, sent),
            )
        except (_Blocked, Down) as error:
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

        async def every_page(client: Client) -> M:
            items, cursor = [], None
            for _ in range(_MOST_PAGES if getattr(client.server_capabilities, capability) else 0):
                page = await getattr(client, f"list_{what}")(cursor=cursor)
                items += getattr(page, what)
                if not (cursor := page.next_cursor):
                    break
            if cursor:
                raise Down(
                    f"The MCP server lists its {what} in over {_MOST_PAGES} pages, which is the limit."
                )
            return kind(**{what: items})

        return lambda request, _params: _or_protocol_error(self._ask(*_caller(request), every_page))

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
        if run.is_over:
            raise Down("This run is ending, and its servers with it.")
        own, secrets = self._upstreams.setdefault(run.id, {}), self._context.secrets
        if server not in own or own[server].task.done():
            own[server] = Upstream(self._context, run, run.agent.mcp[server])
        try:
            result = await own[server].ask(request)
        except MCPError as error:
            raise MCPError(error.code, secrets.blank(error.message)) from None
        except ValueError:
            raise Down(f"The MCP server {server} gave an answer that is not valid.") from None
        # Its `_meta` speaks of a connection that the run does not have.
        plain = result.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta"})
        return type(result).model_validate(secrets.blank_all(plain))

    def _run_ended(self, run: Run) -> None:
        for upstream in self._upstreams.pop(run.id, {}).values():
            upstream.task.cancel()


def _caller(request: Request) -> tuple[LiveRun, str]:
    assert request.request is not None
    return request.request.scope[HOLDER], request.request.scope[SERVER]


async def _or_protocol_error(answer: Awaitable[M]) -> M:
    try:
        return await answer
    except (_Blocked, Down) as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
