"""Carries an exception from a node to the engine with its type, its attributes and its traceback."""

import pickle
import traceback
from contextlib import suppress
from typing import Any


class NodeTraceback(Exception):
    """The cause of every exception from a node, so that a log shows where it was raised."""


def pack_error(error: BaseException) -> bytes:
    trace = "".join(traceback.format_exception(error))
    for form in (error, _WithoutConstructor(error)):
        with suppress(Exception):
            data = pickle.dumps((form, trace))
            if str(unpack_error(data)) == str(error):
                return data
    return pickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), trace))


def unpack_error(data: bytes) -> BaseException:
    packed: tuple[BaseException, str] = pickle.loads(data)
    error, trace = packed
    error.__cause__ = NodeTraceback(trace)
    return error


class _WithoutConstructor:
    """Pickle passes an exception's `args` to its constructor, which is wrong for one that builds its own message."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self._error), self._error.args), vars(self._error)


def _rebuild(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error
