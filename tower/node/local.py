"""The node on the engine's own machine."""

from collections.abc import Mapping

from tower.node.trees import ProcessTrees
from tower.process.interface import Host
from tower.protocol.home import Home
from tower.timers import Timers


class LocalNode:
    def __init__(self, home: Home, host: Host, timers: Timers, environment: Mapping[str, str]) -> None:
        """`timers` are the ones that the Ground Stop pauses."""
        self.trees = ProcessTrees(host)

    async def close(self) -> None:
        self.trees.close()
