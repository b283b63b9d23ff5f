"""The two ends of the connection between an engine and one node, as the rest of the package sees them."""

import os
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol


class ClusterError(Exception):
    """A part of the cluster cannot start, or cannot be reached. The message names the cause and the fix."""


class NodeRestarted(Exception):
    """The node's process is a new one. It knows nothing of the request, which may or may not have been carried out."""


@dataclass(frozen=True)
class Greeting:
    """What an engine tells a node first."""

    factory: str
    """Names the engine's store, and so the node's folder for it. One node can serve several."""
    name: str
    """The factory's own name."""
    lease: float
    state_dir: str
    """The engine's `Home.folder`, by which it names worktrees and conversations."""
    factory_file: str
    python: str = sys.executable
    """What `{python}` stands for at the engine."""
    user_home: str = field(default_factory=lambda: os.path.expanduser("~"))
    real_user_home: str = field(default_factory=lambda: os.path.realpath(os.path.expanduser("~")))


class Channel(Protocol):
    """The engine's end. Requests start on the node in the order in which they were made, and run side by side.

    A request waits while the node is silent, and is carried out once. Cancelling it cancels it on the node.
    It raises what the node raised, or `NodeRestarted`, or `NodeLost`.

    A call or stream with large arguments takes its turn once they have crossed, so that it delays no other.
    """

    name: str

    async def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Await a method of the `Served` object. `method` is a dotted name, such as `files.inspect`."""

    def notify(self, method: str, /, *arguments: Any, **keywords: Any) -> None:
        """Like `call`, but nobody waits for the result, and it may go with the next request."""

    def stream(self, method: str, /, *arguments: Any, **keywords: Any) -> AsyncGenerator[Any, None]:
        """Iterate over a method that is an asynchronous generator. The node sends a bounded amount ahead."""

    def on_fresh(self, listener: Callable[[], None]) -> None:
        """Call a listener whenever the `Served` object is a new one, including the first.

        What the listener sends with `notify` goes before any request that was waiting.
        """


class Served(Protocol):
    """The node's end: one object for each engine that greets it, whose attributes are the node's parts."""

    def lease_moved(self, until: float) -> None:
        """Have everything freeze soon after this `stamp`, even if this process stands still."""

    async def lease_lapsed(self) -> None:
        """Freeze everything, because the engine has not been heard from for the lease."""

    async def lease_renewed(self) -> None:
        """Undo `lease_lapsed` alone. Called only on the word of an engine that has not given the node up."""

    async def close(self) -> None:
        """Called before the next engine of the same factory is served. Live processes freeze.

        A node that returns after it was given up also gets a new object, whose lease has lapsed.
        """


OpenServed = Callable[[Greeting, str], Awaitable[Served]]
"""Makes the node's end, from the engine's greeting and the node's name."""
