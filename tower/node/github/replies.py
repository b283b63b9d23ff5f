"""Reads what `gh api --include` prints: a reply's data, or which kind of failure it was."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

from tower.node.github.interface import GitHubError, GitHubFault
from tower.node.jobs import JobResult
from tower.text import one_line

Json = dict[str, Any]

_NEEDS_LOG_IN = 4
"""An exit code of `gh`."""
_LEAST_WAIT = 60
"""GitHub asks for a minute when it names no time."""
_LONGEST_WAIT = 3600
_REPLY = re.compile(rb"HTTP/\S+ (\d{3})[^\n]*\n(.*?\n)\r?\n(.*)", re.DOTALL)
_LIMITED = re.compile(r"rate limit|submitted too quickly", re.IGNORECASE)
_LACKS_ACCESS = frozenset({"FORBIDDEN", "INSUFFICIENT_SCOPES"})


@dataclass(frozen=True)
class Reply:
    host: str
    status: int
    headers: Message
    body: bytes

    @classmethod
    def of(cls, host: str, result: JobResult) -> "Reply":
        """Raises if no reply came."""
        if not result.started:
            raise GitHubError(
                GitHubFault.SETUP, "gh cannot be run; install GitHub's CLI, 2.23 or later, on PATH"
            )
        if result.timed_out:
            raise GitHubError(GitHubFault.UNAVAILABLE, f"{host} did not answer in time")
        if found := _REPLY.match(result.stdout):
            return cls(host, int(found[1]), BytesHeaderParser().parsebytes(found[2]), found[3])
        if result.code == _NEEDS_LOG_IN:
            raise GitHubError(GitHubFault.SETUP, f"gh is not logged in; {_log_in(host)}")
        complaint = one_line(result.stderr.decode(errors="replace"), 300) or "it printed nothing"
        raise GitHubError(GitHubFault.UNAVAILABLE, f"gh got no answer from {host}: {complaint}")

    def data(self) -> Json:
        """Return the data of a GraphQL reply. What was not found in it is `None`."""
        document = self._document()
        errors = [each for each in document.get("errors") or () if isinstance(each, dict)]
        faults = [each for each in errors if not _is_a_gap(each)]
        if self.status == HTTPStatus.OK and not faults and isinstance(data := document.get("data"), dict):
            return data
        raise self.failure()

    def failure(self) -> GitHubError:
        document = self._document()
        errors = [each for each in document.get("errors") or () if isinstance(each, dict)]
        kinds = {each.get("type") for each in errors}
        said = one_line("; ".join(str(each.get("message", "")) for each in errors or [document]), 300)
        if self.status == HTTPStatus.TOO_MANY_REQUESTS or "RATE_LIMITED" in kinds or _LIMITED.search(said):
            return GitHubError(
                GitHubFault.RATE_LIMITED, f"{self.host} limits the rate of calls", self._wait()
            )
        if self.status == HTTPStatus.UNAUTHORIZED:
            return GitHubError(
                GitHubFault.SETUP, f"{self.host} refuses gh's log-in ({said}); {_log_in(self.host)}"
            )
        if said and (self.status == HTTPStatus.FORBIDDEN or kinds & _LACKS_ACCESS):
            fix = "give gh's token write access to contents and pull requests, and read access to actions"
            return GitHubError(GitHubFault.SETUP, f"{self.host} denies access ({said}); {fix}")
        if "UNPROCESSABLE" in kinds:
            return GitHubError(GitHubFault.REFUSED, f"{self.host} refuses: {said}")
        what = said or "something other than its API's reply"
        return GitHubError(GitHubFault.UNAVAILABLE, f"{self.host} answered HTTP {self.status}: {what}")

    def _document(self) -> Json:
        with suppress(ValueError):
            if isinstance(document := json.loads(self.body), dict):
                return document
        return {}

    def _wait(self) -> float:
        """The reset is measured from the reply's own date, since this machine's clock may be wrong."""
        wait: float = _LEAST_WAIT
        with suppress(TypeError, ValueError):
            if "retry-after" in self.headers:
                wait = int(self.headers["retry-after"])
            elif self.headers["x-ratelimit-remaining"] == "0":
                now = parsedate_to_datetime(self.headers["date"]).timestamp()
                wait = int(self.headers["x-ratelimit-reset"]) - now
        return min(max(wait, 1), _LONGEST_WAIT)


def _is_a_gap(error: Json) -> bool:
    """Whether the rest of the reply holds: a thing is gone, or the token may not read one of the checks."""
    kind = error.get("type")
    return kind == "NOT_FOUND" or (kind == "FORBIDDEN" and "contexts" in error.get("path", ()))


def _log_in(host: str) -> str:
    return f"run `gh auth login --hostname {host}`, or export a token for it before Tower starts"
