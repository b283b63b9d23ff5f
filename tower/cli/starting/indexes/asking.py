"""Asks a package manager about its settings, and an index where it keeps its files."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from tower.cli.starting.indexes.found import Indexes
from tower.factory.credentials import without_log_ins
from tower.rules.uses import host_of

_TOOL_TIMEOUT = 30
_INDEX_TIMEOUT = 4.0
_MOST_TIMEOUTS = 2
_MOST_BYTES = 2**20


def ask_tool(argv: Sequence[str], folder: Path | None = None, env: Mapping[str, str] = {}) -> tuple[str, str]:
    """Return a program's output and its errors. With no folder it runs in an empty one, away from the project."""
    with tempfile.TemporaryDirectory() as empty:
        try:
            done = subprocess.run(
                argv,
                cwd=folder or empty,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TOOL_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired):
            return "", ""
    return done.stdout, done.stderr


def ask_index(found: Indexes, url: str, method: str = "GET") -> tuple[str, str] | None:
    """Return the address that answers after any redirects, and the start of its page. No log-in is sent.

    Both are empty if there is no such page. `None` means that the index did not answer, or wants a log-in.
    A host that timed out is not asked again. Once two have, the machine is taken to be offline.
    """
    if not found.may_reach(url):
        return "", ""
    if host_of(url) in found.timed_out or len(found.timed_out) >= _MOST_TIMEOUTS:
        return None
    answers: SimpleQueue[tuple[str, str] | None] = SimpleQueue()
    # A socket's timeout covers neither the look-up of a name, nor the sum over its addresses and reads.
    threading.Thread(target=lambda: answers.put(_fetch(found, url, method)), daemon=True).start()
    try:
        return answers.get(timeout=_INDEX_TIMEOUT)
    except Empty:
        found.timed_out.add(host_of(url))
        return None


def _fetch(found: Indexes, url: str, method: str) -> tuple[str, str] | None:
    class Redirects(HTTPRedirectHandler):
        def redirect_request(self, *arguments: Any) -> Request | None:
            target = arguments[-1]
            return _request(target, method) if found.may_reach(target) else None

    try:
        with build_opener(Redirects).open(_request(url, method), timeout=_TOOL_TIMEOUT) as answer:
            return answer.url, answer.read(_MOST_BYTES).decode(errors="replace")
    except HTTPError as error:
        error.close()
        return ("", "") if error.code in (404, 405, 410) else None
    except (OSError, HTTPException, ValueError):
        return None


def _request(url: str, method: str) -> Request:
    return Request(without_log_ins(url), headers={"User-Agent": "tower"}, method=method)
