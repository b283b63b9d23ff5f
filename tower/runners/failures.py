"""Distinguishes failures of the model service from those of the run."""

import re
import time
from datetime import datetime
from http import HTTPStatus

from tower.runners.interface import Finished, Observation, Outage
from tower.text import one_line

_DETAIL_WIDTH = 400
_STATUS = re.compile(r"\b(?:status|code|error|http)\W{1,5}([45]\d\d)\b", re.IGNORECASE)
_LIMIT = re.compile(
    r"rate.?limit|usage limit|quota|too many requests|resource.exhausted|overloaded|high demand|at capacity",
    re.IGNORECASE,
)
_WAIT = re.compile(r"(?:again|retry|resets?) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?(?:and )?)+)", re.IGNORECASE)
_CLOCK = re.compile(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|[smhd])", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def failure(message: str, status: int = 0, resets_at: float | None = None) -> list[Observation]:
    """Classify an error from the model service. The message may hold the status and the reset time."""
    detail = one_line(message, _DETAIL_WIDTH)
    if not status and (stated := _STATUS.search(message)):
        status = int(stated[1])
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) and not _LIMIT.search(message):
        fix = "Log in to the CLI, or name its key in `env_from`."
        detail = f"The model service refused the log-in ({status}). {fix} It said: {detail}"
    elif status == HTTPStatus.TOO_MANY_REQUESTS or status >= 500 or _LIMIT.search(message):
        return [Outage(detail, resets_at or _stated_reset(message)), Finished(False, detail)]
    return [Finished(False, detail)]


def _stated_reset(message: str) -> float | None:
    if clock := _CLOCK.search(message):
        return _local_time(*clock.groups())
    wait = _WAIT.search(message)
    spans = _SPAN.findall(wait[1]) if wait else []
    return time.time() + sum(float(n) * _SECONDS[unit.lower()] for n, unit in spans) if spans else None


def _local_time(day: str | None, year: str | None, clock: str) -> float | None:
    """Parse a time such as `3:05 PM` or `Dec 26 2026 3:05 PM`, adding a minute since the seconds were cut off."""
    date = f"{day} {year}" if day else time.strftime("%b %d %Y")
    try:
        return datetime.strptime(f"{date} {clock}", "%b %d %Y %I:%M %p").timestamp() + 60
    except (ValueError, OverflowError):
        return None
