"""Recognises failures that come from a lack of descriptors, memory or processes, and so may pass."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tower.node.launches.interface import LaunchError, ResourcesShort
from tower.process.descriptors import SHORTAGES
from tower.process.interface import Exit
from tower.runners.interface import Unfit

_T = TypeVar("_T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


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
    is_short = isinstance(error, ResourcesShort) or (isinstance(error, OSError) and error.errno in SHORTAGES)
    return is_short or is_shortage(error.__cause__)


def is_retryable(exit: Exit) -> bool:
    """Return whether a shim could not start its program for a shortage, which it reports only as text."""
    return exit.error is not None and any(f" {os.strerror(each)}" in exit.error for each in SHORTAGES)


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


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the failures that a launch can expect into the interface's errors."""
    try:
        yield
    except (Unfit, OSError) as error:
        raise (ResourcesShort if is_shortage(error) else LaunchError)(str(error)) from None
