"""The agent API's two MCP servers. They keep no sessions, so a run's client carries on across a restart."""

from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from tower.engine.engine import Engine
from tower.protocol.wire import MAX_REQUEST
from tower.server.mcp_tools import tool_server
from tower.server.proxy.handlers import McpProxy
from tower.server.toolbox import Toolbox


class McpServers:
    def __init__(self, engine: Engine, toolbox: Toolbox) -> None:
        self.proxy = McpProxy(engine)
        self.tools, self.proxied = _over_http(tool_server(engine, toolbox)), _over_http(self.proxy.server())


def _over_http(server: Server[Any]) -> StreamableHTTPSessionManager:
    # Answers are streamed, because some CLIs give up on a plain one after a minute.
    return StreamableHTTPSessionManager(
        server, stateless=True, json_response=False, max_request_body_size=MAX_REQUEST
    )
