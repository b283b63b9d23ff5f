"""A worker's side of the pool: it answers one request at a time."""

import os
import signal
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from tower.node.workers.wire import WorkerChannel

_SLOW_AFTER = 0.2
"""Seconds after which a request counts as slow. Its worker then yields the processor to others, for good."""
_NICENESS = 10


class WorkerService(Protocol):
    def update(self, changes: Mapping[Any, Any], /) -> None:
        """Apply changes to this worker's copy of the pool's shared mapping."""


def serve(channel: WorkerChannel, make_service: Callable[[Any], WorkerService]) -> None:
    """Build a service from the first message, then call the method that each later one names."""
    service = make_service(channel.receive())
    is_slow = False

    def still_working(*_: object) -> None:
        nonlocal is_slow
        if channel.is_closed():
            os._exit(0)
        is_slow = True
        os.nice(max(0, _NICENESS - os.nice(0)))

    signal.signal(signal.SIGALRM, still_working)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    channel.send((None, None, False))
    while True:
        changes, method, arguments, timeout = channel.receive()
        service.update(changes)  # if this raises, the worker ends rather than answer from an old copy
        reply: tuple[object, Exception | None]
        try:
            with _abandonable(timeout):
                reply = getattr(service, method)(*arguments), None
        except Exception as error:
            error.add_note("In a worker process:\n" + "".join(traceback.format_tb(error.__traceback__)))
            reply = None, error
        channel.send((*reply, is_slow))


@contextmanager
def _abandonable(timeout: float) -> Iterator[None]:
    """Exit if the pool hangs up. A long call into C runs no handler, so there is a limit on CPU time too."""
    signal.setitimer(signal.ITIMER_REAL, _SLOW_AFTER, _SLOW_AFTER)
    signal.setitimer(signal.ITIMER_PROF, timeout + 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
