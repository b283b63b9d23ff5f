"""Runs a coroutine up to its first suspension, as `asyncio.eager_task_factory` does from Python 3.12."""

import types
from collections.abc import Coroutine, Generator
from typing import Any


def begin(work: Coroutine[Any, Any, object]) -> Coroutine[Any, Any, None] | None:
    """Return the rest of the work, for a task to run, or `None` if it never suspended."""
    try:
        awaited = work.send(None)
    except StopIteration:
        return None

    @types.coroutine
    def resume(awaited: object) -> Generator[object, None, None]:
        try:
            while True:
                try:
                    yield awaited
                except BaseException as error:
                    awaited = work.throw(error)
                else:
                    awaited = work.send(None)
        except StopIteration:
            return

    async def rest() -> None:
        await resume(awaited)

    return rest()
