"""The agent API's client, for `tower call`. It speaks HTTP on a bare socket, as `http.client` is slow to import."""

from __future__ import annotations

import json
import os
import socket
import time

from tower.protocol.errors import BadUsage, TowerError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Attempts are counted, not timed: a run whose engine died is frozen, perhaps for hours, in mid-retry.
_ATTEMPTS = 20
_PAUSE = 0.25
_UNRESERVED = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~")


class Unreachable(TowerError):
    """No engine answered at the run's address."""


def parse_arguments(written: str) -> dict[str, Any]:
    try:
        arguments = json.loads(written.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise BadUsage(
            f"""the arguments are not JSON ({error}); write them as '{{"to": "tester"}}'"""
        ) from None
    if not isinstance(arguments, dict):
        raise BadUsage("""the arguments must be a JSON object, such as '{"to": "tester"}'""")
    return arguments


def call(url: str, token: str, tool: str, arguments: dict[str, Any]) -> tuple[bool, Any]:
    """Whether the tool did its work, with its result; or else the refusal."""
    host, _, port = url.removeprefix("http://").partition("/")[0].partition(":")
    if not url.startswith("http://") or not port.isdecimal() or int(port) > 65535:
        raise BadUsage(f"TOWER_MCP_URL is {url!r}, but Tower sets it to http://127.0.0.1:PORT/mcp")
    name = "".join(chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in os.fsencode(tool))
    body = json.dumps(arguments, ensure_ascii=False).encode(errors="replace")
    head = (
        f"POST /call/{name} HTTP/1.1",
        f"Host: {host}:{port}",
        f"Authorization: Bearer {''.join(token.split())}",
        # One id on every attempt, so that a call whose answer was lost is not done again.
        f"Tower-Operation: op-{os.urandom(16).hex()}",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        "Connection: close",
    )
    request = "\r\n".join(head).encode(errors="replace") + b"\r\n\r\n" + body
    for _attempt in range(_ATTEMPTS):
        try:
            return _exchange(host, int(port), request)
        except OSError as error:
            cause = error.strerror or str(error)
        time.sleep(_PAUSE)
    raise Unreachable(f"Tower did not answer at {host}:{port} ({cause})", "no_engine")


def _exchange(host: str, port: int, request: bytes) -> tuple[bool, Any]:
    with socket.socket() as connection, connection.makefile("rb") as reply:
        # Bytes, because a host given as text makes Python import the IDNA codec.
        connection.connect((host.encode(), port))
        try:  # noqa: SIM105
            connection.sendall(request)
        except ConnectionError:
            pass  # A request that is too large is refused before it has all been sent.
        status = reply.readline().split()[1:2]
        length = None
        while (line := reply.readline()).strip():
            name, _, value = line.partition(b":")
            if name.lower() == b"content-length" and value.strip().isdigit():
                length = int(value)
        if length is None or len(body := reply.read(length)) < length:
            raise ConnectionError("it hung up")
    try:
        return status == [b"200"], json.loads(body)
    except ValueError:
        return False, {"refused": "failed", "message": body.decode(errors="replace")}
