"""Recognises failures that come from a lack of descriptors, memory or processes, and so may pass."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from tower.process.descriptors import SHORTAGES

_T = TypeVar("_T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class ShortageError(Exception):
    """Base class of the node's errors that stand for a shortage."""


def pauses() -> Iterator[float]:
    """Yield the seconds to wait before each further attempt."""
    pause = _FIRST_PAUSE
    while True:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE)


def is_shortage(error: BaseException | None) -> bool:
    """Return whether an error, or any error that caused it, is a shortage."""
    if error is None:
        return False
    is_short = isinstance(error, ShortageError) or (isinstance(error, OSError) and error.errno in SHORTAGES)
    return is_short or is_shortage(error.__cause__)


async def patiently(step: Callable[[], Awaitable[_T]]) -> _T:
    """Repeat a step, with back-off, for as long as it fails for a shortage."""
    waits = pauses()
    while True:
        try:
            return await step()
        except Exception as error:
            if not is_shortage(error):
                raise
        await asyncio.sleep(next(waits))
