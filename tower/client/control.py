"""The blocking client of the control socket."""

from __future__ import annotations

import os
import socket

from tower.protocol import wire
from tower.protocol.errors import NoAnswer, NoEngine
from tower.protocol.home import Home
from tower.protocol.sockets import at_address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tower.protocol.requests import R, Request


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


def no_answer(home: Home, cause: object) -> NoAnswer:
    return NoAnswer(
        f"the engine did not answer ({cause}){log_hint(home)}; "
        "`tower ground-stop` freezes its runs, and `tower stop --now` ends it and them",
        "no_answer",
    )


def log_hint(home: Home) -> str:
    """A clause that names the engine's log, if there is one. `tower serve` logs to its terminal instead."""
    return f"; its log is {home.log}" if os.path.exists(home.log) else ""


def stream(home: Home, request: Request[R], *, patience: float | None = None) -> Iterator[R]:
    """Yield each result of a request, until the engine closes the connection."""
    encoded = wire.encode(request)
    with connect(home, patience) as connection, connection.makefile("rb") as replies:
        try:
            connection.sendall(encoded)
            for line in replies:
                if line.endswith(b"\n"):
                    yield wire.decode(line)
        except OSError as error:
            raise no_answer(home, error) from None


def ask(home: Home, request: Request[R], *, patience: float | None = 30.0) -> R:
    for result in stream(home, request, patience=patience):
        return result
    raise no_answer(home, "it hung up")
