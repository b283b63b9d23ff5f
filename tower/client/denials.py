"""Describes a run's denied calls, for the screen and the commands. Quick to import."""

from __future__ import annotations

from collections import Counter

from tower.amounts import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


def denied_lines(run: Mapping[str, Any]) -> list[str]:
    """Return a line for each distinct call, after one for those that are counted but no longer listed."""
    calls = run.get("denied_calls", ())
    lines = [call if times == 1 else f"{times} times: {call}" for call, times in Counter(calls).items()]
    unlisted = run.get("denied_count", 0) - len(calls)
    return [f"{count(unlisted, 'earlier call')}, not listed", *lines] if unlisted else lines
