"""The node: the one interface through which the engine touches workspaces and does slow work.

The engine's event loop only decides. Whatever reads a run's files, starts a process or may take long
is a request to a node. Every part of the interface keeps these rules, so that a node can be served
from another host:

- Each method is a coroutine, or an asynchronous iterator that resumes from a cursor.
- Arguments, results and errors are plain data: no callbacks, open files or engine objects.
- Requests are coarse: one decision of the engine's needs one round trip.
- One run's slow request never queues another run's.
"""

from typing import Protocol

from tower.node.commands.interface import CommandJobs
from tower.node.files.interface import Files
from tower.node.github.interface import GitHub
from tower.node.launches.interface import Launches
from tower.node.network.interface import Network
from tower.node.repositories.interface import Repositories
from tower.node.terminals.interface import Terminals
from tower.node.workspaces.interface import Workspaces


class Node(Protocol):
    @property
    def workspaces(self) -> Workspaces:
        """Worktrees."""

    @property
    def commands(self) -> CommandJobs:
        """A pipeline's `setup`, `verify` and source."""

    @property
    def repositories(self) -> Repositories:
        """Branches, merges and scratch checkouts."""

    @property
    def github(self) -> GitHub:
        """Pull requests."""

    @property
    def files(self) -> Files:
        """What runs read and write."""

    @property
    def launches(self) -> Launches:
        """The processes of runs, services and stdio MCP servers."""

    @property
    def network(self) -> Network:
        """The connections out of sandboxes, and the node's loopback."""

    @property
    def terminals(self) -> Terminals:
        """The operator's terminals, during a takeover."""

    async def close(self) -> None:
        """Release the node. Its live processes freeze, for the next engine to adopt."""
