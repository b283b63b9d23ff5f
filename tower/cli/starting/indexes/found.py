"""What `tower init` learns about a project's package indexes."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tower.protocol.loopback import is_link_local, is_loopback
from tower.rules.calls import UNKNOWN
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
    unanswered: list[str] = field(default_factory=list)
    """The hosts of indexes that did not say where their files are."""
    timed_out: set[str] = field(default_factory=set)

    def add(self, url: str, source: str, *, may_be_local: bool = False) -> None:
        if not (is_web(url) if may_be_local else self.may_reach(url)):
            return
        if is_loopback(host := host_of(url)):
            self.ports.add(_port(url))
        else:
            self.hosts.setdefault(host, source)

    def may_reach(self, url: str) -> bool:
        """Only a tool's settings may name a local address: a lock file or an index's page is another's word."""
        if not is_web(url):
            return False
        if is_loopback(host := host_of(url)):
            return _port(url) in self.ports
        return host in self.hosts or not is_link_local(host)


def is_web(url: str) -> bool:
    try:
        return url.startswith(("http://", "https://")) and host_of(url) != UNKNOWN and urlsplit(url).port != 0
    except ValueError:
        return False


def _port(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)
