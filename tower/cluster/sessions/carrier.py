"""What the sessions need from Dask: membership, transport and placement."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class ClusterMember:
    name: str
    address: str
    host: str
    slots: int
    tags: tuple[str, ...] = ()

    @property
    def silence(self) -> str:
        """What to tell the operator when it does not answer."""
        return f"it does not answer at {self.address}; check its process and the network"


@dataclass(frozen=True)
class SlotOrder:
    """Asks for `NodeHost.hold_slot` to be run on one of some members."""

    factory: str
    sessions: frozenset[str]
    ticket: int
    members: Collection[ClusterMember]
    takes_slot: bool


MembersListener = Callable[[Sequence[ClusterMember], str | None], None]
"""Takes the scheduler's members, or none and why it cannot be reached."""


class Carrier(Protocol):
    async def run(self, listener: MembersListener) -> None:
        """Follow the scheduler until cancelled."""

    def hears_scheduler(self) -> bool:
        """Whether it has answered in the last moment."""

    def redirect(self, address: str, keys: Path) -> None:
        """Use another scheduler, or other keys."""

    async def reach(self, member: ClusterMember) -> None:
        """Prepare for `exchange`. Raises `OSError`, or `ClusterError` if the member cannot be a node."""

    async def exchange(self, member: ClusterMember, data: bytes) -> bytes:
        """Call `NodeHost.exchange`. It may raise `OSError`, or never return."""

    async def hold_slot(self, order: SlotOrder) -> None:
        """Return when the task has ended or is lost. Cancelling this withdraws only a task that has not started."""
