"""A node that is served in this process, and the engine's end of it. All that crosses is pickled."""

import os
from pathlib import Path

import pytest

from tests.support.in_process import InProcessCluster
from tower.cluster.channel import Greeting
from tower.cluster.remote.node import RemoteNode
from tower.cluster.serving import open_served
from tower.node.launches.interface import CommandSpec, Variables
from tower.node.local import LocalNode
from tower.node.secrets import Secrets
from tower.process.local import LocalHost
from tower.protocol.home import Home
from tower.timers import Timers


class Far:
    """The engine's factory is in `shop`, of which the node `a` has the copy `clone`."""

    def __init__(self, root):
        self.shop, self.keys, self.user_home = root / "shop", root / "node/keys", root / "node"
        self.keys.mkdir(parents=True)
        self.home = Home(self.shop / "factory.toml")
        self.home.create()
        self.secrets = Secrets({})
        self.environment = {**os.environ, "HOME": str(self.user_home)}
        self.local = LocalNode(self.home, LocalHost(), Timers(), os.environ, self.secrets)
        self.cluster = InProcessCluster(
            Greeting("store", "shop", 30.0, self.home.folder, self.home.factory, "/engine/bin/python"),
            lambda channel: RemoteNode(channel, self.local, self.secrets.expect),
        )
        self.wire = self.cluster.add("a", self._open)
        self.node = self.cluster.node("a")
        self.launches, self.files, self.commands = self.node.launches, self.node.files, self.node.commands

    async def _open(self, greeting, name):
        return await open_served(greeting, name, [str(self.keys)], self.environment)

    def there(self, path):
        return Path(self.wire.served.paths.place(str(path)))

    @property
    def clone(self):
        return self.there(self.shop)

    def spec(self, name, script, *inherited, **options):
        return CommandSpec(name, ("sh", "-c", script), Variables(inherited), str(self.shop), **options)

    async def printed(self, name):
        outputs = [output async for output in self.launches.output(name, {})]
        return b"".join(lines for output in outputs for _, lines in output.lines).decode()


@pytest.fixture
async def far(tmp_path):
    far = Far(tmp_path)
    await far.launches.thaw_all()
    (far.clone / ".git").mkdir(parents=True)
    yield far
    local = far.wire.served.local.launches
    for name in await local.names():
        await local.discard(name)
    await far.cluster.close()
    await far.wire.host.close()
    await far.local.close()
