"""Splits long work on the event loop into short steps."""

import asyncio
import time

_STEP = 0.01


class Pacer:
    """Counts CPU time, so that short work is never interrupted, however busy the machine is."""

    def __init__(self) -> None:
        self._began = time.thread_time()

    async def pause_if_due(self) -> None:
        if time.thread_time() - self._began > _STEP:
            await asyncio.sleep(0.001)  # Not 0, which would give another request only one turn of the loop.
            self._began = time.thread_time()
