"""Finds the hosts that a project's packages come from, so that a sandbox can reach them."""

import os
import re
from pathlib import Path

from tower.cli.starting.indexes import managers
from tower.cli.starting.indexes.found import Indexes
from tower.factory.credentials import looks_like_credential

_LANGUAGES = (
    # Globs of the files that mark a project, the variables that set its tools up, and what finds its indexes.
    (
        "pyproject.toml setup.py setup.cfg tox.ini *requirements*.txt test_*.py test*/test_*.py",
        r"(PIP|UV)_\w+",
        managers.python,
    ),
    ("package.json", r"(?i:p?npm_config_\w+)", managers.node),
    (
        "Cargo.toml",
        r"CARGO_(HOME|(REGISTR(Y|IES)|HTTP|NET)_\w+)|RUSTUP_(HOME|TOOLCHAIN)|RUSTFLAGS",
        managers.cargo,
    ),
    (
        "go.mod go.work",
        r"GO(PROXY|SUMDB|NOPROXY|NOSUMDB|PRIVATE|INSECURE|FLAGS|ENV|ROOT|TOOLCHAIN)",
        managers.go,
    ),
)
_NOT_FOR_A_RUN = re.compile(r"(?i)cache|store_dir|prefix|_otp$|UV_(RUN|INTERNAL|PROJECT|TOOL)")
"""Places of the user's own, npm's one-time password, and what `uv run` sets for the moment."""
_LOG_IN = re.compile(r"(^|[\s,|]|://)[^/\s]+@")
"""Before a host. pip, cargo and go take a proxy's address with no scheme."""
_MOST_FOLDERS = 4


def find_indexes(project: Path) -> Indexes:
    """A language counts if the project's folder has its files, or else if a folder directly in it does."""
    found = Indexes()
    inner = sorted(each for each in project.glob("[!.]*/") if each.name != "node_modules")
    for marks, variables, find in _LANGUAGES:
        marked = [each for each in (project, *inner) if any(any(each.glob(mark)) for mark in marks.split())]
        for folder in [project] if project in marked else marked[:_MOST_FOLDERS]:
            find(folder, found)
        for name in sorted(filter(re.compile(variables).fullmatch, os.environ)) if marked else ():
            if _NOT_FOR_A_RUN.search(name):
                continue
            if looks_like_credential(name) or _LOG_IN.search(os.environ[name]):
                found.gaps.append(f"{name} holds a log-in, so agents get it only if you add it to `env_from`")
            else:
                found.variables.append(name)
    return found
