"""Runs Dask's scheduler in the foreground."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from tower.cluster.channel import ClusterError
from tower.cluster.on_dask.settings import HTTP_ADDRESS, configure
from tower.cluster.on_dask.tls import reason_of, security_from

_CLOSING_SECONDS = 5.0
_REFUSALS = {
    "PEER_DID_NOT_RETURN_A_CERTIFICATE": "it has no certificate",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is from another authority, or out of date",
    "UNKNOWN_CA": "its keys are from another authority",
    "WRONG_VERSION_NUMBER": "it does not speak TLS",
}


async def run_scheduler(host: str, port: int, keys: Path, say: Callable[[str], None]) -> None:
    """Run until cancelled. Raises `ClusterError` if it cannot start."""
    configure()
    scheduler = Scheduler(
        host=host,
        port=port,
        protocol="tls",
        security=security_from(keys),
        dashboard=False,
        dashboard_address=HTTP_ADDRESS,
        plugins=[_MembershipReporter(say)],
    )
    refusals = _RefusalReporter(say)
    handshakes = logging.getLogger("tornado.general")
    handshakes.setLevel(logging.WARNING)
    handshakes.addHandler(refusals)
    try:
        try:
            await scheduler
        except RuntimeError as error:
            if not isinstance(cause := error.__cause__, OSError):
                raise
            raise ClusterError(
                f"cannot listen at {host}:{port} ({reason_of(cause)}); "
                "give --listen an address of this machine and a free port"
            ) from error
        say(f"The scheduler listens at {scheduler.listen_address}.")
        await scheduler.finished()
    finally:
        handshakes.removeHandler(refusals)
        with suppress(TimeoutError):
            await asyncio.wait_for(scheduler.close(), _CLOSING_SECONDS)


class _MembershipReporter(SchedulerPlugin):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._names: dict[str, str] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._names[worker] = str(scheduler.workers[worker].name)
        self._say(f"The node {self._names[worker]} has joined from {worker}.")

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._say(f"The node {self._names.pop(worker, worker)} has left.")


class _RefusalReporter(logging.Handler):
    """Tornado's log is the only place where a failed handshake shows. A client that keeps trying is reported once."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say
        self._last = ""

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (_, (str(peer), *_), error) if why := _REFUSALS.get(_reason_code(error)):
                line = f"Refused a connection from {peer}: {why}. Give it a copy of this scheduler's keys."
                if line != self._last:
                    self._last = line
                    self._say(line)


def _reason_code(error: object) -> str:
    return str(getattr(error, "reason", "")).removeprefix("TLSV1_ALERT_")
