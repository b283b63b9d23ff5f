"""The engine as a process: takes the factory's lock, opens the sockets and handles signals."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

from tower.client import leftovers
from tower.client.start import Purpose
from tower.engine.core.clock import Clock
from tower.engine.engine import Engine
from tower.node.network import http_server
from tower.process.local import LocalHost
from tower.process.rescue import own_name
from tower.protocol.errors import Refused, TowerError, from_reply
from tower.protocol.home import Anchors, Home
from tower.server import agent_server
from tower.server.control.socket_server import ControlSocket
from tower.server.engine_lock import engine_lock


def serve(home: Home) -> None:
    """Run an engine in the foreground until it is stopped."""

    def opened(engine: Engine) -> None:
        engine.lifetime.detach()
        print(
            f"Tower is flying {home.factory} (pid {os.getpid()}). Ctrl-C drains it.",
            file=sys.stderr,
            flush=True,
        )

    if not run(home, "serve", opened):
        raise Refused(
            f"an engine is already running for {home.factory}; `tower stop` ends it", "already_running"
        )


def run(home: Home, purpose: Purpose, opened: Callable[[Engine], None]) -> bool:
    """Run an engine until it ends, or return false if another serves the factory. `opened` must keep it alive."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    logging.getLogger("tower.bundles").setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
    with engine_lock(home) as is_held:
        if is_held:
            asyncio.run(_run_until_stopped(home, purpose, opened))
    return is_held


@asynccontextmanager
async def running(
    home: Home, purpose: Purpose, clock: Clock, environment: Mapping[str, str], process: str = ""
) -> AsyncIterator[Engine]:
    """Run an engine with its control socket and the agents' API open.

    `process` is this process's `own_name`, if a client may kill it to end the engine.
    """
    async with AsyncExitStack() as closing:
        sockets = closing.enter_context(ExitStack())
        engine = Engine(home, LocalHost(tag=leftovers.tag_of(home, process)), clock, environment)
        closing.push_async_callback(engine.close)
        if engine.reloads.applied is None and purpose in ("serve", "run"):
            raise from_reply(engine.reloads.broken().as_json())
        store = engine.context.store
        is_awaited = store.runs.live or engine.services.any_running()
        listener = sockets.enter_context(http_server.listen(store.setting("port", 0) if is_awaited else 0))
        control = ControlSocket(engine)
        closing.push_async_callback(control.close)
        # No client keeps the engine alive yet, so without this it would exit at once.
        with engine.lifetime.kept("command"):
            await engine.begin(listener.getsockname()[1], fly=purpose != "clear")
            if purpose == "clear":
                engine.lifetime.stop_now(at_once=True)
            await control.open()
        closing.callback((anchors := Anchors()).close)
        for path in (
            home.folder,
            home.live,
            home.lock,
            home.store,
            home.socket,
            os.path.dirname(home.factory),
        ):
            anchors.add(path)
        engine.context.spawn(engine.ground_stop.watch(anchors, engine.lifetime.over.set))
        engine.context.spawn(agent_server.serve(engine, listener))
        yield engine


async def _run_until_stopped(home: Home, purpose: Purpose, opened: Callable[[Engine], None]) -> None:
    async with running(home, purpose, Clock(), dict(os.environ), own_name()) as engine:
        lifetime = engine.lifetime

        def signalled() -> None:
            if engine.context.draining:
                lifetime.stop_now()
            else:
                lifetime.drain()

        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signalled)
        # A terminal that closes may send SIGHUP more than once, so a second one must not end the runs.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            loop.add_signal_handler(signal.SIGHUP, lifetime.drain)
        opened(engine)
        await lifetime.over.wait()
    if loss := engine.ground_stop.explain_loss():
        raise TowerError(loss)


def keep_while_open(engine: Engine, pipe: int, purpose: Purpose) -> None:
    """Keep the engine for as long as whoever started it holds the other end of a pipe."""
    loop, keeping = asyncio.get_running_loop(), ExitStack()
    keeping.enter_context(engine.lifetime.kept("operator" if purpose == "screen" else "command"))

    def readable() -> None:
        if not os.read(pipe, 4096):
            loop.remove_reader(pipe)
            keeping.close()

    loop.add_reader(pipe, readable)
