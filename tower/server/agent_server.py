"""Runs the agent API under uvicorn, on the engine's event loop."""

import asyncio
import socket

from tower.engine.core.context import log
from tower.engine.engine import Engine
from tower.factory.clis import capabilities
from tower.factory.model import DAY
from tower.server.imports import import_in_background
from tower.server.listener import Listener

_RETRY_AFTER = 1.0


def listen(port: int) -> socket.socket:
    """Listen on the port that live runs know, or on any if that is taken or is 0."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    # Connections inherit this. Without it a reply's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(listener)


async def serve(engine: Engine, listener: socket.socket) -> None:
    """Serve until cancelled. Until the server is up, connections wait in the listener's backlog."""
    while True:
        try:
            for module in ("uvicorn", "uvicorn.protocols.http.auto", "tower.server.agent_api"):
                await import_in_background(module)
            await _serve(engine, listener)
        except (OSError, ImportError, MemoryError) as error:
            log.error("the agent API could not start, and will try again: %r", error)
            await asyncio.sleep(_RETRY_AFTER)


async def _serve(engine: Engine, listener: socket.socket) -> None:
    import uvicorn

    from tower.server.agent_api import AgentApi

    api = AgentApi(engine)
    config = uvicorn.Config(
        api,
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
    if any(
        capabilities(runner.cli).calls_a_model or runner.mcp
        for runner in engine.context.factory.runners.values()
    ):
        api.start_mcp()
    try:
        await asyncio.Future()
    finally:
        for each in server.servers:
            each.close()
        for connection in tuple(server.server_state.connections):
            connection.transport.abort()
        if server.server_state.tasks:
            await asyncio.wait(server.server_state.tasks, timeout=1.0)
