"""Takes each connection out of a sandbox where the engine lets it go."""

import asyncio
import socket
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import suppress
from functools import partial
from uuid import uuid4

from tower.node.launches.interface import SandboxTerms
from tower.node.launches.sockets import SandboxSockets
from tower.node.network import proxy
from tower.node.network.interface import Attempt, Closed, Opened
from tower.node.network.streams import Stream, splice
from tower.node.shortage import patiently
from tower.protocol.loopback import is_loopback
from tower.rules.calls import Call, Verdict
from tower.rules.uses import host_matches

_MOST_CONNECTIONS = 512
_lasting: set[asyncio.Task[None]] = set()
"""The connections to a `lasting_port`, which their two ends alone can close."""


class SandboxExits:
    def __init__(self, sockets: SandboxSockets, environment: Mapping[str, str]) -> None:
        self.lasting_port: int | None = None
        """A port of the node's loopback whose connections outlive the engine that served them."""
        self._sockets = sockets
        self._environment = environment
        self._served: dict[str, _Exit] = {}
        sockets.on_change = self._follow_socket

    async def serve(self, name: str, terms: SandboxTerms) -> AsyncGenerator[Opened | Attempt | Closed, None]:
        exit = self._served[name] = _Exit(terms, self._environment, self.lasting_port)
        self._follow_socket(name)
        try:
            yield Opened()
            while not isinstance(news := await exit.news.get(), BaseException):
                yield news
            raise news
        finally:
            if self._served.get(name) is exit:
                del self._served[name]
            await exit.close()

    async def open_ports(self, name: str, ports: Collection[int]) -> None:
        if exit := self._served.get(name):
            exit.open_ports(ports)

    async def decide(self, name: str, key: str, verdict: Verdict | None) -> None:
        if (exit := self._served.get(name)) and (clearance := exit.judged.get(key)):
            clearance.decide(verdict)

    def _follow_socket(self, name: str) -> None:
        if exit := self._served.get(name):
            exit.accept_from(self._sockets.listeners.get(name))


class _Exit:
    def __init__(self, terms: SandboxTerms, environment: Mapping[str, str], lasting_port: int | None) -> None:
        self.news: asyncio.Queue[Attempt | Closed | BaseException] = asyncio.Queue()
        self.judged: dict[str, proxy.Clearance] = {}
        self._terms = terms
        self._lasting_port = lasting_port
        self._environment = environment
        self._service_ports: Collection[int] = ()
        self._knows_ports = asyncio.Event()
        self._bridges: set[Stream] = set()
        self._accepting: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def accept_from(self, listener: socket.socket | None) -> None:
        if self._accepting is not None:
            self._accepting.cancel()
        self._accepting = self._own(asyncio.create_task(self._accept(listener))) if listener else None

    def open_ports(self, ports: Collection[int]) -> None:
        self._service_ports = ports
        self._knows_ports.set()
        for bridge in self._bridges:
            self._tell_ports(bridge)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _own(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        def ended(_task: object) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.news.put_nowait(error)

        self._tasks.add(task)
        task.add_done_callback(ended)
        return task

    def _disown_this_task(self) -> None:
        if task := asyncio.current_task():
            self._tasks.discard(task)
            _lasting.add(task)
            task.add_done_callback(_lasting.discard)

    async def _accept(self, listener: socket.socket) -> None:
        def routed(inside: Stream, _task: object) -> None:
            inside.writer.close()
            room.release()

        loop, room = asyncio.get_running_loop(), asyncio.Semaphore(_MOST_CONNECTIONS)
        await self._knows_ports.wait()
        while await room.acquire():
            accepted, _ = await patiently(lambda: loop.sock_accept(listener))
            inside = Stream(*await asyncio.open_unix_connection(sock=accepted))
            self._own(asyncio.create_task(self._route(inside))).add_done_callback(partial(routed, inside))

    async def _route(self, inside: Stream) -> None:
        with suppress(OSError, ValueError):
            port = int(await inside.reader.readline())
            if port == 0:
                await self._announce(inside)
            elif port == self._terms.proxy:
                await self._proxy(inside)
            elif self._is_open("127.0.0.1", port):
                if port == self._lasting_port:
                    self._disown_this_task()
                await splice(inside, Stream(*await asyncio.open_connection("127.0.0.1", port)))

    async def _proxy(self, inside: Stream) -> None:
        def ask(call: Call) -> None:
            self.judged[key] = clearance
            self.news.put_nowait(Attempt(key, call))

        key, clearance = uuid4().hex, proxy.Clearance(ask)
        try:
            await proxy.serve(inside, clearance, self._is_open, self._environment)
        finally:
            if self.judged.pop(key, None):
                self.news.put_nowait(Closed(key))

    def _is_open(self, host: str, port: int) -> bool:
        """Return whether a destination needs no judging."""
        if is_loopback(host):
            return port in self._terms.ports or port in self._service_ports
        return any(host_matches(host, pattern) and port == theirs for pattern, theirs in self._terms.models)

    async def _announce(self, bridge: Stream) -> None:
        """Keep the sandbox's bridge told of the ports of the services that it may call."""
        self._bridges.add(bridge)
        try:
            self._tell_ports(bridge)
            await bridge.reader.read(1)
        finally:
            self._bridges.remove(bridge)

    def _tell_ports(self, bridge: Stream) -> None:
        bridge.writer.write(" ".join(map(str, self._service_ports)).encode() + b"\n")
