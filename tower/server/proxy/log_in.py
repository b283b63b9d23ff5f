"""A factory's OAuth log-in to one MCP server.

The SDK keeps the tokens under the server's exact URL, and reads them for every request. It locks a refresh across
tasks and processes. So runs share one log-in, and a running engine sees a new one at once.
"""

import logging
import os
import secrets
import shlex
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2
from mcp.client import oauth

from tower.factory.servers import McpServer
from tower.protocol.home import Home

# The SDK logs what it also raises, with addresses that may hold secrets.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_ANY_PORT = "http://127.0.0.1:0/callback"
_ANY_PORT_BY_ISSUER = "http://127.0.0.1:0/{issuer_hash}/callback"
_PASTING_PORT = 33418
"""For a browser on another machine, whose redirect nothing needs to answer."""


def http_client(**settings: Any) -> httpx2.AsyncClient:
    """A client that uses the environment's proxies, except for loopback."""
    return httpx2.AsyncClient(mounts={f"all://{host}": None for host in _LOOPBACK}, **settings)


def answer_to(address: str, pasted: str) -> str | None:
    """The pasted text as a URL, if it is where the log-in at `address` ended. An address bar may hide `http://`."""
    pasted = pasted.strip().strip("'\"<>")
    asked, answered = (parse_qs(each.partition("?")[2].partition("#")[0]) for each in (address, pasted))
    if answered.get("state") != asked["state"] or not answered.keys() & {"code", "error"}:
        return None
    return pasted if pasted.startswith("http://") else f"http://{pasted}"


class ServerLogIn:
    def __init__(self, home: Home, server: McpServer) -> None:
        """`server` has a URL, and its variables are filled in."""
        self.command = f"tower mcp login {server.name} -f {shlex.quote(home.factory)}"
        self._url, self._client = server.url or "", server.oauth
        self._issuer: str | None = None
        # A factory with no state has no log-in, and asking must not make it a folder.
        self._store: oauth.OAuthStore = (
            oauth.FileOAuthStore(home.log_ins, encryption_key=None)
            if os.path.isdir(home.folder)
            else oauth.InMemoryOAuthStore()
        )
        self._unconfigured = self._auth(None)
        self.auth = self._auth(self._settings)

    async def in_browser(self) -> None:
        await self._find_issuer()
        await oauth.authorize_in_browser(self.auth)

    async def by_pasting(self, visit: Callable[[str], str]) -> None:
        """`visit` shows an address, and returns the one to which the browser was sent in the end."""
        await self._find_issuer()
        session = secrets.token_hex(16)
        request = await self.auth.start_authorization(
            session_id=session, redirect_uri=self._redirect(_PASTING_PORT)
        )
        await self.auth.finish_authorization(visit(request.url), session_id=session)

    def cause(self, error: oauth.OAuthError) -> str:
        """What an error of the SDK's means for the operator."""
        if isinstance(error, oauth.PreRegistrationRequiredError):
            return (
                f"{error.issuer} does not let clients register themselves. Register one there, and give the "
                "server its `oauth.client_id` and `oauth.redirect_uri`; or, if it takes a token, send that in `headers`"
            )
        if error.reason == "insecure_server_url":
            return "tokens are sent only over https, or to loopback. Change the server's `url`"
        parts = (error, error.description, error.__cause__)
        return ": ".join(dict.fromkeys(str(part) for part in parts if part and str(part)))

    def _auth(self, settings: oauth.ServerSettingsLookup | None) -> oauth.UserAuth:
        app = oauth.OAuthApp(
            "Tower", store=self._store, server_settings=settings, http_client_factory=http_client
        )
        return app.auth(self._url, user_id="operator")

    async def _find_issuer(self) -> None:
        if self._client.client_id:
            self._issuer = (await self._unconfigured.discover()).authorization_server.issuer

    async def _settings(self, _context: oauth.AuthContext) -> oauth.ServerSettings:
        return oauth.ServerSettings(
            client=await self._registered_client(),
            scopes=self._client.scopes or None,
            redirect_uri=self._redirect(0),
            allow_fixed_redirect_uri=bool(self._client.redirect_uri or self._client.client_id),
        )

    async def _registered_client(self) -> oauth.RegisteredClient | None:
        """The factory's own client. Between log-ins, its secret goes only to the issuer of the stored tokens."""
        if not self._client.client_id:
            return None
        issuer = self._issuer
        if issuer is None:
            if (tokens := await self._unconfigured.get_tokens()) is None:
                return None
            issuer = tokens.authorization_server.issuer
        return oauth.RegisteredClient(
            issuer=issuer, client_id=self._client.client_id, client_secret=self._client.client_secret or None
        )

    def _redirect(self, default_port: int) -> str:
        usual = _ANY_PORT if self._client.client_id else _ANY_PORT_BY_ISSUER
        parts = urlsplit(self._client.redirect_uri or usual)
        host = parts.netloc.removesuffix(f":{parts.port}")
        return parts._replace(netloc=f"{host}:{parts.port or default_port}").geturl()
