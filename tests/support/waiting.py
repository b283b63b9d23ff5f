"""Waiting for a condition, so that no test waits for a fixed time."""

import asyncio
import time

PAUSE = 0.01


def _attempts(predicate, what, timeout):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        yield
    raise AssertionError(f"waited {timeout} s for {what or predicate}")


def until(predicate, what="", timeout=30, pause=PAUSE):
    """The predicate's first truthy value."""
    attempts = _attempts(predicate, what, timeout)
    while not (value := predicate()):
        next(attempts)
        time.sleep(pause)
    return value


async def eventually(predicate, what="", timeout=30):
    """`until`, for a test whose event loop must keep turning."""
    attempts = _attempts(predicate, what, timeout)
    while not (value := predicate()):
        next(attempts)
        await asyncio.sleep(PAUSE)
    return value
