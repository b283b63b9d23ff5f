"""Messages between Tower's own processes, over socket pairs: a length, then a pickle."""

import asyncio
import pickle
import socket
from typing import Any

_HEADER = 8


def encode(message: object) -> bytes:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(content).to_bytes(_HEADER) + content


async def read(reader: asyncio.StreamReader) -> Any:
    """The next message. Raises `EOFError` if the other end has closed."""
    size = int.from_bytes(await reader.readexactly(_HEADER))
    return pickle.loads(await reader.readexactly(size))


class WorkerChannel:
    """The blocking end of a connection."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")

    def send(self, message: object) -> None:
        self._connection.sendall(encode(message))

    def receive(self) -> Any:
        """The next message. Raises `EOFError` if the other end has closed."""
        size = int.from_bytes(self._incoming.read(_HEADER))
        return pickle.loads(self._incoming.read(size))

    def is_closed(self) -> bool:
        """Whether the other end has closed. Does not block."""
        try:
            return not self._connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionError:
            return True

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()
