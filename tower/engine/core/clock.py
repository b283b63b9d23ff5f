"""The wall clock, which dates records and fires schedules. Timeouts use `tower.timers`."""

import asyncio
import time
from collections.abc import Callable

Cancel = Callable[[], None]

_CHECK_EVERY = 30.0


class Clock:
    """The wall clock. A test puts its own in its place."""

    def now(self) -> float:
        return time.time()

    def at(self, when: float, callback: Callable[[], None]) -> Cancel:
        loop = asyncio.get_running_loop()
        handle: asyncio.Handle

        def check() -> None:
            # The loop's clock stands still while the machine sleeps, so one long wait would end late.
            nonlocal handle
            if (left := when - self.now()) > 0:
                handle = loop.call_later(min(left, _CHECK_EVERY), check)
            else:
                callback()

        handle = loop.call_soon(check)
        return lambda: handle.cancel()

    async def wait(self, done: asyncio.Event, until: float) -> None:
        """Wait for an event, which is set at the given time if nothing else has set it."""
        cancel = self.at(until, done.set)
        try:
            await done.wait()
        finally:
            cancel()
