"""Durations as people write and read them."""

import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_WRITTEN = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhd]?)")
_LONGEST = 100 * 365 * 86400


def parse(value: object) -> float:
    """Seconds, from a number or from text such as `90`, `30s` or `1.5h`."""
    seconds = -1.0
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and (match := _WRITTEN.fullmatch(value.strip())):
        seconds = float(match[1]) * _UNITS[match[2] or "s"]
    if not 0 <= seconds <= _LONGEST:
        raise ValueError(f'{value!r} is not a duration; write seconds, or "30s", "30m", "1.5h" or "7d"')
    return float(seconds)


def brief(seconds: float) -> str:
    """The largest unit that fits, as in `45s`, `10m` or `1.5h`."""
    unit, size = next(((unit, size) for unit, size in _UNITS.items() if seconds >= size), ("s", 1))
    return f"{round(seconds / size, 1):g}{unit}"
