"""Opens what a node serves to one engine: a `LocalNode` with a state folder of its own."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence

from tower.client.leftovers import tag_of
from tower.cluster.channel import Greeting
from tower.cluster.git.held import HeldWorktrees
from tower.cluster.git.served_clones import ServedClones
from tower.cluster.git.served_worktrees import ServedWorktrees
from tower.cluster.paths import Paths
from tower.cluster.served.commands import ServedCommands
from tower.cluster.served.files import ServedFiles
from tower.cluster.served.freezer import Freezer
from tower.cluster.served.launches import ServedLaunches
from tower.cluster.served.mapping import Mapped
from tower.cluster.served.network import ServedNetwork
from tower.cluster.served.secrets import ServedSecrets
from tower.node.child_env import install_command
from tower.node.local import LocalNode
from tower.process.lease_mark import LeaseMark
from tower.process.local import LocalHost
from tower.protocol.home import CLONES, Home, root
from tower.timers import Timers


class ServedNode:
    """Implements `Served`. Its attributes are the first words of requests."""

    def __init__(
        self, greeting: Greeting, name: str, keys: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self.home = home = home_of(greeting, name)
        self.paths = paths = Paths(greeting, home, environment.get("HOME") or os.path.expanduser("~"))
        home.create()
        os.makedirs(paths.mirror, mode=0o700, exist_ok=True)
        install_command(home)
        self._lease_mark = LeaseMark(home.folder)
        timers = Timers()
        self.secrets = ServedSecrets(home, environment)
        host = LocalHost(tag=tag_of(home))
        self.local = local = LocalNode(home, host, timers, environment, self.secrets.redactor)
        self.freezer = Freezer(local.launches, timers)
        self.network = ServedNetwork(home, local)
        self.launches = ServedLaunches(local.launches, paths, self.freezer, self.network.api.has_moved)
        self.files = ServedFiles(local.files, paths, name, keys)
        self.commands = ServedCommands(local.commands, paths, self.secrets.redactor)
        holds = HeldWorktrees(home)
        self.clones = ServedClones(local, paths, holds)
        self.worktrees = ServedWorktrees(local, paths, holds, self.clones)
        self.terminals = Mapped(local.terminals, paths)

    def lease_moved(self, until: float) -> None:
        self._lease_mark.move(until)

    async def lease_lapsed(self) -> None:
        await self.freezer.set_lapsed(True)

    async def lease_renewed(self) -> None:
        await self.freezer.set_lapsed(False)

    async def close(self) -> None:
        await self.local.close()
        await self.network.api.close()


async def open_served(
    greeting: Greeting, name: str, keys: Sequence[str] = (), environment: Mapping[str, str] | None = None
) -> ServedNode:
    """Return a node that is frozen until its engine says otherwise.

    Args:
        keys: the files or folders that hold the cluster's keys on this machine.
    """
    served = ServedNode(greeting, name, keys, dict(os.environ) if environment is None else environment)
    await served.freezer.settle()
    await served.network.api.start()
    return served


def home_of(greeting: Greeting, node: str) -> Home:
    """Each node has its own for each factory, even where several share a disk. Its factory's folder is the mirror."""
    hint = re.sub(r"[^A-Za-z0-9]+", "-", node)[:24]
    digest = hashlib.sha256(f"{node}\0{greeting.factory}".encode(errors="replace")).hexdigest()[:12]
    return Home(os.path.join(root(), CLONES, f"{hint}-{digest}", "factory.toml"))
