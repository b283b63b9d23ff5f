"""The part of a node that holds connections: out of its sandboxes, and on its own loopback.

The node dials and carries a sandbox's connections, with its own proxy settings and name resolution. The engine
only judges them. Each connection or request has a key that is never used again, even by a restarted node.
"""

from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from tower.node.launches.interface import SandboxTerms
from tower.rules.calls import Call, Verdict
from tower.runners.interface import Hook

Headers = Sequence[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Opened:
    """The start of a stream. It comes again if the node's process restarts, and all that came before is then closed."""


@dataclass(frozen=True)
class Closed:
    """A connection has ended, or the client of a request has gone."""

    key: str


@dataclass(frozen=True)
class Attempt:
    """A connection out of a sandbox, which waits for `Network.decide`."""

    key: str
    call: Call


@dataclass(frozen=True)
class ApiRequest:
    """A request to the agent API, which waits for `Network.reply`."""

    key: str
    method: str
    path: str
    query: bytes
    headers: Headers
    body: bytes
    translated: tuple[Hook, int] | None = None
    """What `Launches.hook` said of it, if the node knows whose hook it is. Its reply may then be a `Verdict`."""


@dataclass(frozen=True)
class ReplyPart:
    head: tuple[int, Headers] | None
    """The status and the headers, in the first part only."""
    body: bytes
    is_last: bool


class Network(Protocol):
    async def api_url(self, at_home: str) -> str:
        """Return the address of the agent API for this node's processes, given the engine's own."""

    def api_requests(self) -> AsyncGenerator[Opened | ApiRequest | Closed, None]:
        """Yield the requests that cannot reach the engine by themselves. While nobody reads this, they wait."""

    async def reply(self, key: str, part: ReplyPart | Verdict, hook_of: str | None = None) -> bool:
        """Write to the client of a request, and return whether it was still there.

        Args:
            part: a verdict is a whole reply, which the node words as `Launches.answer` does.
            hook_of: the run whose hook this proved to be. The node translates its later ones unasked.
        """

    def exits(self, name: str, terms: SandboxTerms) -> AsyncGenerator[Opened | Attempt | Closed, None]:
        """Carry the connections out of a launch's or a command's sandbox, for as long as this is read.

        Yields those that need judging. None is accepted after `Opened` until `open_ports` is called.
        """

    async def open_ports(self, name: str, ports: Collection[int]) -> None:
        """Name the ports of the services that a sandbox may call, in place of any earlier ones."""

    async def decide(self, name: str, key: str, verdict: Verdict | None) -> None:
        """Let a sandbox's connection send data out, or end it. `None` holds its data until the next verdict.

        This takes effect before any request that is made of the node afterwards.
        """

    async def free_port(self, preferred: int) -> int:
        """Return a port of the node's loopback on which nothing listens."""

    async def accepts(self, port: int) -> bool:
        """Return whether something listens on a port of the node's loopback."""

    def forward(self, port: int) -> AsyncGenerator[bool, None]:
        """Make a port of the node's loopback lead to the same one at home, for as long as this is read.

        Yields whether it does, after each try: another program may have the port for a while.
        """
