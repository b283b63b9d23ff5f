"""The HTTP proxy of a sandbox. A connection carries one request or one tunnel, to the host that was judged."""

import asyncio
import base64
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from tower.node.network.streams import BLOCK, Stream, copy, first_of
from tower.protocol.loopback import is_loopback
from tower.rules.calls import NET, UNKNOWN, Call, Verdict
from tower.rules.uses import host_of

_READ_AHEAD = 1024 * 1024
_DIAL_TIMEOUT = 30.0
_NOT_PASSED_ON = (
    b"host",
    b"connection",
    b"keep-alive",
    b"upgrade",
    b"proxy-connection",
    b"proxy-authorization",
)
_CLOSED = "[blocked] This machine's loopback is closed to the sandbox; `loopback_ports` opens a port."


class Clearance:
    """The engine's last word on one connection."""

    def __init__(self, ask: Callable[[Call], None]) -> None:
        self._ask = ask
        self._first: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._cleared = asyncio.Event()
        self._cleared.set()
        self._refused = asyncio.Event()

    def decide(self, verdict: Verdict | None) -> None:
        if verdict is not None and verdict.allowed and not self._refused.is_set():
            self._cleared.set()
        else:
            self._cleared.clear()
        if verdict is not None and not verdict.allowed:
            self._refused.set()
        if verdict is not None and not self._first.done():
            self._first.set_result(verdict)

    async def admit(self, call: Call) -> Verdict:
        self._ask(call)
        return await self._first

    async def cleared(self) -> None:
        """Wait until data may go out."""
        while not self._cleared.is_set():
            await self._cleared.wait()

    async def refused(self) -> None:
        await self._refused.wait()


class _TurnedAway(Exception):
    def __init__(self, status: int, why: str) -> None:
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\nContent-Type: text/plain"
        )
        self.reply = f"{head}\r\nContent-Length: {len(why.encode()) + 1}\r\n\r\n{why}\n".encode()


class _Proxied:
    def __init__(self, head: h11.Request) -> None:
        self.head = head
        self.is_tunnel = head.method == b"CONNECT"
        target = head.target.decode()
        self.url = urlsplit(f"//{target}" if self.is_tunnel else target)
        self.host, self.port = host_of(self.url.netloc), self.url.port or (443 if self.is_tunnel else 80)
        if self.host == UNKNOWN or not (self.is_tunnel or self.url.scheme == "http"):
            raise ValueError(target)
        self.address = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        shown = (
            {"connect": self.address} if self.is_tunnel else {"request": f"{head.method.decode()} {target}"}
        )
        self.call = Call(NET, shown, destination=self.address)

    def onward(self, proxy: SplitResult | None) -> h11.Request:
        """The request to forward, serialised again so that no other program can parse a different host from it."""
        host = self.address if self.is_tunnel else self.address.removesuffix(":80")
        headers = [(b"Host", host.encode())]
        if proxy and proxy.username:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode())))
        if self.is_tunnel:
            return h11.Request(method="CONNECT", target=host, headers=headers)
        headers += (each for each in self.head.headers.raw_items() if each[0].lower() not in _NOT_PASSED_ON)
        path = (self.url.path or "/") + (f"?{self.url.query}" if self.url.query else "")
        target = f"http://{host}{path}" if proxy else path
        return h11.Request(
            method=self.head.method, target=target, headers=[*headers, (b"Connection", b"close")]
        )


async def serve(
    inside: Stream,
    clearance: Clearance,
    is_open: Callable[[str, int], bool],
    environment: Mapping[str, str],
) -> None:
    parser = h11.Connection(h11.SERVER)
    try:
        request = await _read_head(parser, inside)
        judged = not is_open(request.host, request.port)
        if judged and is_loopback(request.host):
            raise _TurnedAway(403, _CLOSED)
        if judged:
            verdict = await first_of(clearance.admit(request.call), _until_hung_up(parser, inside))
            if verdict is None:
                return
            if not verdict.allowed:
                raise _TurnedAway(403, verdict.message)
        proxy = _upstream(request, environment)
        outside = await _dial(request, proxy, anywhere=not judged)
    except _TurnedAway as refusal:
        await inside.send(refusal.reply)
        inside.writer.write_eof()
        # Closing on a body that has not been read would reset the connection, and lose the reply.
        await _until_hung_up(h11.Connection(h11.SERVER), inside)
        return
    try:
        await first_of(_carry(request, parser, inside, outside, proxy, clearance), clearance.refused())
    finally:
        outside.writer.close()


