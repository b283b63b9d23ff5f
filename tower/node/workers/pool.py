"""A pool of worker processes that grows whenever all are busy, so that a slow request delays no other.

The workers share one mapping, which only the pool changes. Each gets the changes that it lacks before
its next request, as calls to its service's `update` method.
"""

import asyncio
import socket
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tower.node.workers import wire

_GROW_AFTER = 0.002
"""Seconds without an idle worker before another is started. Most requests take less."""
_MOST_WORKERS = 64
_MOST_IDLE = 3
_CHANGES_AT_A_TIME = 250


class WorkerFailed(Exception):
    """A worker could not be started, or ended in the middle of a request."""


@dataclass(eq=False)
class _Worker:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    unsent: dict[Hashable, object]
    is_spent: bool = False
    """A slow request has left it with a low priority, and perhaps with much memory."""

    async def exchange(self, message: object) -> tuple[Any, Exception | None]:
        self.writer.write(wire.encode(message))
        try:
            result, error, self.is_spent = await wire.read(self.reader)
        except (EOFError, OSError):
            raise WorkerFailed("a worker process ended; look at this machine's memory") from None
        return result, error

    async def call(
        self, method: str, arguments: tuple[object, ...], timeout: float
    ) -> tuple[Any, Exception | None]:
        """The last of the unsent changes go with the request, which saves a round trip."""
        while len(self.unsent) > _CHANGES_AT_A_TIME:
            await self.exchange((self._next_changes(), "update", ({},), timeout))
        return await self.exchange((self._next_changes(), method, arguments, timeout))

    def _next_changes(self) -> dict[Hashable, object]:
        return {key: self.unsent.pop(key) for key in list(islice(self.unsent, _CHANGES_AT_A_TIME))}


class WorkerPool:
    def __init__(self, start: Callable[[socket.socket], None], greeting: object) -> None:
        """
        Args:
            start: Starts a process that runs `serving.serve` on the socket.
            greeting: The first message to each worker.
        """
        self._start = start
        self._greeting = greeting
        self._shared: dict[Hashable, object] = {}
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._waiting: deque[asyncio.Future[_Worker]] = deque()
        self._growth: asyncio.Task[None] | asyncio.TimerHandle | None = None

    def share(self, changes: Mapping[Hashable, object]) -> None:
        """Change the shared mapping. A value of `None` removes its key."""
        for key, value in changes.items():
            if value is None:
                self._shared.pop(key, None)
            else:
                self._shared[key] = value
        for worker in self._workers:
            worker.unsent.update(changes)

    async def call(self, method: str, *arguments: object, timeout: float) -> Any:
        """Call a method of a worker's service. Cancelling the call, or its timeout, ends the worker."""
        async with asyncio.timeout(timeout):
            worker = await self._take()
            try:
                result, error = await worker.call(method, arguments, timeout)
            except BaseException:
                self._end(worker)
                raise
        if worker.is_spent:
            self._end(worker)
        else:
            self._offer(worker)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        if self._growth is not None:
            self._growth.cancel()
        while self._workers:
            self._workers.pop().writer.close()
        self._idle.clear()

    async def _take(self) -> _Worker:
        while self._idle:
            worker = self._idle.pop()
            if not worker.reader.at_eof():
                self._grow_soon()
                return worker
            self._end(worker)
        turn: asyncio.Future[_Worker] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._grow_soon()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self._offer(turn.result())
            raise

    def _offer(self, worker: _Worker) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(worker)
                return
        self._idle.append(worker)
        if len(self._idle) > _MOST_IDLE:
            self._end(self._idle.pop(0))

    def _end(self, worker: _Worker) -> None:
        worker.writer.close()
        if worker in self._workers:
            self._workers.remove(worker)
            self._grow_soon()

    def _grow_soon(self) -> None:
        if self._growth is None and not self._idle:
            self._growth = asyncio.get_running_loop().call_later(_GROW_AFTER, self._grow)

    def _grow(self) -> None:
        is_needed = not self._idle and len(self._workers) < _MOST_WORKERS
        self._growth = asyncio.create_task(self._add_worker()) if is_needed else None

    async def _add_worker(self) -> None:
        try:
            worker = await self._new_worker()
        except (OSError, WorkerFailed) as error:
            self._growth = None
            # With a worker left, those who wait get it in turn.
            while self._waiting and not self._workers:
                with suppress(asyncio.InvalidStateError):
                    failure = WorkerFailed(f"no worker process could be started: {error}")
                    failure.__cause__ = error
                    self._waiting.popleft().set_exception(failure)
        else:
            self._growth = None
            self._offer(worker)
            self._grow_soon()

    async def _new_worker(self) -> _Worker:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._start(theirs)
            connection = socket.socket(fileno=ours.detach())
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        self._workers.add(worker := _Worker(reader, writer, dict(self._shared)))
        try:
            await worker.exchange(self._greeting)
        except BaseException:
            self._workers.discard(worker)
            writer.close()
            raise
        return worker
