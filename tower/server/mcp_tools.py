"""Tower's tools as an MCP server."""

import inspect
import json
from functools import cache
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from tower.engine.engine import Engine
from tower.rules.refusal import Refusal
from tower.server import arguments, messages
from tower.server.http import HOLDER
from tower.server.toolbox import Holder, Tool, Toolbox


def holder_of(context: ServerRequestContext[Any]) -> Holder:
    assert context.request is not None
    holder: Holder = context.request.scope[HOLDER]
    return holder


def tool_server(engine: Engine, toolbox: Toolbox) -> Server[Any]:
    async def list_tools(context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=list(map(_describe, toolbox.shown_to(holder_of(context)).values()))
        )

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        result = await toolbox.call(holder_of(context), params.name, params.arguments or {})
        assert context.request is not None
        result = messages.with_result(engine, context.request.scope, holder_of(context), result)
        text = json.dumps(result.as_json() if isinstance(result, Refusal) else result, ensure_ascii=False)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            structured_content=json.loads(text),
            is_error=isinstance(result, Refusal),
        )

    return Server(
        "tower", on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=lambda _name: None
    )


@cache
def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.__name__, description=inspect.getdoc(tool), input_schema=arguments.schema(tool)
    )
