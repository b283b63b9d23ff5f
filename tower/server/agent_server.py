"""Runs the agent API under uvicorn, on the engine's event loop."""

import asyncio
import socket

from tower.engine.core.context import log
from tower.engine.engine import Engine
from tower.factory.clis import capabilities
from tower.node.network import http_server
from tower.server.imports import import_in_background

_RETRY_AFTER = 1.0


async def serve(engine: Engine, listener: socket.socket) -> None:
    """Serve until cancelled. Until the server is up, connections wait in the listener's backlog."""
    while True:
        try:
            for module in (*http_server.MODULES, "tower.server.agent_api"):
                await import_in_background(module)
            await _serve(engine, listener)
        except (OSError, ImportError, MemoryError) as error:
            log.error("the agent API could not start, and will try again: %r", error)
            await asyncio.sleep(_RETRY_AFTER)


async def _serve(engine: Engine, listener: socket.socket) -> None:
    from tower.server.agent_api import AgentApi
    from tower.server.node_relays import relaying

    api = AgentApi(engine)
    server = await http_server.start(api, listener)
    if any(
        capabilities(runner.cli).calls_a_model or runner.mcp
        for runner in engine.context.factory.runners.values()
    ):
        api.start_mcp()
    try:
        with relaying(engine, api):
            await asyncio.Future()
    finally:
        await http_server.stop(server)
