"""A connection to an MCP server at a URL, over streamable HTTP or SSE, and the cause when it fails."""

import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from http.client import responses
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client import oauth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from tower.factory.servers import McpServer, Transport, is_http_url
from tower.protocol.home import Home
from tower.server.proxy.faults import LogInNeeded, Unusable, failed, innermost
from tower.server.proxy.log_in import ServerLogIn, http_client

_TIMEOUTS = httpx2.Timeout(30.0, read=None)
_NAMES = {"http": "streamable HTTP", "sse": "SSE"}
_OTHER_TRANSPORT = (400, 404, 405)
"""The statuses with which a server may meet the wrong transport."""
_PROTOCOL_ERRORS = (400, 404)
"""On a working connection these carry MCP's own errors."""


def client_of(transport: Any) -> Client:
    return Client(transport, cache=None, validate_tool_results=False)


class RemoteServer:
    def __init__(self, home: Home, server: McpServer, blank: Callable[[str], object]) -> None:
        """`server` has its variables filled in. `blank` is given each access token that is sent."""
        self._url = server.url or ""
        if not is_http_url(self._url):
            raise Unusable(
                "has a `url` that is not an http or https address once its variables are filled in"
            )
        for header, value in server.headers.items():
            if not re.fullmatch(r"[ -~\t]*", value):
                raise Unusable(f"has a variable in its header `{header}` that is not one line of ASCII")
        self.transport: Transport = server.type or "http"
        self._server = server
        self._blank = blank
        self._log_in = ServerLogIn(home, server) if server.may_log_in else None
        self._status = 0
        """The status of the latest answer to a message."""
        self._connection: anyio.CancelScope | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Client]:
        """Yield a client. Raises `Unusable` if it cannot connect, or when the connection breaks."""
        try:
            async with AsyncExitStack() as stack:
                client = await self._connect(stack)
                with anyio.CancelScope() as self._connection:
                    yield client
                if self._connection.cancel_called:
                    raise self._refusal()
        except Exception as error:
            raise self._cause(error) from None

    def cause_of(self, error: Exception) -> Unusable | None:
        """Why a request failed, or `None` if the error is the server's own answer to it."""
        is_refused = self._status >= 400 and self._status not in _PROTOCOL_ERRORS
        return self._cause(error) if is_refused or _oauth_error(error) else None

    async def _connect(self, stack: AsyncExitStack) -> Client:
        """Try the other transport too: it is the fallback if `type` is not set, and the diagnosis if it is."""
        first = self.transport
        try:
            return await stack.enter_async_context(self._client())
        except Exception as error:
            is_answered = self._status in _OTHER_TRANSPORT or 0 < self._status < 300
            if not is_answered or _oauth_error(error):
                raise
            cause = self._cause(error)
        self.transport = "sse" if first == "http" else "http"
        try:
            client = await stack.enter_async_context(self._client())
        except Exception as error:
            raise (self._cause(error) if self._status in (401, 403) else cause) from None
        if self._server.type:
            fix = f'set `type = "{self.transport}"`, or remove `type`'
            raise Unusable(f"speaks {_NAMES[self.transport]}, not {_NAMES[first]}; {fix}")
        return client

    def _client(self) -> Client:
        self._status = 0
        if self.transport == "sse":
            return client_of(sse_client(self._url, httpx_client_factory=lambda *_, **__: self._http()))
        return client_of(self._streamable())

    @asynccontextmanager
    async def _streamable(self) -> AsyncIterator[Any]:
        async with self._http() as http, streamable_http_client(self._url, http_client=http) as streams:
            yield streams

    def _http(self) -> httpx2.AsyncClient:
        return http_client(
            headers=self._server.headers,
            auth=self._log_in and self._log_in.auth,
            timeout=_TIMEOUTS,
            event_hooks={"response": [self._observe]},
        )

    async def _observe(self, response: httpx2.Response) -> None:
        """Note what the SDK's errors leave out."""
        sent = response.request
        if self._log_in and (token := sent.headers.get("Authorization", "").partition(" ")[2]):
            self._blank(token)
        is_bad_request = response.status_code == 400 and self._connection and MCP_SESSION_ID in sent.headers
        if is_bad_request and b"session" in (await response.aread()).lower():
            # Many servers, the reference one among them, refuse a forgotten session with 400 in place of 404.
            response.status_code = 404
        if self.transport == "sse" or sent.method == "POST":
            self._status = response.status_code
        # After a refused message the SSE client sends no more, and its requests would wait for ever.
        is_for_oauth = self._log_in and oauth.Challenge.from_response(response, self._url)
        if self._connection and self.transport == "sse" and response.is_error and not is_for_oauth:
            self._connection.cancel()

    def _cause(self, raised: BaseException) -> Unusable:
        error = innermost(raised)
        if isinstance(error, Unusable):
            return error
        if refusal := _oauth_error(error):
            return self._unauthorised(refusal)
        if isinstance(error, httpx2.RequestError) and not isinstance(error, httpx2.SSEError):
            host = urlsplit(self._url).netloc.rpartition("@")[2]
            return Unusable(f"cannot be reached at {host}: {_root_cause(error)}")
        if self._status >= 400:
            return self._refusal()
        if isinstance(error, ConnectionClosedError):
            return Unusable("closed the connection")
        if self._connection is None and isinstance(error, MCPError | httpx2.HTTPError):
            return Unusable(f"does not speak MCP at its `url` ({error})")
        return failed(error)

    def _refusal(self) -> Unusable:
        fix = ""
        if self._status in (401, 403):
            sent = ", ".join(f"`{header}`" for header in self._server.headers)
            fix = (
                f"; check the credential in its header {sent}" if sent else "; check what your account may do"
            )
        elif self._status in _OTHER_TRANSPORT:
            fix = "; check its `url`, which often ends in /mcp or /sse"
        return Unusable(f"answered HTTP {self._status} {responses.get(self._status, '')}".rstrip() + fix)

    def _unauthorised(self, error: oauth.OAuthError) -> Unusable:
        assert self._log_in is not None
        run = f"run `{self._log_in.command}`"
        if not isinstance(error, oauth.AuthorizationRequiredError):
            if isinstance(error, oauth.OAuthUnavailableError):
                return Unusable(f"cannot have its log-in renewed just now: {self._log_in.cause(error)}")
            return LogInNeeded(f"has a log-in that does not work ({self._log_in.cause(error)}); {run}")
        if error.challenge and error.challenge.insufficient_scope:
            scopes = " ".join(error.challenge.scopes)
            return LogInNeeded(f"needs more scopes ({scopes}); add them to its `oauth.scopes`, and {run}")
        if error.reason != "no_tokens":
            return LogInNeeded(f"has a log-in that has lapsed; {run}")
        if error.challenge and error.challenge.resource_metadata_url:
            return LogInNeeded(f"needs a log-in (HTTP 401); {run}")
        return LogInNeeded(
            f"answered HTTP 401 Unauthorized; give it a valid credential in `headers`, or {run}"
        )


def _chain(error: BaseException) -> list[BaseException]:
    """An error, and those that led to it."""
    chain = [innermost(error)]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and innermost(earlier) not in chain:
        chain.append(innermost(earlier))
    return chain


def _oauth_error(error: BaseException) -> oauth.OAuthError | None:
    return next((each for each in _chain(error) if isinstance(each, oauth.OAuthError)), None)


def _root_cause(error: httpx2.RequestError) -> str:
    """httpx says only that all attempts failed, where the system said that the connection was refused."""
    for each in _chain(error):
        if isinstance(each, ConnectionError) and each.errno:
            return os.strerror(each.errno).lower()
    return str(error) or (
        "it timed out" if isinstance(error, httpx2.TimeoutException) else "the connection was lost"
    )