async def _read_head(parser: h11.Connection, inside: Stream) -> _Proxied:
    with suppress(h11.ProtocolError, ValueError):
        if isinstance(head := await _next_event(parser, inside), h11.Request):
            return _Proxied(head)
    raise _TurnedAway(400, "This is Tower's proxy. It takes CONNECT, and requests for http:// addresses.")


async def _next_event(parser: h11.Connection, stream: Stream) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await stream.reader.read(BLOCK))
    return event


async def _until_hung_up(parser: h11.Connection, inside: Stream) -> None:
    """Wait for the client to disconnect. Data sent meanwhile is buffered in the parser."""
    size = 0
    while size < _READ_AHEAD:
        if not (data := await inside.reader.read(BLOCK)):
            return
        parser.receive_data(data)
        size += len(data)
    await asyncio.Future()


def _upstream(request: _Proxied, environment: Mapping[str, str]) -> SplitResult | None:
    """Return the proxy that the node's own environment names for this request."""

    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.upper(), "")

    direct = [name.strip().lstrip("*.").lower() for name in setting("no_proxy").split(",") if name.strip()]
    is_direct = any(
        name in ("", request.host, request.address) or request.host.endswith(f".{name}") for name in direct
    )
    proxy = setting("https_proxy" if request.is_tunnel else "http_proxy") or setting("all_proxy")
    if not proxy or is_direct or is_loopback(request.host):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


async def _dial(request: _Proxied, proxy: SplitResult | None, *, anywhere: bool) -> Stream:
    """Open the outgoing connection. DNS is resolved only now, since a lookup could itself leak data."""
    try:
        async with asyncio.timeout(_DIAL_TIMEOUT):
            if proxy is not None:
                if proxy.scheme not in ("http", "https"):
                    raise OSError(f"Tower's own proxy is {proxy.scheme}, and must be http or https")
                secure = proxy.scheme == "https"
                port = proxy.port or (443 if secure else 80)
                return Stream(*await asyncio.open_connection(proxy.hostname, port, ssl=secure or None))
            *others, last = await _addresses(request, anywhere=anywhere)
            for address in others:
                with suppress(OSError):
                    return Stream(*await asyncio.open_connection(address, request.port))
            return Stream(*await asyncio.open_connection(last, request.port))
    except (OSError, ValueError) as error:
        cause = str(error) or "it took too long"
        raise _TurnedAway(502, f"Tower could not reach {request.address}: {cause}") from None


async def _addresses(request: _Proxied, *, anywhere: bool) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(request.host, request.port, type=socket.SOCK_STREAM)
    addresses = [str(each[4][0]) for each in found]
    if not anywhere and any(map(is_loopback, addresses)):
        raise _TurnedAway(403, _CLOSED)
    return addresses


async def _carry(
    request: _Proxied,
    parser: h11.Connection,
    inside: Stream,
    outside: Stream,
    proxy: SplitResult | None,
    clearance: Clearance,
) -> None:
    writer = h11.Connection(h11.CLIENT)

    async def tunnel() -> None:
        await clearance.cleared()
        await outside.send(parser.trailing_data[0])
        await copy(inside, outside, clearance.cleared)

    async def one_request() -> None:
        event: object = request.onward(proxy)
        with suppress(h11.ProtocolError):
            while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
                await clearance.cleared()
                await outside.send(writer.send(event) or b"")
                if isinstance(event, h11.EndOfMessage):
                    # Any further bytes would be a request that the gate has not checked.
                    while await inside.reader.read(BLOCK):
                        pass
                    return
                event = await _next_event(parser, inside)

    if not request.is_tunnel:
        await first_of(one_request(), copy(outside, inside))
    elif await _open_tunnel(request, inside, outside, proxy):
        await asyncio.gather(tunnel(), copy(outside, inside))


async def _open_tunnel(request: _Proxied, inside: Stream, outside: Stream, proxy: SplitResult | None) -> bool:
    """Open a CONNECT tunnel.

    If an upstream proxy refused it, the run's next bytes would be read as another request.
    """
    reply = b"HTTP/1.1 200 Connected\r\n\r\n"
    if proxy is not None:
        await outside.send(h11.Connection(h11.CLIENT).send(request.onward(proxy)))
        try:
            reply = await outside.reader.readuntil(b"\r\n\r\n")
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            reply = _TurnedAway(502, "The upstream proxy gave no answer.").reply
    await inside.send(reply)
    return reply.split()[1:2] == [b"200"]
