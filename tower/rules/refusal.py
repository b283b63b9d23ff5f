"""A refused request, with a code for programs and a message that says what to do instead."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any


@dataclass(frozen=True)
class Refusal:
    code: str
    message: str
    facts: Mapping[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"refused": self.code, "message": self.message, **self.facts}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Refusal":
        facts = {key: value for key, value in data.items() if key not in ("refused", "message")}
        return cls(data["refused"], data["message"], facts)


RUN_ENDING = Refusal("not_now", "this run is ending, so its calls are refused")
GROUND_STOP = Refusal("ground_stop", "the Ground Stop is engaged; nothing starts until it is released")


def listing(names: Iterable[str], *, most: int = 30) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest or "none"


def quoted(name: str) -> str:
    """Quote and shorten a name from a request, which may be of any length."""
    return repr(name if len(name) <= 80 else name[:79] + "…")


def nearest(name: str, known: Iterable[str]) -> str:
    matches = get_close_matches(name[:80], list(known), n=1)
    return f" (did you mean {matches[0]}?)" if matches else ""
