"""The engine's `Carrier`. Membership and placement go through the scheduler, and exchanges straight to the actors."""

import asyncio
import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from distributed import Client, Future
from distributed.core import ConnectionPool

from tower.cluster.channel import ClusterError
from tower.cluster.on_dask.client import ANSWER_SECONDS, connected, members_of, vet
from tower.cluster.on_dask.on_worker import NodeActor, hold_slot
from tower.cluster.on_dask.settings import SLOTS_RESOURCE, configure
from tower.cluster.on_dask.tls import security_from
from tower.cluster.sessions.carrier import ClusterMember, MembersListener, SlotOrder

_log = logging.getLogger("tower")
_LOOK_EVERY = 0.5
_CONNECT_SECONDS = 3.0
_MOST_CONNECTIONS = 4096


class DaskCarrier:
    def __init__(self) -> None:
        configure()
        self._client: Client | None = None
        self._pool: ConnectionPool | None = None
        """Not the client's own, so that it outlasts a scheduler."""
        self._actors: dict[str, Future[NodeActor]] = {}
        """By the worker's address."""
        self._next_answer_by = 0.0

    def hears_scheduler(self) -> bool:
        return time.monotonic() < self._next_answer_by

    async def follow(self, address: str, keys: Path, listener: MembersListener) -> NoReturn:
        """Connect, and connect again, until cancelled."""
        try:
            while True:
                try:
                    await self._watch(address, keys, listener)
                except ClusterError as error:
                    listener([], str(error))
                except Exception as error:
                    _log.debug("the scheduler's client failed", exc_info=True)
                    listener([], f"Dask cannot use {address} ({error!r}); check that it is Tower's scheduler")
                await asyncio.sleep(_LOOK_EVERY)
        finally:
            pool, self._pool = self._pool, None
            if pool:
                with suppress(TimeoutError):
                    await asyncio.wait_for(pool.close(), _LOOK_EVERY)

    async def reach(self, member: ClusterMember) -> None:
        if self._pool:
            # After a cut, each idle connection would otherwise have to time out in its turn.
            self._pool.remove(member.address)
        if member.address in self._actors:
            return
        client = self._client
        if client is None:
            raise ConnectionRefusedError
        await vet(client, member)
        if client.status != "running":
            raise ConnectionResetError
        key = f"tower-node-{secrets.token_hex(8)}"
        actor = client.submit(NodeActor, key=key, actor=True, workers=[member.address], priority=1)
        async with asyncio.timeout(ANSWER_SECONDS):
            error = await actor.exception()
        if error:
            raise ClusterError(f"Tower does not start there: {error!r}; install factory-tower[cluster] again")
        if actor.status != "finished":
            raise ConnectionResetError
        async with asyncio.timeout(ANSWER_SECONDS):
            # Otherwise a scheduler that has lost only the engine would delete the actor.
            await client.publish_dataset(actor, name=f"tower-node-{member.name}", override=True)
        self._actors[member.address] = actor

    async def exchange(self, member: ClusterMember, data: bytes) -> bytes:
        """Call the actor. `distributed.Actor` would need a live scheduler, and its calls cannot be cancelled."""
        pool, actor = self._pool, self._actors.get(member.address)
        if pool is None or actor is None:
            raise ConnectionResetError
        comm = await pool.connect(member.address, timeout=_CONNECT_SECONDS)
        try:
            await comm.write(
                {"op": "actor_execute", "actor": actor.key, "function": "exchange", "args": [data]}
            )
            answer = await comm.read()
        except BaseException:
            comm.abort()
            raise
        finally:
            pool.reuse(member.address, comm)
        if answer["status"] == "OK":
            return bytes(answer["result"])
        if self._actors.get(member.address) is actor:
            del self._actors[member.address]
        if answer["status"] == "error":
            raise ClusterError(f"it failed with {answer['exception']!r}; see its log, and start it again")
        raise ConnectionResetError("the worker no longer has the actor")

    async def hold_slot(self, order: SlotOrder) -> None:
        if self._client is None or self._client.status != "running":
            return
        key = f"tower-slot-{secrets.token_hex(8)}"
        task = self._client.submit(
            hold_slot,
            key,
            order.factory,
            order.sessions,
            order.ticket,
            key=key,
            workers=[member.address for member in order.members],
            resources={SLOTS_RESOURCE: 1} if order.takes_slot else None,
        )
        try:
            if error := await task.exception():
                _log.warning("the task that holds a slot failed, and is tried again: %r", error)
        finally:
            task.release()

    async def _watch(self, address: str, keys: Path, listener: MembersListener) -> None:
        security = await asyncio.to_thread(security_from, keys)
        async with connected(address, security) as client:
            if self._pool is None:
                self._pool = await ConnectionPool(_MOST_CONNECTIONS)
            self._pool.connection_args = security.get_connection_args("client")
            self._client = client
            try:
                while True:
                    members = await members_of(client)
                    self._next_answer_by = time.monotonic() + 2 * _LOOK_EVERY
                    self._forget_lost_actors({member.address for member in members})
                    listener(members, None)
                    await asyncio.sleep(_LOOK_EVERY)
            finally:
                self._client = None

    def _forget_lost_actors(self, present: set[str]) -> None:
        """A worker that the scheduler has dropped may still serve the engine, so an actor in use is kept."""
        assert self._pool is not None
        for address in self._actors.keys() - present:
            if not self._pool.occupied.get(address):
                del self._actors[address]
