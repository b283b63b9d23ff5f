"""Carries the connections to a port of a node's loopback over the channel, to the same port at home."""

import asyncio
import os
import socket
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from uuid import uuid4

from tower.cluster.channel import Channel, NodeRestarted
from tower.node.cluster import NodeLost
from tower.node.network.interface import PortTaken
from tower.node.network.streams import BLOCK, Stream


def loopback_identity() -> str:
    """Return a name that two processes share only if they have the same loopback."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/thread-self/ns/net")
    return socket.gethostname()


class ForwardedPorts:
    """The node's end."""

    def __init__(self) -> None:
        self._connections: dict[str, Stream] = {}

    async def connections(self, port: int, home: str) -> AsyncGenerator[str, None]:
        """Listen for as long as this is read, and yield a key for each connection. `home` names its loopback."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections[key := uuid4().hex] = Stream(reader, writer)
            own.intersection_update(self._connections)
            own.add(key)
            accepted.put_nowait(key)

        if home == loopback_identity():
            await asyncio.Future()
        own: set[str] = set()
        accepted: asyncio.Queue[str] = asyncio.Queue()
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise PortTaken(os.strerror(error.errno or 0)) from None
        server = await asyncio.start_server(accept, sock=listener)
        try:
            while True:
                yield await accepted.get()
        finally:
            server.close()
            for key in own:
                await self.hang_up(key)

    async def receive(self, key: str) -> AsyncGenerator[bytes, None]:
        if connection := self._connections.get(key):
            with suppress(OSError):
                while data := await connection.reader.read(BLOCK):
                    yield data

    async def send(self, key: str, data: bytes) -> bool:
        """Return whether the client is still there. Empty data marks the end."""
        if connection := self._connections.get(key):
            with suppress(OSError):
                await connection.send(data) if data else connection.writer.write_eof()
                return True
        return False

    async def hang_up(self, key: str) -> None:
        if connection := self._connections.pop(key, None):
            connection.writer.close()


async def forward(channel: Channel, port: int) -> None:
    """The engine's end. It dials only the port that it named, whatever the node sends."""
    carrying: set[asyncio.Task[None]] = set()
    try:
        while True:
            connections = channel.stream("network.ports.connections", port, loopback_identity())
            with suppress(NodeRestarted):
                async with aclosing(connections):
                    async for key in connections:
                        carrying.add(task := asyncio.create_task(_carry(channel, key, port)))
                        task.add_done_callback(carrying.discard)
    finally:
        for task in carrying:
            task.cancel()
        await asyncio.gather(*carrying, return_exceptions=True)


async def _carry(channel: Channel, key: str, port: int) -> None:
    async def inward() -> None:
        with suppress(OSError):
            async with aclosing(channel.stream("network.ports.receive", key)) as received:
                async for data in received:
                    await service.send(data)
            service.writer.write_eof()

    async def outward() -> None:
        while data := await service.reader.read(16 * BLOCK):
            if not await channel.call("network.ports.send", key, data):
                raise ConnectionResetError
        await channel.call("network.ports.send", key, b"")

    try:
        service = Stream(*await asyncio.open_connection("127.0.0.1", port))
        try:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(inward())
                directions.create_task(outward())
        finally:
            service.writer.close()
    except* (OSError, NodeRestarted, NodeLost):
        pass  # Either end sees its connection close.
    finally:
        channel.notify("network.ports.hang_up", key)
