"""Runs many small steps in slices, so that work on thousands of flights never blocks the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable

from tower.engine.core.context import Context, log
from tower.store.opening import StoreError

TIME_SLICE = 0.01
"""Seconds of work before the event loop gets a turn."""

Step = Callable[[], object]


class TimeSlicer:
    """A queue of steps that run in time slices.

    Each slice is one transaction, and is repeated if the store rejects it. Steps must be safe to repeat.
    """

    def __init__(self, context: Context, on_empty: Step = lambda: None) -> None:
        self._context = context
        self._on_empty = on_empty
        self._steps: deque[Step] = deque()

    def __bool__(self) -> bool:
        return bool(self._steps)

    def add(self, steps: Iterable[Step]) -> None:
        """Queue steps, to start once any open transaction has committed and earlier steps have run."""

        def begin() -> None:
            was_idle = not self._steps
            self._steps.extend(steps)
            if was_idle and self._steps:
                self._context.insist(self._take_a_slice)

        self._context.store.after_commit(begin)

    def _take_a_slice(self) -> None:
        deadline, taken, committed = time.monotonic() + TIME_SLICE, 0, []
        try:
            with self._context.store.transaction():
                self._context.store.after_commit(lambda: committed.append(True))
                while taken < len(self._steps) and (not taken or time.monotonic() < deadline):
                    taken += 1
                    self._steps[taken - 1]()
        except (StoreError, OSError):
            raise
        except Exception:
            log.exception("a step of a long task failed, and is skipped")
            if not committed:
                del self._steps[taken - 1]
                taken = 0
        for _ in range(taken):
            self._steps.popleft()
        if self._steps:
            asyncio.get_running_loop().call_soon(self._context.insist, self._take_a_slice)
        else:
            self._on_empty()
