"""What an engine and a node say to each other."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tower.cluster.channel import Greeting

PIECE = 256 * 1024
"""The most bytes in a frame, and roughly in an exchange. A large transfer delays other requests by one of these."""
WINDOW = 2 * PIECE
"""How many bytes of one request's output the node sends before the engine has used them."""


class FrameKind(IntEnum):
    PART = 0
    """The start of the data of a later frame of the same request, in either direction."""

    CALL = 1
    NOTIFY = 2
    STREAM = 3
    CANCEL = 4
    CREDIT = 5
    """The engine has used half a window of output."""
    VACATE = 6
    """The task that holds this ticket's slot must return."""

    ITEM = 7
    RESULT = 8
    ERROR = 9
    SEATED = 10
    """The scheduler started the task that holds this ticket's slot here."""


class WireFrame(NamedTuple):
    kind: FrameKind
    request: int
    data: bytes = b""

    @property
    def cost(self) -> int:
        """Its share of a window. The constant bounds the number of small frames."""
        return len(self.data) + 256


class FrameBatch(NamedTuple):
    first: int
    """The number of the first frame."""
    frames: list[WireFrame]


@dataclass(frozen=True)
class NodeHello:
    """Begins a round, and a session if this engine has none."""

    greeting: Greeting
    node: str
    engine: str
    """Changes with each engine, and each time that it gives the node up."""
    round: int
    replaces: str | None
    """The node's present session. A delayed greeting names an older one, and so cannot end it."""
    renews: bool


@dataclass(frozen=True)
class NodeWelcome:
    session: str
    stamp: float
    used_by_others: int


@dataclass(frozen=True)
class OtherSession:
    """The message is not for the node's present session and round, or was too long on its way."""

    session: str | None


@dataclass(frozen=True)
class NodeRefusal:
    why: str


class EngineTurn(NamedTuple):
    factory: str
    session: str
    round: int
    stamp: float
    """The latest reading of the node's clock that the engine has seen. The lease runs from then."""
    renews: bool
    has_caught_up: bool
    """The node has acknowledged every frame that was waiting when the round began."""
    used: int
    received: int
    batch: FrameBatch | None
    """None in the long poll."""


class NodeTurn(NamedTuple):
    stamp: float
    used_by_others: int
    """The slots that other factories hold."""
    received: int
    batch: FrameBatch


@dataclass(frozen=True)
class EngineGoodbye:
    factory: str
    session: str


def poll_seconds(lease: float) -> float:
    """Return how long the node holds a poll that has nothing to carry."""
    return min(lease / 12, 2.0)
