"""Decides where each connection out of one sandbox may lead."""

import asyncio
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress

from tower.engine.core.context import Context
from tower.engine.gate import net_proxy
from tower.engine.gate.connections import BLOCK, Admission, Stream, splice
from tower.node.launches.interface import SandboxTerms
from tower.protocol.loopback import is_loopback
from tower.rules.records import Service
from tower.rules.uses import host_matches

_MOST_CONNECTIONS = 512


class SandboxExit:
    def __init__(
        self,
        context: Context,
        services: Callable[[], Iterable[Service]],
        name: str,
        terms: SandboxTerms,
        admission: Callable[[], Admission],
    ) -> None:
        """`services` lists those that it may call, and `name` is the node's for the launch or command.

        `admission` is called for each connection to the proxy.
        """
        self._context = context
        self._launches = context.node.launches
        self._services = services
        self._name = name
        self._terms = terms
        self._admission = admission

    async def serve(self) -> None:
        room = asyncio.Semaphore(_MOST_CONNECTIONS)
        async with asyncio.TaskGroup() as connections:
            while await room.acquire():
                accepted = await self._launches.accept(self._name)
                connections.create_task(self._relay(accepted)).add_done_callback(lambda _: room.release())

    def is_open(self, host: str, port: int) -> bool:
        """Return whether a destination needs no judging."""
        if is_loopback(host):
            return port in self._terms.ports or port in self._service_ports()
        return any(host_matches(host, pattern) and port == theirs for pattern, theirs in self._terms.models)

    async def _relay(self, connection: int) -> None:
        """Join the node's connection to a socket pair, so that the proxy can use asyncio's streams."""
        loop, launches = asyncio.get_running_loop(), self._launches

        async def outward() -> None:
            with suppress(OSError):
                while data := await launches.receive(connection):
                    await loop.sock_sendall(near, data)
                near.shutdown(socket.SHUT_WR)

        async def inward() -> None:
            try:
                with suppress(OSError):
                    while data := await loop.sock_recv(near, BLOCK):
                        await launches.send(connection, data)
                    await launches.send(connection, b"")
            finally:
                # Once the sandbox has hung up, the next write to it must fail.
                with suppress(OSError):
                    near.shutdown(socket.SHUT_RD)

        try:
            with suppress(OSError):
                near, far = socket.socketpair()
                near.setblocking(False)
                with near:
                    async with asyncio.TaskGroup() as pumps:
                        reading, writing = pumps.create_task(outward()), pumps.create_task(inward())
                        await self._route(far)
                        await writing
                        reading.cancel()
        finally:
            await launches.hang_up(connection)

    async def _route(self, accepted: socket.socket) -> None:
        inside = Stream(*await asyncio.open_unix_connection(sock=accepted))
        try:
            with suppress(OSError, ValueError):
                port = int(await inside.reader.readline())
                if port == 0:
                    await self._announce(inside)
                elif port == self._terms.proxy:
                    await net_proxy.serve(inside, self._admission(), self.is_open, self._context.environment)
                elif self.is_open("127.0.0.1", port):
                    await splice(inside, Stream(*await asyncio.open_connection("127.0.0.1", port)))
        finally:
            inside.writer.close()

    async def _announce(self, inside: Stream) -> None:
        """Keep the sandbox's bridge told of the ports of the services that the run may call."""

        def tell(_key: str = "") -> None:
            inside.writer.write(" ".join(map(str, self._service_ports())).encode() + b"\n")

        listeners = self._context.store.services.listeners
        listeners.append(tell)
        try:
            tell()
            await inside.reader.read(1)
        finally:
            listeners.remove(tell)

    def _service_ports(self) -> list[int]:
        return [each.port for each in self._services() if each.running and each.port]
