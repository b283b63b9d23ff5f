"""The screen's connection to the engine. It keeps the board current, and starts an engine if none is running."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from tower.client import aio, ground_stop
from tower.client.board import SINGLES, TABLES, Board
from tower.client.start import Starter, is_running
from tower.protocol import requests
from tower.protocol.errors import NoAnswer, NoEngine, TowerError
from tower.protocol.home import Home
from tower.protocol.views import GroundStopState

EVERYTHING = frozenset((*SINGLES, *TABLES))
_LONGEST_PAUSE = 30.0
STALLED_AFTER = 5.0
"""Seconds between checks that the engine answers, and seconds that it has to answer one."""
_STALLED = "The engine does not answer, so this screen may be out of date. The Ground Stop works without it."
R = TypeVar("R")


class Link:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.board = Board()
        self.outage: str | None = None
        """Why the board is stale, or None while connected."""
        self.restarts = 0
        self._starter: Starter | None = None

    def start_engine(self) -> None:
        if not is_running(self.home):
            self._starter = Starter(self.home, "screen")

    async def ask(self, request: requests.Request[R]) -> R:
        return await aio.ask(self.home, request)

    async def engage(self) -> None:
        """Engage the Ground Stop. This works without an engine."""
        self._note_stop(await asyncio.to_thread(ground_stop.engage, self.home))

    async def release(self) -> None:
        self._note_stop(await asyncio.to_thread(ground_stop.release, self.home))

    async def follow(self, changed: Callable[[frozenset[str]], None]) -> None:
        """Apply updates until the engine shuts down, reconnecting after a crash.

        Raises only if the first connection fails, or the engine ends because it cannot go on.
        """
        loop, pause = asyncio.get_running_loop(), 0.0
        while True:
            began = loop.time()
            try:
                await self._watch(changed)
                if self.board.ended:
                    break
                self.outage = "The engine has crashed, and its runs are frozen. Starting it again…"
            except TowerError as error:
                if self.board.summary is None and (pause or not isinstance(error, NoEngine | NoAnswer)):
                    raise
                self.outage = f"The engine is down, and its runs are frozen: {error.message}"
            changed(EVERYTHING)
            # Back off exponentially if the engine keeps crashing.
            pause = 0.0 if loop.time() - began > _LONGEST_PAUSE else pause
            await asyncio.sleep(pause)
            pause = min(pause * 2 or 0.25, _LONGEST_PAUSE)
        if self.board.failure:
            raise TowerError(self.board.failure)

    async def watch_for_stalls(self, changed: Callable[[frozenset[str]], None]) -> None:
        """Report an engine that is alive but does not answer. Its stream looks just like that of an idle one."""
        while True:
            await asyncio.sleep(STALLED_AFTER)
            if self.outage or self.board.summary is None:
                continue
            answer = asyncio.ensure_future(self._ping())
            try:
                await asyncio.wait([answer], timeout=STALLED_AFTER)
                if not answer.done() and not self.outage:
                    self.outage = _STALLED
                    changed(frozenset({"summary"}))
                await answer
            finally:
                answer.cancel()
            if self.outage == _STALLED:
                self.outage = None
                changed(EVERYTHING)

    async def _ping(self) -> None:
        with suppress(TowerError):  # `follow` reports an engine that has gone.
            await self.ask(requests.ListGrants())

    async def _watch(self, changed: Callable[[frozenset[str]], None]) -> None:
        if self._starter is None:
            await asyncio.to_thread(self.start_engine)
        starter, self._starter = self._starter, None
        try:
            if starter is not None:
                await asyncio.to_thread(starter.wait_until_open)
            async with aclosing(aio.stream(self.home, requests.WatchBoard(screen=True))) as updates:
                async for update in updates:
                    await self._begin(update)
                    changed(EVERYTHING)
                    break
                async for update in updates:
                    changed(frozenset(self.board.apply(update)))
        finally:
            if starter is not None:
                starter.let_go()

    async def _begin(self, update: dict[str, Any]) -> None:
        before, self.board = self.board.summary, Board()
        self.board.apply(update)
        self.outage = None
        if before is not None:
            self.restarts += 1
            if before["detached"]:
                with suppress(TowerError):
                    await self.ask(requests.DetachEngine())

    def _note_stop(self, stop: GroundStopState) -> None:
        if not stop["engine"] and (summary := self.board.summary):
            summary["ground_stop"], summary["frozen"] = stop["engaged"], stop["frozen"]
            summary["unanswered"] = stop.get("unanswered", [])
