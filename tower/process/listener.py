"""A listening socket that copes with running out of descriptors."""

import socket
from typing import Any

from tower.process.descriptors import SHORTAGES, with_reserve


class Listener(socket.socket):
    """Wraps a socket. `reserve` is how many of the reserved descriptors its connections may use.

    When `accept` fails for a shortage, asyncio logs it and retries in a second. But it first repeats the call
    for the whole backlog, with a traceback and a retry each time, which stalls the loop. So the repeat is told
    that no connection is waiting.
    """

    def __init__(self, wrapped: socket.socket, *, reserve: int = 0) -> None:
        super().__init__(fileno=wrapped.detach())
        self._reserve = reserve
        self._just_failed = False

    def accept(self) -> tuple[socket.socket, Any]:
        if self._just_failed:
            self._just_failed = False
            raise BlockingIOError
        try:
            return with_reserve(super().accept, self._reserve)
        except OSError as error:
            self._just_failed = error.errno in SHORTAGES and not isinstance(error, BlockingIOError)
            raise
