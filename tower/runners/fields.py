"""Takes values out of JSON that another program wrote, where any field may be missing or of any type."""

import json
import math
from typing import Any

from tower.runners.interface import Json

# Far above any real count or bill, and low enough that sums stay finite and fit the store's integers.
_LARGEST_FIGURE = 1e15


def parse(line: str | bytes) -> Json | None:
    """Return the JSON object on a line, if there is one."""
    try:
        value = json.loads(line if isinstance(line, str) else line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *keys: str) -> str:
    found = at(value, *keys)
    return found if isinstance(found, str) else ""


def table(value: Any, *keys: str) -> Json:
    found = at(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    found = at(value, *keys)
    return found if isinstance(found, list) else []


def figure(value: Any, *keys: str) -> float | None:
    """Return an amount, unless it is negative, not finite or not a number."""
    found = at(value, *keys)
    usable = type(found) in (int, float) and 0 <= found <= _LARGEST_FIGURE
    return float(found) if usable else None


def count(value: Any, *keys: str) -> int:
    return math.floor(figure(value, *keys) or 0)


def prose(value: Any) -> str:
    """Return all the text in a tool's result, whatever its shape, without the tags of its parts."""
    found: list[str] = []
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(words) if words:
                found.append(words)
            case list(parts):
                waiting += reversed(parts)
            case {"type": "image" | "audio" as kind}:
                found.append(f"[{kind}]")
            case dict(parts):
                waiting += (part for key, part in reversed(parts.items()) if key != "type")
    return "\n".join(found)
