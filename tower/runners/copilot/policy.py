"""Finds the managed policies on this machine under which Tower's hooks or tools cannot load.

A policy that comes from GitHub is known only once a run has started, and then ends it.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from tower.process.readable import IfReadable
from tower.runners.copilot.settings import read
from tower.runners.interface import Json, Obstacle
from tower.runners.launch import wiring
from tower.runners.sessions import fields

FILE = Path(
    "/Library/Application Support/GitHubCopilot" if sys.platform == "darwin" else "/etc/github-copilot",
    "managed-settings.json",
)
TOWERS_SERVERS = "http://127.0.0.1:*/mcp*"


def in_force() -> Json:
    """Copilot ignores a file that is a link, or that anyone but root could have written."""
    is_safe = False
    with IfReadable():
        status = os.lstat(FILE)
        is_safe = stat.S_ISREG(status.st_mode) and status.st_uid == 0 and not status.st_mode & stat.S_IWOTH
    return read(FILE) if is_safe else {}


def obstacles(policy: Json) -> Iterator[Obstacle]:
    def obstacle(key: str, blocked: str, change: str) -> Obstacle:
        cause = f"`{key}` in {FILE} keeps Copilot CLI from loading Tower's {blocked}."
        return Obstacle(cause, f"Ask your administrator to {change}, or use another runner.")

    if policy.get("allowManagedHooksOnly") is True:
        yield obstacle("allowManagedHooksOnly", "gate", "lift it")
    key = "strictPluginOnlyCustomization"
    if policy.get(key) is True or "mcp" in fields.items(policy, key):
        yield obstacle(key, "tools", "lift it for MCP servers")
    if isinstance(allowed := policy.get("allowedMcpServers"), list):
        by_url = [url for each in allowed if (url := fields.text(each, "serverUrl"))]
        # Tower's port is not known here, so an entry for any port counts.
        by_any_port = any(_matches(re.sub(r":\d+", ":*", url)) for url in by_url)
        if not (by_any_port if by_url else any(map(_names_tower, allowed))):
            yield obstacle("allowedMcpServers", "tools", f'add `{{"serverUrl": "{TOWERS_SERVERS}"}}`')
    denied = fields.items(policy, "deniedMcpServers")
    if any(_names_tower(each) or _matches(fields.text(each, "serverUrl")) for each in denied):
        yield obstacle("deniedMcpServers", "tools", f"exempt `{TOWERS_SERVERS}`")


def _names_tower(entry: object) -> bool:
    return fields.text(entry, "serverName") == wiring.TOWER


def _matches(pattern: str) -> bool:
    return fnmatchcase("http://127.0.0.1:0/mcp", pattern.lower())
