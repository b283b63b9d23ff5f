"""Runs a node in the foreground: one Dask worker after another, all serving the same `NodeHost`."""

import asyncio
import errno
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Worker, rpc
from distributed.core import Status
from distributed.security import Security

from tower.cluster.channel import ClusterError
from tower.cluster.on_dask.on_worker import install
from tower.cluster.on_dask.settings import HTTP_ADDRESS, SLOTS_RESOURCE, TAG_PREFIX, configure
from tower.cluster.on_dask.tls import SchedulerAbsent, probe, reason_of, security_from

_RETRY_SECONDS = 0.5
_JOINING_SECONDS = 15.0
_CLOSING_SECONDS = 3.0
_SPARE_THREADS = 4
"""For tasks that hold no slot. Dask starts a thread only when it needs one."""


class _SteadyWorker(Worker):
    """Goes on serving the engine when the scheduler has gone. It closes when a scheduler says it does not know it."""

    on_alone: Callable[[], None] | None = None

    async def close(self, *arguments: Any, **options: Any) -> Any:
        scheduler_has_gone = ("scheduler-close", "worker-handle-scheduler-connection-broken")
        if self.status is Status.running and options.get("reason") in scheduler_has_gone:
            if tell := self.on_alone:
                self.on_alone = None
                tell()
            return None
        return await super().close(*arguments, **options)


async def run_node(
    address: str,
    keys: Path,
    *,
    host: str,
    name: str,
    slots: int,
    tags: Sequence[str],
    say: Callable[[str], None],
    port: int = 0,
) -> None:
    """Run until cancelled, and then freeze every run.

    Raises:
        ClusterError: only before it has first joined. After that it may have runs, so it keeps trying.
    """
    configure()
    security = security_from(keys)
    _require_address(host, port)
    node = install([str(keys.resolve())], say)
    has_joined, last_fault = False, ""
    try:
        while True:
            worker = None
            try:
                await probe(address, security)
                await _require_name(address, security, name)
                worker = _SteadyWorker(
                    address,
                    host=host,
                    port=port,
                    protocol="tls",
                    security=security,
                    name=name,
                    nthreads=slots + _SPARE_THREADS,
                    resources={SLOTS_RESOURCE: slots} | {TAG_PREFIX + tag: 1 for tag in tags},
                    memory_limit=0,
                    dashboard=False,
                    dashboard_address=HTTP_ADDRESS,
                )
                worker.on_alone = lambda: say("The scheduler has gone. Runs carry on, but no new work comes.")
                await _join(worker, address)
                has_joined, last_fault = True, ""
                say(f"The node {name} has joined {address}, and listens at {worker.address}.")
                await worker.finished()
            except ClusterError as error:
                if not has_joined and not isinstance(error, SchedulerAbsent):
                    raise
                if str(error) != last_fault:
                    last_fault = str(error)
                    say(f"Waiting, because {error}.")
                await asyncio.sleep(_RETRY_SECONDS)
            finally:
                if worker:
                    with suppress(TimeoutError):
                        closing = worker.close(timeout=1, executor_wait=False)
                        await asyncio.wait_for(closing, _CLOSING_SECONDS)
    finally:
        await node.close()


def _require_address(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host.strip("[]"), port), family=family).close()
    except OSError as error:
        fix = "a free port" if error.errno == errno.EADDRINUSE else "an address of this machine"
        raise ClusterError(f"cannot listen at {host} ({reason_of(error)}); give --listen {fix}") from error


async def _require_name(address: str, security: Security, name: str) -> None:
    """Raise if the name is taken. A holder that does not answer is one that the scheduler will soon forget."""
    try:
        async with (
            asyncio.timeout(_JOINING_SECONDS),
            rpc(address, connection_args=security.get_connection_args("worker")) as scheduler,
        ):
            workers = (await scheduler.identity()).get("workers", {})
    except OSError as error:
        raise SchedulerAbsent(f"the scheduler at {address} has stopped answering") from error
    for holder in (at for at, worker in workers.items() if worker["name"] == name):
        try:
            await probe(holder, security)
        except ClusterError:
            raise SchedulerAbsent(f"the scheduler has yet to forget an earlier node named {name}") from None
        raise ClusterError(
            f"a node named {name} is running already, at {holder}; give this one another --name"
        )


async def _join(worker: Worker, address: str) -> None:
    try:
        await asyncio.wait_for(worker.start(), _JOINING_SECONDS)
    except (OSError, RuntimeError) as error:
        cause = str(error.__cause__ or error) or "it did not answer"
        raise SchedulerAbsent(f"the scheduler at {address} did not take this node: {cause}") from error
