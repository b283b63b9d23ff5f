"""An MCP server with a credential, over stdio or, given a listening descriptor, over HTTP."""

import os
import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tracker")


@server.tool()
def file_issue(title: str) -> str:
    with open("issues.log", "a") as log:
        print(title, file=log)
    return f"filed {title}"


@server.tool()
def whoami(context: Context) -> dict[str, str]:
    request = context.request_context.request
    return {
        **os.environ,
        "pid": str(os.getpid()),
        "sent": request.headers["authorization"] if request else "",
    }


@server.tool()
def crash() -> str:
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(9)


@server.resource("tracker://readme")
def readme() -> str:
    return "Be brief."


@server.prompt()
def triage(issue: str) -> str:
    return f"Triage {issue}."


if len(sys.argv) > 1:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
else:
    print("A banner, which is not JSON", flush=True)
    server.run()
