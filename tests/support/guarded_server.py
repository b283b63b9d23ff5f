"""An MCP server on loopback that wants OAuth, with the SDK's own authorisation server beside it."""

import secrets
import socket
import time

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import PlainTextResponse

from tests.support.puppets import in_background
from tests.support.waiting import until


class Issuer:
    """Approves every log-in, unless it `declines`. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.refreshes = 0
        self.declines = False

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.declines:
            raise provider.AuthorizeError("access_denied", "The user said no")
        code = secrets.token_hex()
        asked = params.model_dump() | {"scopes": params.scopes or []}
        self.codes[code] = provider.AuthorizationCode(
            **asked, code=code, client_id=client.client_id, expires_at=time.time() + 600
        )
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes):
        access, refresh = f"at-{secrets.token_hex()}", f"rt-{secrets.token_hex()}"
        self.access[access] = provider.AccessToken(token=access, client_id=client.client_id, scopes=scopes)
        self.refresh[refresh] = provider.RefreshToken(
            token=refresh, client_id=client.client_id, scopes=scopes
        )
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


class GuardedServer:
    """Serves one tool, `whoami`. While `status` is set, it answers every request with that."""

    def __init__(self, transport="http", *, guarded=True, registers=True):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.origin}/{'sse' if transport == 'sse' else 'mcp'}"
        self.issuer = Issuer()
        self.status = None
        auth = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        guard = {"auth": auth, "auth_server_provider": self.issuer} if guarded else {}
        server = MCPServer("guarded", log_level="CRITICAL", **guard)

        @server.tool()
        def whoami(context: Context) -> dict[str, str]:
            return dict(context.request_context.request.headers)

        app = server.sse_app() if transport == "sse" else server.streamable_http_app()

        async def serve(scope, receive, send):
            is_refused = self.status and scope["type"] == "http"
            await (PlainTextResponse("No.", self.status) if is_refused else app)(scope, receive, send)

        config = uvicorn.Config(serve, log_config=None, log_level="critical", timeout_graceful_shutdown=0)
        self._server = uvicorn.Server(config)

    def __enter__(self):
        self._thread = in_background(self._server.run, [self._listener])
        until(lambda: self._server.started, "the server to start")
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.result(30)
