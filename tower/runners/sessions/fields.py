"""Takes values out of JSON that another program wrote, where any field may be missing or of any type.

The commonest functions follow their keys themselves: calling `at` would double the cost of reading a stream's fields.
"""

import json
import math
from typing import Any

from tower.runners.interface import Json

# Far above any real count or bill, and low enough that sums stay finite and fit the store's integers.
_LARGEST_FIGURE = 10**15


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
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def table(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, list) else []


def figure(value: Any, *keys: str) -> float | None:
    """Return an amount, unless it is negative, not finite or not a number."""
    found = at(value, *keys)
    usable = type(found) in (int, float) and 0 <= found <= _LARGEST_FIGURE
    return float(found) if usable else None


def count(value: Any, *keys: str) -> int:
    return whole(at(value, *keys))


def whole(value: Any) -> int:
    """Return a value as a count. One that is not a `figure` is zero."""
    if type(value) is int and 0 <= value <= _LARGEST_FIGURE:
        return value
    return math.floor(figure(value) or 0) if value else 0


def prose(value: Any) -> str:
    """Return all the text in a tool's result, whatever its shape, without the tags of its parts."""
    if isinstance(value, str):
        return value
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
