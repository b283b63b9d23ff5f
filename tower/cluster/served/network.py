"""The node's end of `Network`."""

from pathlib import Path

from tower.cluster.network.agent_port import agent_port
from tower.cluster.network.forwarding import ForwardedPorts
from tower.node.local import LocalNode
from tower.protocol.home import Home


class ServedNetwork:
    """Its attributes are what `RemoteNetwork` names in its requests."""

    def __init__(self, home: Home, local: LocalNode) -> None:
        self.own = local.network
        self.api = agent_port(Path(home.folder, "port"), local.launches)
        local.network.sandbox_exits.lasting_port = self.api.port
        self.ports = ForwardedPorts()

    async def api_port(self) -> int:
        return self.api.port
