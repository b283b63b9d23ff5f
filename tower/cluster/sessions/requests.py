"""The engine's `Channel`: turns requests into frames, and frames into results."""

import asyncio
import pickle
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import count
from typing import Any

from tower.callbacks import call_each
from tower.cluster.channel import NodeRestarted
from tower.cluster.sessions.errors import unpack_error
from tower.cluster.sessions.frames import FrameOutbox, split
from tower.cluster.sessions.messages import WINDOW, FrameBatch, FrameKind, WireFrame
from tower.node.cluster import NodeLost

NUMBERS = count()
"""For requests and tickets alike, since a frame names either."""


class _OpenRequest:
    def __init__(self) -> None:
        self.frames: deque[WireFrame] = deque()
        self.parts_on_the_way = 0
        self.was_sent = False
        self.is_over = False
        """The node has nothing left to cancel."""
        self.failure: BaseException | None = None
        self.changed = asyncio.Event()

    def fail(self, failure: BaseException) -> None:
        if not self.is_over:
            self.failure, self.is_over = failure, True
            self.changed.set()

    async def wait(self) -> None:
        if self.failure:
            raise self.failure
        self.changed.clear()
        await self.changed.wait()


class RequestChannel:
    def __init__(self, name: str) -> None:
        self.name = name
        self.outbox = FrameOutbox()
        self.has_frames = asyncio.Event()
        self.lost: str | None = None
        """Why new requests raise `NodeLost`."""
        self._open: dict[int, _OpenRequest] = {}
        self._listeners: list[Callable[[], None]] = []

    async def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        async with aclosing(self._request(FrameKind.CALL, (method, arguments, keywords))) as results:
            return await anext(results)

    def notify(self, method: str, /, *arguments: Any, **keywords: Any) -> None:
        data = pickle.dumps((method, arguments, keywords))
        for frame in split(FrameKind.NOTIFY, next(NUMBERS), data):
            self.send(frame)

    def stream(self, method: str, /, *arguments: Any, **keywords: Any) -> AsyncGenerator[Any, None]:
        return self._request(FrameKind.STREAM, (method, arguments, keywords))

    def on_fresh(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def send(self, frame: WireFrame) -> None:
        if not self.lost:
            self.outbox.waiting.append(frame)
            self.has_frames.set()

    def take(self) -> FrameBatch:
        batch = self.outbox.take()
        for frame in batch.frames:
            if request := self._open.get(frame.request):
                request.was_sent = True
        return batch

    def acknowledge(self, received: int) -> None:
        for frame in self.outbox.acknowledge(received):
            if frame.kind is FrameKind.PART and (request := self._open.get(frame.request)):
                request.parts_on_the_way -= 1
                request.changed.set()

    def deliver(self, frame: WireFrame) -> None:
        if request := self._open.get(frame.request):
            request.frames.append(frame)
            request.is_over |= frame.kind in (FrameKind.RESULT, FrameKind.ERROR)
            request.changed.set()

    def start_afresh(self) -> None:
        """Fail what an earlier session may have begun, and keep the rest for the new one."""
        begun = {number for number, request in self._open.items() if request.was_sent}
        for number in begun:
            self._open[number].fail(NodeRestarted(f"the node {self.name} has restarted"))
        begun |= self.outbox.unfinished
        kept = [each for each in self.outbox.waiting if each.request not in begun]
        self.outbox, self.lost = FrameOutbox(), None
        call_each(self._listeners)
        self.outbox.waiting.extend(kept)

    def abandon(self, why: str, failure: Callable[[str], BaseException] = NodeLost) -> None:
        self.outbox, self.lost = FrameOutbox(), why
        for request in self._open.values():
            request.fail(failure(why))

    async def _request(self, kind: FrameKind, body: object) -> AsyncGenerator[Any, None]:
        """Yield the items of a stream, or the result of a call."""
        if self.lost:
            raise NodeLost(self.lost)
        number, request = next(NUMBERS), _OpenRequest()
        self._open[number] = request
        try:
            await self._upload(request, split(kind, number, pickle.dumps(body)))
            parts, used = [], 0
            while True:
                while not request.frames:
                    await request.wait()
                frame = request.frames.popleft()
                parts.append(frame.data)
                credits, used = divmod(used + frame.cost, WINDOW // 2)
                for _ in range(0 if request.is_over else credits):
                    self.send(WireFrame(FrameKind.CREDIT, number))
                if frame.kind is FrameKind.PART:
                    continue
                data, parts = b"".join(parts), []
                if frame.kind is FrameKind.ERROR:
                    raise unpack_error(data)
                if frame.kind is FrameKind.RESULT and kind is FrameKind.STREAM:
                    return
                yield pickle.loads(data)
        finally:
            del self._open[number]
            if not request.is_over:
                self._cancel(number, request)

    async def _upload(self, request: _OpenRequest, frames: list[WireFrame]) -> None:
        """Send one part at a time, so that other requests can go between them."""
        for frame in frames:
            while request.parts_on_the_way or request.failure:
                await request.wait()
            request.parts_on_the_way += frame.kind is FrameKind.PART
            self.send(frame)

    def _cancel(self, number: int, request: _OpenRequest) -> None:
        if request.was_sent:
            self.send(WireFrame(FrameKind.CANCEL, number))
        else:
            self.outbox.withdraw(number)
