"""What the engine asks of a cluster: its nodes, their states, and where to put a piece of work.

A node of a cluster is a `Node` like the local one. The engine names files by its own paths, and the node
maps them to its disk. While a node is silent its requests wait, and each is carried out once when it answers again.
"""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from tower.node.interface import Node


class NodeLost(Exception):
    """The engine has given the node up. Every request that waited for it raises this."""


class NodeState(StrEnum):
    UP = "up"
    SILENT = "silent"
    """It has not answered lately, or not yet since the engine started."""
    RETURNED = "returned"
    """It answers again after `give_up`. It takes requests, but stays frozen and gets no work until `readmit`."""
    LOST = "lost"
    REFUSED = "refused"
    """It has another version of Tower, or none."""


@dataclass(frozen=True)
class NodeStatus:
    name: str
    state: NodeState
    tags: tuple[str, ...] = ()
    slots: int = 0
    used: int = 0
    silent_for: float = 0.0
    """Seconds since it last answered."""
    why: str | None = None
    """For the operator: the cause of its state, and the fix."""
    is_joining: bool = False
    """It is silent only because the first try to reach it has yet to end."""


@dataclass(frozen=True)
class ClusterStatus:
    nodes: Sequence[NodeStatus]
    fault: str | None = None
    """Why the scheduler cannot be reached, and the fix."""
    is_connecting: bool = False
    """The first try to reach the scheduler has yet to end."""


class Cluster(Protocol):
    def node(self, name: str) -> Node:
        """Return a node, even one that has not been heard from. It is the same object every time."""

    def status(self) -> ClusterStatus: ...

    def hears_scheduler(self) -> bool:
        """Whether it has answered in the last moment. A `fault` comes only after a longer silence."""

    def changes(self) -> AsyncIterator[ClusterStatus]:
        """Yield the status now, and whenever anything but `silent_for` changes."""

    async def place(
        self,
        key: str,
        tags: Sequence[str],
        *,
        avoid: Collection[str] = (),
        prefer: str | None = None,
        takes_slot: bool = True,
    ) -> str:
        """Wait until the scheduler picks a node that is up, and return its name. Cancelling this takes no slot.

        Args:
            key: names the slot, which is taken until `release`.
            tags: the node has one of these, unless one is `*`.
        """

    def hold(self, key: str, name: str) -> None:
        """Take a slot again for work that an earlier engine placed."""

    def release(self, key: str) -> None: ...

    def give_up(self, name: str) -> None:
        """Fail a node's requests with `NodeLost` and free its slots. Nothing on it is thawed until `readmit`."""

    def readmit(self, name: str) -> None:
        """Let a node that has returned take work again, once its old runs are ended."""

    def reconfigure(self, address: str, keys: Path, lease: float) -> None:
        """Follow an edit of the factory file. Nodes, waiting requests and slots are kept."""

    async def close(self) -> None:
        """Release every node. Their live processes freeze, for the next engine to adopt."""
