"""Blocking requests at the operator's door: one line of JSON each way, over the engine's Unix socket."""

from __future__ import annotations

import json
import socket

from tower.protocol.errors import BadUsage, NoAnswer, NoEngine, from_reply
from tower.protocol.home import Home
from tower.protocol.sockets import at_address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MAX_REQUEST = 16 * 1024 * 1024


def connect(home: Home, timeout: float | None) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        at_address(home.socket, connection.connect)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        raise NoEngine(home.factory) from None
    except OSError as error:
        connection.close()
        raise no_answer(home, error) from None
    return connection


def encode(op: str, arguments: dict[str, Any]) -> bytes:
    request = json.dumps({"op": op, "arguments": arguments}, ensure_ascii=False).encode(errors="replace")
    if len(request) > MAX_REQUEST:
        raise BadUsage("the request is over 16 MB; put long text in a file and send its path", "too_large")
    return request + b"\n"


def decode(line: bytes) -> Any:
    reply = json.loads(line)
    if "refused" in reply:
        raise from_reply(reply)
    return reply["result"]


def no_answer(home: Home, cause: object) -> NoAnswer:
    return NoAnswer(f"the engine did not answer ({cause}); its log is {home.log}", "no_answer")


def stream(home: Home, op: str, /, *, patience: float | None = None, **arguments: Any) -> Iterator[Any]:
    """Each result of a request, until the engine hangs up."""
    request = encode(op, arguments)
    with connect(home, patience) as connection, connection.makefile("rb") as replies:
        try:
            connection.sendall(request)
            for line in replies:
                if line.endswith(b"\n"):
                    yield decode(line)
        except OSError as error:
            raise no_answer(home, error) from None


def ask(home: Home, op: str, /, *, patience: float | None = 30.0, **arguments: Any) -> Any:
    for result in stream(home, op, patience=patience, **arguments):
        return result
    raise no_answer(home, "it hung up")
