"""Calls callbacks so that a failure reaches neither the caller nor the other callbacks."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVarTuple

_Ts = TypeVarTuple("_Ts")
_log = logging.getLogger("tower")


def call_each(callbacks: Iterable[Callable[[*_Ts], object]], *arguments: *_Ts) -> None:
    """Call each in order, and log any exception. A callback may add or remove callbacks meanwhile."""
    for callback in tuple(callbacks):
        try:
            callback(*arguments)
        except Exception:
            _log.exception("the callback %r failed", callback)
