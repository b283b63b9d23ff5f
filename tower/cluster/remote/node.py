"""A node on another host, as the engine uses it."""

from collections.abc import Callable, Sequence

from tower.cluster.channel import Channel
from tower.cluster.git.repositories import RemoteRepositories
from tower.cluster.git.transfers import Transfers
from tower.cluster.git.workspaces import RemoteWorkspaces
from tower.cluster.remote.commands import RemoteCommands
from tower.cluster.remote.files import RemoteFiles
from tower.cluster.remote.forwarding import Forwarder
from tower.cluster.remote.launches import RemoteLaunches
from tower.cluster.remote.network import RemoteNetwork
from tower.cluster.remote.secrets import RemoteSecrets
from tower.node.fingerprints import Fingerprint
from tower.node.github.interface import GitHub
from tower.node.local import LocalNode
from tower.node.repositories.interface import Repositories
from tower.node.terminals.interface import Terminals


class RemoteNode:
    """`home` is the engine's own node. `expect` is given the fingerprints of this node's secrets."""

    def __init__(
        self, channel: Channel, home: LocalNode, expect: Callable[[Sequence[Fingerprint]], None]
    ) -> None:
        self._secrets = secrets = RemoteSecrets(channel, expect)
        self.files = RemoteFiles(channel)
        self.launches = RemoteLaunches(channel, secrets, self.files)
        self.commands = RemoteCommands(channel, secrets)
        self.network = RemoteNetwork(channel)
        self.terminals: Terminals = Forwarder(Terminals, channel, "terminals")
        self.github: GitHub = home.github
        transfers = Transfers(channel, home)
        self.workspaces = RemoteWorkspaces(channel, home, transfers)
        self.repositories: Repositories = RemoteRepositories(channel, home, transfers, self.workspaces)
        channel.on_fresh(self._restore)

    async def close(self) -> None:
        """The cluster releases its nodes together."""

    def _restore(self) -> None:
        """Tell a new process of the node what the last one knew. It thaws nothing before it knows the rest."""
        self._secrets.restore()
        self.files.restore()
        self.launches.restore()
