"""Runs blocking work in a thread of its own."""

import asyncio
import errno
from _thread import start_new_thread
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

_T = TypeVar("_T")
_Ts = TypeVarTuple("_Ts")


def in_thread(work: Callable[[*_Ts], _T], *arguments: *_Ts) -> asyncio.Future[_T]:
    """Start `work` at once, and return its future. Cancelling the future does not stop the work.

    asyncio's pool has only a few threads, so that slow calls queue others, and it is joined at exit.
    `threading.Thread.start` would block the loop until the new thread has been scheduled.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[_T] = loop.create_future()

    def settle(setter: Callable[..., None], outcome: object) -> None:
        def on_the_loop() -> None:
            if not future.cancelled():
                setter(outcome)

        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(on_the_loop)

    def run() -> None:
        try:
            settle(future.set_result, work(*arguments))
        except StopIteration as error:  # a future cannot hold one
            settle(future.set_exception, RuntimeError(repr(error)))
        except BaseException as error:
            settle(future.set_exception, error)

    try:
        start_new_thread(run, ())
    except RuntimeError as error:
        raise OSError(errno.EAGAIN, "no thread could be started") from error
    return future
