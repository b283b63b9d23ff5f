"""The wall clock, which dates records and fires schedules. Timeouts use `tower.timers`."""

import asyncio
import time
from collections.abc import Callable

Cancel = Callable[[], None]

_GLANCE = 30.0


class Clock:
    """The wall clock. A test puts its own in its place."""

    def now(self) -> float:
        return time.time()

    def at(self, when: float, callback: Callable[[], None]) -> Cancel:
        loop = asyncio.get_running_loop()
        handle: asyncio.Handle

        def glance() -> None:
            # The loop's clock stands still while the machine sleeps, so one long wait would end late.
            nonlocal handle
            if (left := when - self.now()) > 0:
                handle = loop.call_later(min(left, _GLANCE), glance)
            else:
                callback()

        handle = loop.call_soon(glance)
        return lambda: handle.cancel()
