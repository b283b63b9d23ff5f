"""Mutual TLS, and the reasons why a scheduler cannot be reached, which Dask does not give."""

import asyncio
import os
import ssl
from pathlib import Path
from typing import Any

from distributed.comm.addressing import get_address_host_port
from distributed.security import Security

from tower.cluster import keys as key_files
from tower.cluster.channel import ClusterError

_PROBE_SECONDS = 5.0
_COPY = "copy the scheduler's folder of keys here"


class SchedulerAbsent(ClusterError):
    """Nothing answers at the scheduler's address, which may change without the operator."""


class _LocalSecurity(Security):
    def get_listen_args(self, role: str) -> dict[str, Any]:
        # Without a default, Dask finds the address of a listener on 0.0.0.0 by connecting to a public one.
        return {**super().get_listen_args(role), "default_host": "127.0.0.1"}  # type: ignore[no-untyped-call]


def security_from(keys: Path) -> Security:
    if fault := key_files.fault(keys):
        raise ClusterError(fault)
    files = {"tls_ca_file": str(keys / key_files.AUTHORITY)}
    for role in ("client", "scheduler", "worker"):
        files[f"tls_{role}_cert"] = str(keys / key_files.CERTIFICATE)
        files[f"tls_{role}_key"] = str(keys / key_files.PRIVATE_KEY)
    return _LocalSecurity(require_encryption=True, tls_min_version=ssl.TLSVersion.TLSv1_3, **files)


async def probe(address: str, security: Security) -> None:
    """Raise `ClusterError` unless a Dask server at the address and this process accept each other's certificates."""
    if not address.startswith("tls://"):
        raise ClusterError(
            f"{address} is not a TLS address, and there is no other mode; write tls://HOST:PORT"
        )
    context = security.get_connection_args("client")["ssl_context"]
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            reader, writer = await asyncio.open_connection(*get_address_host_port(address))
            try:
                was_accepted = await _shake_hands(reader, writer, context)
            finally:
                writer.transport.abort()
    except ssl.SSLCertVerificationError as error:
        if "expired" in error.verify_message or "not yet valid" in error.verify_message:
            raise ClusterError(
                f"the scheduler at {address} is refused: its {error.verify_message}; "
                "check this machine's clock, or make new keys with `tower cluster keys`"
            ) from error
        raise ClusterError(
            f"the scheduler at {address} has a certificate from another authority than these keys; {_COPY}"
        ) from error
    except ssl.SSLError as error:
        raise ClusterError(
            f"what listens at {address} does not speak TLS 1.3 ({error.reason}); "
            "check the address, and start the scheduler with `tower cluster scheduler`"
        ) from error
    except OSError as error:
        raise SchedulerAbsent(
            f"no scheduler answers at {address} ({reason_of(error)}); "
            "start `tower cluster scheduler` there, or check the address and the network"
        ) from error
    if not was_accepted:
        raise ClusterError(f"the scheduler at {address} refused this certificate; {_COPY}")


def reason_of(error: OSError) -> str:
    if error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return (error.strerror or str(error) or "timed out").lower()


async def _shake_hands(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, context: ssl.SSLContext
) -> bool:
    """Under TLS 1.3 a client learns of its refusal only when it reads. A Dask server speaks first."""
    await writer.start_tls(context)
    try:
        return bool(await reader.read(1))
    except (ssl.SSLError, ConnectionResetError):
        return False
