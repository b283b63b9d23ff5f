"""A node that cannot be addressed yet. Each request waits until it can, and is then passed on."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from operator import attrgetter
from typing import Any, cast

from tower.node.interface import Node


def awaited_node(find: Callable[[], Awaitable[Node]]) -> Node:
    return cast(Node, _Member(find, ()))


class _Member:
    """The node, one of its parts or one of their methods."""

    def __init__(self, find: Callable[[], Awaitable[Node]], names: tuple[str, ...]) -> None:
        self._find = find
        self._names = names

    def __getattr__(self, name: str) -> "_Member":
        return _Member(self._find, (*self._names, name))

    def __call__(self, *arguments: object, **options: object) -> object:
        async def call() -> Any:
            return attrgetter(".".join(self._names))(await self._find())(*arguments, **options)

        async def request() -> object:
            return await (await call())

        async def stream() -> AsyncGenerator[object, None]:
            async with aclosing(await call()) as items:
                async for item in items:
                    yield item

        return stream() if self._names in _STREAMS else request()


_STREAMS = {("launches", "output"), ("network", "api_requests"), ("network", "exits"), ("network", "forward")}
