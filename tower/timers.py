"""Timeouts that can be paused. They run on a clock that does not advance while the machine sleeps."""

import asyncio
from collections.abc import Callable


class Countdown:
    """A timeout that can be paused. Pauses nest."""

    def __init__(self, seconds: float, callback: Callable[[], object], among: set["Countdown"]) -> None:
        self._left = seconds
        self._callback = callback
        self._among = among
        self._pauses = 1
        self._handle: asyncio.TimerHandle | None = None
        among.add(self)

    @property
    def left(self) -> float:
        if self._handle is None:
            return self._left
        return max(0.0, self._handle.when() - asyncio.get_running_loop().time())

    def pause(self) -> None:
        self._pauses += 1
        self._halt()

    def resume(self) -> None:
        self._pauses -= 1
        if self._pauses == 0 and self in self._among:
            self._handle = asyncio.get_running_loop().call_later(self._left, self._fire)

    def cancel(self) -> None:
        self._halt()
        self._among.discard(self)

    def _halt(self) -> None:
        if self._handle is not None:
            self._left = self.left
            self._handle.cancel()
            self._handle = None

    def _fire(self) -> None:
        self.cancel()
        self._callback()


class Timers:
    """Every timeout of Tower's, so that a Ground Stop can pause them all."""

    def __init__(self) -> None:
        self._countdowns: set[Countdown] = set()
        self._paused = False

    def after(self, seconds: float, callback: Callable[[], object]) -> Countdown:
        countdown = Countdown(seconds, callback, self._countdowns)
        if not self._paused:
            countdown.resume()
        return countdown

    async def wait(self, done: asyncio.Event, seconds: float) -> None:
        """Wait for an event, which is set when the time is up if nothing else has set it."""
        countdown = self.after(seconds, done.set)
        try:
            await done.wait()
        finally:
            countdown.cancel()

    def pause(self) -> None:
        self._paused = True
        for countdown in self._countdowns:
            countdown.pause()

    def resume(self) -> None:
        self._paused = False
        for countdown in self._countdowns:
            countdown.resume()
