"""One connection to the scheduler, and what can be learned through it."""

import asyncio
import pkgutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from distributed import Client
from distributed.security import Security

from tower import __version__
from tower.cluster.channel import ClusterError
from tower.cluster.on_dask.settings import SLOTS_RESOURCE, TAG_PREFIX
from tower.cluster.on_dask.tls import probe
from tower.cluster.sessions.carrier import ClusterMember

ANSWER_SECONDS = 10.0
_CLOSING_SECONDS = 0.5
_VERSION = "tower:__version__"
"""It is read with the standard library alone, so that nothing of Tower's is unpickled by another version."""
_INSTALL = f"install factory-tower[cluster]=={__version__} there, and start it again"


@asynccontextmanager
async def connected(address: str, security: Security) -> AsyncIterator[Client]:
    """Raises `ClusterError` if the scheduler cannot be used, or stops answering."""
    await probe(address, security)
    client = Client(address, security=security, asynchronous=True, set_as_default=False, timeout=5)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await client
            version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
            await _require_version(f"the scheduler at {address}", version)
        yield client
    except OSError as error:
        raise ClusterError(
            f"the scheduler at {address} has stopped answering; check its process and the network"
        ) from error
    finally:
        with suppress(OSError):
            await asyncio.wait_for(client.close(), _CLOSING_SECONDS)


async def members_of(client: Client) -> list[ClusterMember]:
    if client.status != "running" or client.scheduler is None:
        raise ConnectionResetError
    async with asyncio.timeout(ANSWER_SECONDS):
        workers = (await client.scheduler.identity(n_workers=-1))["workers"]
    return [
        ClusterMember(
            str(worker["name"]),
            address,
            worker["host"],
            int(worker["resources"].get(SLOTS_RESOURCE, 0)),
            tuple(key.removeprefix(TAG_PREFIX) for key in worker["resources"] if key.startswith(TAG_PREFIX)),
        )
        for address, worker in workers.items()
    ]


async def vet(client: Client, member: ClusterMember) -> None:
    """Raise `ClusterError` if a worker cannot be a node, and `OSError` if it does not answer."""
    if not member.address.startswith("tls://"):
        raise ClusterError(f"it listens without TLS, at {member.address}; start it with --protocol tls")
    async with asyncio.timeout(ANSWER_SECONDS):
        await _require_version("it", run_on(client, member, pkgutil.resolve_name, _VERSION))
    if member.slots < 1:
        raise ClusterError(f"it has no slots; start it with --resources {SLOTS_RESOURCE}=N")


async def run_on(client: Client, member: ClusterMember, function: Callable[..., Any], *arguments: Any) -> Any:
    if client.status != "running":
        raise ConnectionResetError
    results = await client.run(function, *arguments, workers=[member.address])
    return results[member.address]


async def _require_version(who: str, answer: Awaitable[object]) -> None:
    try:
        version = await answer
    except (ImportError, AttributeError):
        raise ClusterError(f"{who} does not have Tower; {_INSTALL}") from None
    if version != __version__:
        raise ClusterError(f"{who} has Tower {version}, and this is Tower {__version__}; {_INSTALL}")
