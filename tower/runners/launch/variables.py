"""Reads a run's environment for the user's home, a CLI's own folder and a web proxy."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from tower.factory.clis import CLIS, Cli

PROXY = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
"""The names of the variables that set a web proxy."""


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def own_folder(cli: Cli, env: Mapping[str, str]) -> Path:
    """Return the folder of the user's own settings and credentials for a CLI."""
    return Path(CLIS[cli].own_folder(str(user_home(env)), env))


def direct_to(api_url: str, env: Mapping[str, str]) -> dict[str, str]:
    """Exempt Tower's API from any web proxy, which cannot reach it and must not see the run's token."""
    direct = env.get("no_proxy") or env.get("NO_PROXY")
    hosts = direct if direct == "*" else ",".join(filter(None, [direct, urlsplit(api_url).hostname]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}
