"""The node on the engine's own machine."""

from collections.abc import Mapping

from tower.node.commands.local import LocalCommands
from tower.node.files.local import LocalFiles
from tower.node.github.local import LocalGitHub
from tower.node.jobs import Jobs
from tower.node.launches.folders import Redactor
from tower.node.launches.local import LocalLaunches
from tower.node.network.exits import SandboxExits
from tower.node.network.local import LocalNetwork
from tower.node.repositories.local import LocalRepositories
from tower.node.terminals.local import LocalTerminals
from tower.node.trees import ProcessTrees
from tower.node.workspaces.local import LocalWorkspaces
from tower.process.interface import Host
from tower.process.output import Watcher
from tower.protocol.home import Home
from tower.timers import Timers


class LocalNode:
    def __init__(
        self, home: Home, host: Host, timers: Timers, environment: Mapping[str, str], redactor: Redactor
    ) -> None:
        """`timers` are the ones that the Ground Stop pauses."""
        self.trees = ProcessTrees(host)
        self.jobs = Jobs(home, self.trees, timers)
        self._watcher = Watcher()
        self.workspaces = LocalWorkspaces(home, self.jobs, self._watcher, environment)
        self.github = LocalGitHub(self.jobs.run, environment)
        self.repositories = LocalRepositories(home, self.workspaces, environment)
        self.files = LocalFiles(home, environment)
        self.launches = LocalLaunches(home, self.trees, self._watcher, environment, redactor)
        self.network = LocalNetwork(SandboxExits(self.launches.sockets, environment))
        self.terminals = LocalTerminals(home, environment)
        self.commands = LocalCommands(
            home, self.jobs, self.launches.ports, self.launches.sockets, environment
        )

    async def close(self) -> None:
        self.launches.close()
        await self.jobs.close()
        self.trees.close()
        self._watcher.close()
        self.files.close()
