"""Asks a package manager about its settings, and an index where it keeps its files."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tower.cli.starting.indexes.found import is_web

_TOOL_TIMEOUT = 30
_INDEX_TIMEOUT = 5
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


def ask_index(url: str, method: str = "GET") -> tuple[str, str] | None:
    """Return the address that answers after any redirects, and the start of its page. No log-in is sent.

    Both are empty if there is no such page. `None` means that the index did not answer, or wants a log-in.
    """
    if not is_web(url):
        return "", ""
    request = Request(re.sub(r"(?<=://)[^/]*@", "", url), headers={"User-Agent": "tower"}, method=method)
    try:
        with urlopen(request, timeout=_INDEX_TIMEOUT) as answer:
            return answer.url, answer.read(_MOST_BYTES).decode(errors="replace")
    except HTTPError as error:
        error.close()
        return ("", "") if error.code in (404, 405, 410) else None
    except (OSError, HTTPException, ValueError):
        return None
