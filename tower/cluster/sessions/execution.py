"""Carries out an engine's requests on the `Served` object."""

import asyncio
import logging
import pickle
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from operator import attrgetter

from tower.cluster.channel import Served
from tower.cluster.sessions.errors import pack_error
from tower.cluster.sessions.frames import split
from tower.cluster.sessions.messages import WINDOW, FrameKind, WireFrame

_log = logging.getLogger("tower")
_CANCEL_SECONDS = 10.0


@dataclass
class _OutputWindow:
    left: int = WINDOW
    opened: asyncio.Event = field(default_factory=asyncio.Event)


class RequestExecutor:
    def __init__(self, served: Served, send: Callable[[WireFrame], None]) -> None:
        self._served = served
        self._send = send
        self._parts: defaultdict[int, list[bytes]] = defaultdict(list)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._windows: dict[int, _OutputWindow] = {}

    def accept(self, frame: WireFrame) -> None:
        request = frame.request
        match frame.kind:
            case FrameKind.PART:
                self._parts[request].append(frame.data)
            case FrameKind.CREDIT:
                if window := self._windows.get(request):
                    window.left += WINDOW // 2
                    window.opened.set()
            case FrameKind.CANCEL:
                self._parts.pop(request, None)
                if task := self._tasks.get(request):
                    task.cancel()
            case _:
                data = b"".join([*self._parts.pop(request, ()), frame.data])
                self._windows[request] = _OutputWindow()
                self._tasks[request] = asyncio.create_task(self._answer(frame.kind, request, data))
                self._tasks[request].add_done_callback(lambda _: self._forget(request))

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=_CANCEL_SECONDS)

    def _forget(self, request: int) -> None:
        del self._tasks[request], self._windows[request]

    async def _answer(self, kind: FrameKind, request: int, data: bytes) -> None:
        try:
            await self._carry_out(kind, request, data)
        except asyncio.CancelledError as error:
            if self._tasks[request].cancelling():
                raise
            await self._fail(kind, request, error)
        except Exception as error:
            await self._fail(kind, request, error)

    async def _carry_out(self, kind: FrameKind, request: int, data: bytes) -> None:
        method, arguments, keywords = pickle.loads(data)
        started = attrgetter(method)(self._served)(*arguments, **keywords)
        result = None
        if kind is FrameKind.STREAM:
            async with aclosing(started) as items:
                async for item in items:
                    await self._output(FrameKind.ITEM, request, pickle.dumps(item))
        else:
            result = await started
        if kind is not FrameKind.NOTIFY:
            await self._output(FrameKind.RESULT, request, pickle.dumps(result))

    async def _fail(self, kind: FrameKind, request: int, error: BaseException) -> None:
        if kind is FrameKind.NOTIFY:
            _log.error("a request that nobody waits for failed", exc_info=error)
        else:
            await self._output(FrameKind.ERROR, request, pack_error(error))

    async def _output(self, kind: FrameKind, request: int, data: bytes) -> None:
        window = self._windows[request]
        for frame in split(kind, request, data):
            while window.left <= 0:
                window.opened.clear()
                await window.opened.wait()
            window.left -= frame.cost
            self._send(frame)
