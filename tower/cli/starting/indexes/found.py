"""What `tower init` learns about a project's package indexes."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tower.protocol.loopback import is_loopback
from tower.rules.gate import UNKNOWN
from tower.rules.uses import host_of


@dataclass
class Indexes:
    hosts: dict[str, str] = field(default_factory=dict)
    """Each with what named it first."""
    ports: set[int] = field(default_factory=set)
    """Of indexes on this machine's loopback."""
    variables: list[str] = field(default_factory=list)
    """The names of the exported settings of the project's tools, which a run gets only if the factory names them."""
    gaps: list[str] = field(default_factory=list)
    """What could not be found out or passed on."""

    def add(self, url: str, source: str, *, may_be_local: bool = False) -> None:
        """Only a tool's settings may open a port on loopback: a lock file or an index's page is another's word."""
        if not is_web(url):
            return
        if not is_loopback(host := host_of(url)):
            self.hosts.setdefault(host, source)
        elif may_be_local:
            parts = urlsplit(url)
            self.ports.add(parts.port or (443 if parts.scheme == "https" else 80))


def is_web(url: str) -> bool:
    try:
        return url.startswith(("http://", "https://")) and host_of(url) != UNKNOWN and urlsplit(url).port != 0
    except ValueError:
        return False
