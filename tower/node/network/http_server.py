"""Serves an ASGI application on loopback under uvicorn, on the running event loop."""

import asyncio
import socket
from collections.abc import Container
from typing import TYPE_CHECKING

from tower.factory.model import DAY
from tower.process.listener import Listener

if TYPE_CHECKING:
    from starlette.types import ASGIApp
    from uvicorn import Server

MODULES = ("uvicorn", "uvicorn.protocols.http.auto")
"""What `start` imports, for a caller that would rather do that in a thread."""


def listen(port: int) -> socket.socket:
    """Listen on the port that live runs know, or on any if that is taken or is 0."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    # Connections inherit this. Without it a reply's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listener)


async def start(app: "ASGIApp", listener: socket.socket) -> "Server":
    import uvicorn

    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=1024,
        # A connection closed under a CLI's hook would deny a harmless call.
        timeout_keep_alive=int(30 * DAY),
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    # Not `serve`, which takes over the signals and wakes ten times a second.
    await server.startup([listener])
    return server


def drop_connections(server: "Server", *, spared: Container[object] = ()) -> None:
    """`spared` holds the addresses of clients, as a request's scope gives them."""
    for connection in tuple(server.server_state.connections):
        if connection.transport.get_extra_info("peername") not in spared:
            connection.transport.abort()


async def stop(server: "Server") -> None:
    for each in server.servers:
        each.close()
    drop_connections(server)
    if server.server_state.tasks:
        await asyncio.wait(server.server_state.tasks, timeout=1.0)
