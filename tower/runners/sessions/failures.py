"""Reports a CLI's own errors, for `rules/health/blame.py` to sort. Never pass these what an agent or a tool printed."""

import re
import time
from datetime import datetime
from http import HTTPStatus

from tower.rules.health.blame import Failure
from tower.runners.interface import Finished, Observation
from tower.runners.sessions import fields

_WAIT = re.compile(r"(?:again|retry|resets?) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?(?:and )?)+)", re.IGNORECASE)
_CLOCK = re.compile(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|[smhd])", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def failure(message: str, status: int = 0, resets_at: float | None = None) -> list[Observation]:
    """Report the error that ended the run. The message may be a JSON body, and hold the status and reset time."""
    if (body := fields.parse(message)) and (said := fields.text(body, "error", "message")):
        is_invalid = fields.text(body, "error", "type") == "invalid_request_error"
        stated = fields.count(body, "status") or fields.count(body, "error", "code")
        message, status = said, status or stated or (HTTPStatus.BAD_REQUEST if is_invalid else 0)
    return [Failure(message, status, resets_at or _stated_reset(message)), Finished(False, message)]


def retrying(message: str, status: int = 0) -> list[Observation]:
    """Report an error that the CLI is retrying. It counts only if the run gets no further, as when it times out."""
    return [Failure(message, status)]


def unfit(detail: str) -> list[Observation]:
    """Report that the runner cannot be used. The detail names the cause and the fix."""
    return [Failure(detail, unfit=True), Finished(False, detail)]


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
