"""Tells a node which of its variables runs are given, and the engine the fingerprints of their secrets."""

from collections.abc import Callable, Collection, Sequence

from tower.cluster.channel import Channel
from tower.cluster.remote.forwarding import repeated
from tower.factory.servers import McpServer
from tower.node.fingerprints import Fingerprint


class RemoteSecrets:
    def __init__(self, channel: Channel, expect: Callable[[Sequence[Fingerprint]], None]) -> None:
        self._channel = channel
        self._expect = expect
        self._names: set[str] = set()
        self._servers: list[McpServer] = []
        self._answered: frozenset[str] | None = None
        """The names for which the node's present process has given its fingerprints."""

    async def share(self, names: Collection[str] = ()) -> None:
        """Call this before a process gets the variables. It costs a round trip only when one of them is new."""
        self._names.update(names)
        if self._answered is None or not self._answered.issuperset(names):
            asked = frozenset(self._names)
            self._expect(await repeated(self._channel, "secrets.learn", asked))
            self._answered = asked

    async def share_server(self, server: McpServer) -> None:
        """The same, for the variables in a stdio server's settings."""
        if server not in self._servers:
            self._servers.append(server)
        self._expect(await repeated(self._channel, "secrets.learn", (), [server]))

    def restore(self) -> None:
        self._answered = None
        if self._names or self._servers:
            self._channel.notify("secrets.learn", frozenset(self._names), tuple(self._servers))
