"""Serves a request that writes to the store, for a command that finds no engine.

The command takes the engine's lock, so the store still has one writer. It builds only the parts that store
the change, and opens no socket: nothing runs, merges or fires until an engine starts and finds the change.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from tower.client import control, leftovers
from tower.engine.core.clock import Clock
from tower.engine.core.context import Context
from tower.engine.core.opening import close_store, open_context
from tower.engine.reloads import Reloads
from tower.process.local import LocalHost
from tower.protocol.characters import whole_characters
from tower.protocol.errors import from_reply
from tower.protocol.home import Home
from tower.protocol.requests import Request
from tower.rules.refusal import Refusal
from tower.server import arguments
from tower.server.engine_lock import engine_lock

R = TypeVar("R")
Handler = Callable[[Context, Reloads, Any], Awaitable[Any]]
"""Takes the validated request, and returns its result or a refusal."""


def serve(home: Home, request: Request[R], handler: Handler) -> R:
    """If an engine has started meanwhile, the request goes to that."""
    with engine_lock(home) as is_held:
        result: R | Refusal = (
            asyncio.run(_serve(home, request, handler)) if is_held else control.ask(home, request)
        )
    if isinstance(result, Refusal):
        raise from_reply(result.as_json())
    return result


async def _serve(home: Home, given: Request[Any], handler: Handler) -> Any:
    request = arguments.build(type(given), whole_characters(vars(given)))
    if isinstance(request, Refusal):
        return request
    context, _ = open_context(home, LocalHost(tag=leftovers.tag_of(home, "")), Clock(), dict(os.environ))
    async with AsyncExitStack() as closing:
        closing.callback(close_store, context)
        closing.push_async_callback(context.node.close)
        reloads = Reloads(context)
        reloads.begin()  # Every handler needs the factory, if only for the secrets to blank.
        return await handler(context, reloads, request)
