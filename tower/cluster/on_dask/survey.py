"""Looks at a cluster without greeting its nodes, and so without disturbing an engine."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from distributed import Client

from tower.cluster.channel import ClusterError
from tower.cluster.on_dask.client import ANSWER_SECONDS, connected, members_of, run_on, vet
from tower.cluster.on_dask.settings import configure
from tower.cluster.on_dask.tls import security_from
from tower.cluster.sessions.carrier import ClusterMember
from tower.node.cluster import NodeState, NodeStatus

_ASKING_SECONDS = 120.0


async def statuses(address: str, keys: Path) -> list[NodeStatus]:
    configure()
    async with connected(address, security_from(keys)) as client:
        members = sorted(await members_of(client), key=lambda member: member.name)
        tasks = await asyncio.wait_for(client.processing(), ANSWER_SECONDS)
        used = Counter(at for at, keys in tasks.items() for key in keys if str(key).startswith("tower-slot-"))
        return await asyncio.gather(*(_status(client, each, used[each.address]) for each in members))


async def answers(
    address: str, keys: Path, function: Callable[..., Any], arguments: Mapping[str, tuple[Any, ...]]
) -> dict[str, Any]:
    configure()
    async with connected(address, security_from(keys)) as client:
        members = {member.name: member for member in await members_of(client)}

        async def ask(name: str) -> Any:
            if name not in members:
                raise ClusterError("it has not joined the scheduler; start `tower cluster node` on it")
            await vet(client, members[name])
            async with asyncio.timeout(_ASKING_SECONDS):
                return await run_on(client, members[name], asyncio.to_thread, function, *arguments[name])

        return dict(
            zip(arguments, await asyncio.gather(*map(ask, arguments), return_exceptions=True), strict=True)
        )


async def _status(client: Client, member: ClusterMember, used: int) -> NodeStatus:
    state, why = NodeState.UP, None
    try:
        await vet(client, member)
    except ClusterError as error:
        state, why = NodeState.REFUSED, str(error)
    except OSError:
        state, why = NodeState.SILENT, member.silence
    return NodeStatus(member.name, state, member.tags, member.slots, used, why=why)
