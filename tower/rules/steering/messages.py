"""The operator's messages to runs: their record, their wording, and which of them a run is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from tower.rules.refusal import Refusal

LARGEST_BATCH = 8000
"""Bytes in one reply to a hook. The CLIs cut a longer text short, or put it in a file."""
LONGEST_PART = LARGEST_BATCH - 500
LONGEST = 100_000
"""Bytes in a message to a live CLI. Each part of it costs a request to the model."""
MOST_WAITING = 1000


class Delivery(StrEnum):
    WAITING = "waiting"
    SENDING = "sending"
    """It is in a reply that may not have left the engine yet."""
    DELIVERED = "delivered"


@dataclass(frozen=True)
class Message:
    id: str
    work: str
    """Its task, or else its itinerary."""
    number: int
    """Its place among the messages to that work, from 1."""
    text: str
    itinerary: str
    agent: str | None
    """`None` until a run takes it, if it is for whichever starts next."""
    run: str | None
    """The run that it waits for or was given to. If that ends without it, it waits for the agent's next run."""
    state: Delivery = Delivery.WAITING
    in_briefing: bool = False
    operation: str | None = None
    """The script's call whose result carried it."""
    noted_at: int = 0
    """Where the run's transcript shows its delivery."""


def heading(message: Message, seal: str) -> str:
    return f"## Message {message.number} from the operator [{seal}]"


def worded(messages: Iterable[Message], seal: str) -> str:
    return "\n\n".join(f"{heading(each, seal)}\n{each.text}" for each in messages)


def parts(text: str) -> list[str]:
    """Cut a text so that each part fits in a reply to a hook, at the end of a line if one is near."""
    pieces, rest = [], text
    while len(encoded := rest.encode()) > LONGEST_PART:
        fitting = encoded[:LONGEST_PART].decode(errors="ignore")
        lines = fitting[: fitting.rfind("\n") + 1]
        pieces.append(lines if 2 * len(lines) > len(fitting) else fitting)
        rest = rest[len(pieces[-1]) :]
    if not pieces:
        return [text]
    count = len(pieces) + 1
    more = "The next comes with your next tool call, or when you finish. Read them all before you act"
    return [
        *(f"(Part {number} of {count}. {more}.)\n{piece}" for number, piece in enumerate(pieces, 1)),
        f"(Part {count} of {count}.)\n{rest}",
    ]


def batch(waiting: Sequence[Message], seal: str) -> Sequence[Message]:
    """Return the oldest messages that fit in one reply to a hook, and at least one."""
    size = 0
    for taken, message in enumerate(waiting):
        size += len(worded([message], seal).encode()) + 2
        if taken and size > LARGEST_BATCH:
            return waiting[:taken]
    return waiting


def may_send(text: str, *, to_live_cli: bool, waiting: int) -> Refusal | None:
    if not text.strip():
        return Refusal("bad_request", "the message is empty; say what the agent should do")
    if to_live_cli and (size := len(text.encode())) > LONGEST:
        return Refusal(
            "too_large",
            f"the message has {size:,} bytes, and a live agent CLI can take {LONGEST:,}; "
            "put it in a file and name that",
        )
    if waiting >= MOST_WAITING:
        return Refusal(
            "queue_full", f"{waiting:,} messages already wait for this work; let it read them first"
        )
    return None
