"""Puts a prepared launch in a sandbox, and holds the one socket through which it reaches anything else."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from pathlib import Path

from tower.node.launches import caches, npmrc
from tower.node.launches.interface import LaunchError, SandboxSpec, SandboxTerms
from tower.node.shortage import patiently
from tower.process import sandbox
from tower.process.interface import Launch
from tower.protocol.home import Home
from tower.protocol.sockets import at_address
from tower.rules.taint import ancestors

_BACKLOG = 512
_BLOCK = 65536
_PYTHON = (sys.executable, "-I", "-S")


def confine(home: Home, launch: Launch, spec: SandboxSpec, environment: Mapping[str, str]) -> Launch:
    """Return the same launch, inside a sandbox. Blocks."""
    if (bwrap := sandbox.find(environment)) is None:
        raise LaunchError("its sandbox needs `bwrap`, which has gone from PATH")
    scratch, exit, terms = launch.folder / "tmp", launch.folder / "exit", spec.terms
    for folder in (scratch, exit):
        folder.mkdir(mode=0o700, exist_ok=True)
    sandbox.install_bridge(exit)
    (exit / "terms").write_text(json.dumps(asdict(terms)))
    replaced = {**spec.replaced, **npmrc.stand_in(launch.env, spec.access)}
    stand_ins = {path: f"{exit}/replaced-{number}" for number, path in enumerate(replaced)}
    for path, stand_in in stand_ins.items():
        Path(stand_in).write_bytes(replaced[path])
    is_writable = partial(_is_writable, spec.access)
    cache, variables = caches.furnish(home, launch.folder, spec.label, launch.env, is_writable)
    if not is_writable(os.path.realpath(launch.cwd)) and "CARGO_TARGET_DIR" not in launch.env:
        variables["CARGO_TARGET_DIR"] = "/tmp/target"  # so that a read-only agent can run the tests
    confinement = sandbox.Confinement(
        spec.access,
        stand_ins,
        str(scratch),
        str(exit),
        [terms.proxy, *terms.ports],
        str(launch.cwd),
        str(cache),
        spec.sources,
    )
    argv = launch.argv
    if inlet := spec.inlet:
        argv = (*_PYTHON, f"{sandbox.EXIT}/inlet.py", "inside", str(inlet.port), *argv)
    argv = sandbox.confine(argv, confinement, bwrap)
    if inlet:
        outside = ("outside", str(launch.folder / "inlet.sock"), str(inlet.port), inlet.ready)
        argv = (*_PYTHON, f"{exit}/inlet.py", *outside, *argv)
    return replace(launch, argv=argv, env={**launch.env, **variables, **_environment(terms.proxy)})


def load_terms(folder: Path) -> SandboxTerms | None:
    try:
        return SandboxTerms(**json.loads((folder / "exit" / "terms").read_bytes()))
    except FileNotFoundError:
        return None


class SandboxSockets:
    """The listening socket of each sandbox, and the connections that have come through them."""

    def __init__(self) -> None:
        self._listeners: dict[str, socket.socket] = {}
        self._connections: dict[int, socket.socket] = {}
        self._numbers = count(1)

    def listen(self, name: str, folder: Path) -> None:
        self.stop_listening(name)
        path = folder / "exit" / sandbox.SOCKET
        path.unlink(missing_ok=True)
        with ExitStack() as undo:
            listener = undo.enter_context(socket.socket(socket.AF_UNIX))
            at_address(str(path), listener.bind)
            listener.listen(_BACKLOG)
            listener.setblocking(False)
            undo.pop_all()
        self._listeners[name] = listener

    def stop_listening(self, name: str) -> None:
        if listener := self._listeners.pop(name, None):
            _close(listener)

    async def accept(self, name: str) -> int:
        loop, listener = asyncio.get_running_loop(), self._listeners[name]
        connection, _ = await patiently(lambda: loop.sock_accept(listener))
        self._connections[number := next(self._numbers)] = connection
        return number

    async def receive(self, connection: int) -> bytes:
        with suppress(OSError):
            return await asyncio.get_running_loop().sock_recv(self._connections[connection], _BLOCK)
        return b""

    async def send(self, connection: int, data: bytes) -> None:
        if data:
            await asyncio.get_running_loop().sock_sendall(self._connections[connection], data)
        else:
            self._connections[connection].shutdown(socket.SHUT_WR)

    async def hang_up(self, connection: int) -> None:
        if each := self._connections.pop(connection, None):
            _close(each)


def _close(each: socket.socket) -> None:
    """A cancelled wait unregisters its descriptor later, by when the number may be another socket's."""
    loop = asyncio.get_running_loop()
    loop.remove_reader(each)
    loop.remove_writer(each)
    each.close()


def _is_writable(access: Mapping[str, sandbox.Access], path: str) -> bool:
    return next((access[place] for place in ancestors(path) if place in access), None) is sandbox.Access.WRITE


def _environment(proxy: int) -> dict[str, str]:
    """A sandbox's loopback is its own, so that a test can reach a server which it has just started."""
    settings = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{proxy}")
    settings["no_proxy"] = "127.0.0.1,localhost,::1"
    return {
        **settings,
        **{name.upper(): value for name, value in settings.items()},
        "TMPDIR": "/tmp",
        "NODE_USE_ENV_PROXY": "1",
    }
