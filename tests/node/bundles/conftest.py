"""An engine's repository, and nodes that are served in this process and get its commits only as bundles."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.in_process import InProcessCluster
from tests.support.repository import LIMITS, Repository, local_node
from tower.cluster.channel import Greeting
from tower.cluster.git.held import HeldWorktrees
from tower.cluster.remote.node import RemoteNode
from tower.cluster.serving import open_served
from tower.node.secrets import Secrets
from tower.node.workspaces.interface import Worktree
from tower.protocol.home import Home
from tower.timers import Timers


class Work:
    """One worktree on one node."""

    def __init__(self, fleet, node, worktree):
        self.fleet, self.name, self.worktree = fleet, node, worktree
        self.node = fleet.cluster.node(node)

    async def open(self):
        self.opened = await self.node.workspaces.open(self.worktree, self.worktree.repository, LIMITS)
        self.worktree = replace(self.worktree, was_opened=True)
        self.folder = self.fleet.on(self.name, self.opened.path)
        return self

    async def save(self):
        await self.node.workspaces.save(self.worktree, LIMITS)

    async def close(self):
        return await self.node.workspaces.close(self.worktree, LIMITS)

    async def set_aside(self):
        return await self.node.workspaces.set_aside(self.worktree, "aside", LIMITS)

    async def move_to(self, node):
        await self.fleet.add(node)
        return await Work(self.fleet, node, self.worktree).open()


class Fleet:
    def __init__(self, root, caplog):
        self.repository = Repository.create(root / "shop", {"a": "1\n", "b": "1\n"})
        home = Home(root / "shop/factory.toml")
        self.home = local_node(home, Timers(), os.environ)
        self.cluster = InProcessCluster(
            Greeting("store", "shop", 30.0, home.folder, home.factory),
            lambda channel: RemoteNode(channel, self.home, Secrets({}).expect),
        )
        self.wires, self._caplog = {}, caplog
        caplog.set_level(logging.INFO, "tower.bundles")

    async def add(self, name):
        self.wires[name] = self.cluster.add(name, open_served)
        await self.cluster.node(name).launches.thaw_all()

    async def held(self, node):
        return await HeldWorktrees(self.wires[node].served.home).ids()

    def on(self, node, path):
        return Repository(Path(self.wires[node].served.paths.place(str(path))))

    @property
    def clone(self):
        return self.on("a", self.repository.root)

    async def open(self, key="itn-1", *, node="a", branch=None, base="main", **fields):
        repository = self.repository
        branch, base = branch or f"tower/{key}", repository.tip(base)
        worktree = Worktree(key, repository.root, branch, base, False, "Do it", **{"into": "main", **fields})
        return await Work(self, node, worktree).open()

    def sizes(self, direction):
        """The size of each bundle that was `sent` or `fetched`."""
        return [int(size) for size in re.findall(rf"{direction} a bundle of (\d+) bytes", self._caplog.text)]


@pytest.fixture
async def fleet(tmp_path, caplog):
    fleet = Fleet(tmp_path, caplog)
    await fleet.add("a")
    yield fleet
    await fleet.cluster.close()
    for wire in fleet.wires.values():
        await wire.host.close()
    await fleet.home.close()
