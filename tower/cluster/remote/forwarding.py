"""Sends the requests of one part of a node over a channel, and repeats those that a restart has lost."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from tower.cluster.channel import Channel, NodeRestarted
from tower.cluster.orders import Forgotten

_T = TypeVar("_T")
Step = Callable[[], Awaitable[object]]


class Forwarder:
    """Forwards each method of an interface that a subclass does not define. All of those must be repeatable.

    It type-checks as that interface, so `far: Files = Forwarder(Files, channel, "files")` gives checked calls.
    """

    def __init__(self, interface: type, channel: Channel, part: str) -> None:
        self._interface = interface
        self._channel = channel
        self._part = part

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._interface, name):
            raise AttributeError(f"{self._interface.__name__} has no request {name}")
        return partial(repeated, self._channel, f"{self._part}.{name}")


async def repeated(channel: Channel, method: str, /, *arguments: object, **keywords: object) -> Any:
    """Make a request, and make it again of each new process of the node until one answers."""
    while True:
        try:
            return await channel.call(method, *arguments, **keywords)
        except NodeRestarted:
            continue


async def after(earlier: Sequence[Step], step: Callable[[], Awaitable[_T]]) -> _T:
    """Take a step. If the node has forgotten the earlier ones, take those again first."""
    missing: Sequence[Step] = ()
    while True:
        try:
            for each in missing:
                await each()
            return await step()
        except Forgotten:
            if not earlier:
                raise
            missing = earlier
