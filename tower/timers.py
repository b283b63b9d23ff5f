"""Timeouts that can be paused. They run on a clock that does not advance while the machine sleeps."""

import asyncio
from collections.abc import Callable


class Countdown:
    """A timeout that can be paused. Pauses nest."""

    def __init__(self, seconds: float, callback: Callable[[], object], timers: "Timers") -> None:
        self._left = seconds
        self._callback = callback
        self._timers = timers
        self._pauses = 1
        self._handle: asyncio.TimerHandle | None = None
        timers._countdowns.add(self)

    @property
    def left(self) -> float:
        if self._handle is None:
            return self._left
        return max(0.0, self._handle.when() - asyncio.get_running_loop().time())

    def pause(self, since: float | None = None) -> None:
        """Pause now, or as of the earlier loop time `since`."""
        self._pauses += 1
        self._halt(since)

    def resume(self) -> None:
        self._pauses -= 1
        if self._pauses == 0 and self in self._timers._countdowns:
            self._handle = asyncio.get_running_loop().call_later(self._left, self._fire)

    def renew(self, seconds: float) -> None:
        """Start the timeout again, from its own callback."""
        self._left = seconds
        self._timers._countdowns.add(self)
        self._pauses += 1
        self.resume()

    def cancel(self) -> None:
        self._halt()
        self._timers._countdowns.discard(self)

    def _halt(self, since: float | None = None) -> None:
        if self._handle is not None:
            if since is None:
                self._left = self.left
            else:
                self._left = max(0.0, min(self._left, self._handle.when() - since))
            self._handle.cancel()
            self._handle = None

    def _fire(self) -> None:
        self._timers.check_stop()
        if not self._pauses and self in self._timers._countdowns:
            self.cancel()
            self._callback()


class Timers:
    """Every timeout of Tower's, so that a Ground Stop can pause them all."""

    def __init__(self) -> None:
        self.check_stop: Callable[[], object] = lambda: None
        """Called before a timeout fires. Calls `pause` if a client has engaged the Ground Stop by itself."""
        self._countdowns: set[Countdown] = set()
        self._paused = False

    def after(self, seconds: float, callback: Callable[[], object]) -> Countdown:
        countdown = Countdown(seconds, callback, self)
        if not self._paused:
            countdown.resume()
        return countdown

    def after_unless(
        self, seconds: float, callback: Callable[[], object], is_excused: Callable[[], bool]
    ) -> Countdown:
        """Like `after`, but it starts again if `is_excused()` is true when its time is up."""
        countdown: Countdown = self.after(
            seconds, lambda: countdown.renew(max(seconds, 1.0)) if is_excused() else callback()
        )
        return countdown

    async def wait(self, done: asyncio.Event, seconds: float) -> None:
        """Wait for an event, which is set when the time is up if nothing else has set it."""
        countdown = self.after(seconds, done.set)
        try:
            await done.wait()
        finally:
            countdown.cancel()

    def pause(self, since: float | None = None) -> None:
        """Pause every timeout. The time after the loop time `since` is given back to each."""
        self._paused = True
        for countdown in self._countdowns:
            countdown.pause(since)

    def resume(self) -> None:
        self._paused = False
        for countdown in self._countdowns:
            countdown.resume()
