"""Translates a file written for Layover, a supervisor with the same core format.

All Layover support is in this module.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from tower.factory.model import HOUR, MINUTE
from tower.factory.problems import Where, quoted
from tower.factory.text.translation import Translation

_RESPELT = {"timeout_sec": ("timeout", 1), "window_hours": ("window", int(HOUR))}
_DEFAULTS = {"max_hops": 8, "fuel_usd": 5.0, "timeout": 15 * MINUTE}
"""Layover's, where they differ from Tower's."""
_IGNORED = {
    "state_dir": "Tower keeps its state under $TOWER_HOME, or in your state folder",
    "logbook": "Tower keeps the logbook with its state, and `tower notes show --shared` prints it",
    "http_addr": "Tower has a screen and commands in place of a dashboard",
    "routes_from": "it belongs in a pipeline",
    "overlap": "it belongs in a pipeline",
    "resident": "every run is a process of its own",
    "provider_errors": "Tower reads a failing model service from the CLI's own output",
    "learnings": "agents keep what they learn with `memory_write`",
    "update": "Tower does not update itself",
}
_AT_THE_TOP = ("learnings", "update")
_IN_PIPELINES = ("routes_from", "overlap")
_TOOL_FIXES = {
    "wait": "Tower calls it `defer`",
    "memory_write": "Tower calls it `memory_write` with `append` set; without that, it replaces the notes",
    "learn": "the nearest in Tower is `memory_write` with `append` set",
    "logbook": "Tower calls it `memory_write` or `memory_read`, with `shared` set",
}
_TOOL = re.compile(r"(?<![^\W_])layover_(send|peers|status|report|help|wait|memory_read|memory_write)\b")
_LOST_TOOL = re.compile(r"(?<![^\W_])layover_(learn|logbook)\w*")


def translate(data: dict[str, Any], translation: Translation) -> None:
    is_layovers = "layover" in data
    translation.rename(data, (), "layover", "tower")
    for key in _AT_THE_TOP:
        translation.ignore(data, (), key, "Layover", _IGNORED[key])
    for where, table in _tables(data):
        for key, reason in _IGNORED.items():
            if key not in _AT_THE_TOP and not (key in _IN_PIPELINES and where[0] == "pipelines"):
                translation.ignore(table, where, key, "Layover", reason)
        for old, (new, unit) in _RESPELT.items():
            translation.rename(table, where, old, new, partial(_in_seconds, unit=unit))
    if is_layovers and isinstance(defaults := data.get("defaults", {}), dict):
        data["defaults"] = _DEFAULTS | defaults


def _in_seconds(value: Any, unit: int) -> Any:
    """Convert a duration whose unit was in the old key's name.

    Under the new key, a bare number is seconds.
    """
    if isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", value.strip()):
        return float(value) * unit
    return value * unit if type(value) in (int, float) else value


def _tables(data: dict[str, Any]) -> Iterator[tuple[Where, dict[str, Any]]]:
    """Find the tables in which Layover has keys of its own."""
    found: list[tuple[Where, object]] = [
        ((name,), data.get(name)) for name in ("tower", "defaults", "reserve")
    ]
    for section in ("runners", "agents", "pipelines"):
        if isinstance(named := data.get(section), dict):
            found += [((section, name), table) for name, table in named.items()]
    if isinstance(routes := data.get("routes"), list):
        found += [(("routes", index), route) for index, route in enumerate(routes)]
    return ((where, table) for where, table in found if isinstance(table, dict))


def foreign_tools(prompt: str) -> Iterator[tuple[int, str, str]]:
    """Yield the offset, message and fix for the first mention of each Layover tool in a prompt."""
    if "layover_" not in prompt:
        return
    seen = set()
    for match in (*_TOOL.finditer(prompt), *_LOST_TOOL.finditer(prompt)):
        if match[0] not in seen:
            seen.add(match[0])
            fix = _TOOL_FIXES.get(match[1], f"Tower calls it {quoted(match[1])}")
            yield match.start(), f"the prompt names Layover's tool {quoted(match[0])}", fix
