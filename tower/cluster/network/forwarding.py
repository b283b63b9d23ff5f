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
from tower.node.network.streams import BLOCK, Stream

_RETRY_AFTER = 1.0


def loopback_identity() -> str:
    """Return a name that two processes share only if they have the same loopback."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/thread-self/ns/net")
    return socket.gethostname()


class ForwardedPorts:
    """The node's end."""

    def __init__(self) -> None:
        self._connections: dict[str, Stream] = {}

    async def connections(self, port: int, home: str) -> AsyncGenerator[bool | str, None]:
        """Listen for as long as this is read. Yields whether it has the port, and then a key for each connection.

        Args:
            home: the engine's `loopback_identity`. A node that shares its loopback has nothing to forward.
        """

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections[key := uuid4().hex] = Stream(reader, writer)
            own.intersection_update(self._connections)
            own.add(key)
            accepted.put_nowait(key)

        if home == loopback_identity():
            yield True
            await asyncio.Future()
        while (listener := _listen(port)) is None:
            yield False
            await asyncio.sleep(_RETRY_AFTER)
        own: set[str] = set()
        accepted: asyncio.Queue[str] = asyncio.Queue()
        server = await asyncio.start_server(accept, sock=listener)
        try:
            yield True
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


def _listen(port: int) -> socket.socket | None:
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))
    return None


async def forward(channel: Channel, port: int) -> AsyncGenerator[bool, None]:
    """The engine's end. It dials only the port that it named, whatever the node sends."""
    carrying: set[asyncio.Task[None]] = set()
    try:
        while True:
            connections = channel.stream("network.ports.connections", port, loopback_identity())
            with suppress(NodeRestarted):
                async with aclosing(connections):
                    async for news in connections:
                        if isinstance(news, bool):
                            yield news
                        else:
                            carrying.add(task := asyncio.create_task(_carry(channel, news, port)))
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
