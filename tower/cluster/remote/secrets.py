"""Keeps each side's secrets on its own machine. The engine gets only the fingerprints of a node's."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from tower.cluster.channel import Channel
from tower.cluster.remote.forwarding import repeated
from tower.factory.model import Agent, Pipeline
from tower.factory.servers import McpServer
from tower.node.fingerprints import Fingerprint
from tower.rules.briefing import Briefing


def without_settings(briefing: Briefing) -> Briefing:
    """Leave out the settings that a run has no use for. A server's headers or a source's command may hold a token."""
    agent, assignment = briefing.agent, briefing.assignment
    if assignment is not None:
        pipeline = assignment.pipeline
        assignment = replace(
            assignment, pipeline=Pipeline(pipeline.name, pipeline.entry, verify=pipeline.verify)
        )
    return replace(
        briefing,
        agent=replace(agent, mcp={name: McpServer(name) for name in agent.mcp}),
        peers=[Agent(peer.name, peer.work_dir, peer.description) for peer in briefing.peers],
        assignment=assignment,
    )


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
