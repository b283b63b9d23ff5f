"""The `[cluster]` table, and the forms of addresses and tags that the file and the commands share."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

ANY_NODE = "*"
SCHEME = "tls://"
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
"""A node's name or tag. It becomes part of a branch's name, and of a Dask resource's."""
_HOST_AND_PORT = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})", re.ASCII)


@dataclass(frozen=True)
class ClusterSettings:
    address: str
    """The scheduler's, as `tls://HOST:PORT`."""
    keys: Path
    lease: float = 30.0
    give_up_after: float = 600.0


def host_and_port(written: str) -> tuple[str, int] | None:
    """Split `HOST:PORT`. An IPv6 host keeps its brackets."""
    found = _HOST_AND_PORT.fullmatch(written)
    return (found["host"], int(found["port"])) if found and 0 < int(found["port"]) < 2**16 else None


def is_address(written: str) -> bool:
    return written.startswith(SCHEME) and host_and_port(written.removeprefix(SCHEME)) is not None


def is_name(written: str) -> bool:
    return bool(re.fullmatch(NAME, written)) and not re.search(r"\.\.|\.$|\.lock$", written)


def may_use(wanted: Collection[str], tags: Collection[str]) -> bool:
    """Whether a pipeline whose `nodes` are `wanted` may use a node with these tags."""
    return ANY_NODE in wanted or any(tag in wanted for tag in tags)
