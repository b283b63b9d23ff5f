"""The ways into a cluster. Dask is imported only when one is used, and never on the event loop."""

import asyncio
import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tower.cluster.channel import Channel, ClusterError, Greeting
from tower.cluster.sessions.carrier import ClusterMember, MembersListener, SlotOrder
from tower.cluster.sessions.cluster import CarriedCluster
from tower.node.cluster import ClusterStatus
from tower.node.interface import Node

if TYPE_CHECKING:
    from tower.cluster.on_dask.carrier import DaskCarrier


def open_cluster(
    address: str, keys: Path, greeting: Greeting, make_node: Callable[[Channel], Node]
) -> CarriedCluster:
    """Return at once, and connect in the background. Whatever prevents that is the `fault` of its status."""
    return CarriedCluster(_LazyCarrier(address, keys), greeting, make_node)


async def survey(address: str, keys: Path) -> ClusterStatus:
    """Return what the scheduler knows. This is safe while an engine uses the nodes."""
    try:
        await _import("survey")
        from tower.cluster.on_dask.survey import statuses

        return ClusterStatus(await statuses(address, keys))
    except ClusterError as error:
        return ClusterStatus([], str(error))


async def ask_each(
    address: str, keys: Path, function: Callable[..., Any], arguments: Mapping[str, tuple[Any, ...]]
) -> dict[str, Any]:
    """Call a module-level function in a thread on each named node. Return each result, or the exception."""
    try:
        await _import("survey")
        from tower.cluster.on_dask.survey import answers

        return await answers(address, keys, function, arguments)
    except ClusterError as error:
        return dict.fromkeys(arguments, error)


async def _import(module: str) -> None:
    try:
        await asyncio.to_thread(importlib.import_module, f"tower.cluster.on_dask.{module}")
    except ImportError as error:
        raise ClusterError(
            f"Dask cannot be imported ({error}); install Tower with its extra, as factory-tower[cluster]"
        ) from error
    except ValueError as error:
        raise ClusterError(f"Dask cannot read its own configuration; fix or remove it: {error}") from error


class _LazyCarrier:
    """The methods that take members are called only once there are some, and so once Dask is imported."""

    _dask: "DaskCarrier"

    def __init__(self, address: str, keys: Path) -> None:
        self._target = address, keys
        self._redirected = asyncio.Event()

    async def run(self, listener: MembersListener) -> None:
        try:
            await _import("carrier")
        except ClusterError as error:
            listener([], str(error))
            return
        from tower.cluster.on_dask.carrier import DaskCarrier

        self._dask = DaskCarrier()
        while True:
            self._redirected.clear()
            async with asyncio.TaskGroup() as group:
                following = group.create_task(self._dask.follow(*self._target, listener))
                await self._redirected.wait()
                following.cancel()

    def hears_scheduler(self) -> bool:
        return hasattr(self, "_dask") and self._dask.hears_scheduler()

    def redirect(self, address: str, keys: Path) -> None:
        if (address, keys) != self._target:
            self._target = address, keys
            self._redirected.set()

    async def reach(self, member: ClusterMember) -> None:
        await self._dask.reach(member)

    async def exchange(self, member: ClusterMember, data: bytes) -> bytes:
        return await self._dask.exchange(member, data)

    async def hold_slot(self, order: SlotOrder) -> None:
        await self._dask.hold_slot(order)
