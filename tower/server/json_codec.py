"""JSON parsing and encoding that gives the event loop a turn between small steps."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

from tower.engine.status.pacing import Pacer
from tower.protocol import wire
from tower.rules.refusal import Refusal

MAX_VALUES = 100_000
"""The limit on values in a request. The cost of parsing and checking one follows their number."""
TOO_LARGE = Refusal("too_large", wire.TOO_LARGE)
_TOO_MANY = Refusal("too_large", f"a request holds at most {MAX_VALUES:,} JSON values; send it in parts")
_NOT_AN_OBJECT = Refusal("bad_request", "the request must be a JSON object")
_CHUNK = 1 << 16


async def parse(data: bytes) -> dict[str, Any] | Refusal:
    """Parse a request, which must be an object."""
    if refusal := await check_size(data):
        return refusal
    text = data.decode(errors="replace")
    if len(data) > _CHUNK:
        await asyncio.sleep(0)
    try:
        parsed = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return _NOT_AN_OBJECT
    if len(data) > _CHUNK:
        await asyncio.sleep(0)
    return parsed if isinstance(parsed, dict) else _NOT_AN_OBJECT


async def check_size(data: bytes) -> Refusal | None:
    return _TOO_MANY if len(data) > MAX_VALUES and await _has_too_many_values(data) else None


async def result_line(result: object) -> bytes:
    """Encode a reply. The result must not change meanwhile."""
    parts, pacer = [b'{"result": '], Pacer()
    for piece in _pieces(result, depth=2):
        parts.append(piece.encode())
        await pacer.pause_if_due()
    return b"".join((*parts, b"}\n"))


def _pieces(value: object, depth: int) -> Iterator[str]:
    """The JSON of a value, split between the rows of its tables."""
    if depth and value and isinstance(value, dict):
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else '{'}{json.dumps(key)}: "
            yield from _pieces(item, depth - 1)
        yield "}"
    elif depth and value and isinstance(value, list):
        for start in range(0, len(value), 20):
            yield (", " if start else "[") + json.dumps(value[start : start + 20])[1:-1]
        yield "]"
    else:
        yield json.dumps(value)


async def _has_too_many_values(data: bytes) -> bool:
    """Count the commas and opening brackets outside strings, without parsing."""
    values, in_string, start = 0, False, 0
    while start < len(data) and values <= MAX_VALUES:
        chunk = data[start : start + _CHUNK].replace(b"\\\\", b"")
        # An escape that the chunk cuts in two takes the next byte with it.
        start += _CHUNK + chunk.endswith(b"\\")
        parts = chunk.replace(b'\\"', b"").split(b'"')
        outside = b"".join(parts[in_string::2])
        values += sum(map(outside.count, (b",", b"[", b"{")))
        in_string ^= len(parts) % 2 == 0
        await asyncio.sleep(0)
    return values > MAX_VALUES
