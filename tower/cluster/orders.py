"""What the two ends of a node say to each other beyond the node's interface."""

from dataclasses import dataclass

from tower.node.launches.interface import CommandSpec, SessionSpec


class Forgotten(Exception):
    """The step needs earlier ones, which an earlier process of the node took. Nothing was done."""


@dataclass(frozen=True)
class FreezeOrder:
    """All that the engine wants frozen. It is sent whole, so a late or repeated order can undo no newer one."""

    serial: int = 0
    everything: bool = False
    named: frozenset[str] = frozenset()
    adopted: frozenset[str] = frozenset()
    """The launches that the engine has adopted since it last thawed everything."""


@dataclass(frozen=True)
class FollowedLaunch:
    """A launch that the engine follows, and that a new process of the node must adopt if it has started."""

    name: str
    session: SessionSpec | None = None
    command: CommandSpec | None = None
