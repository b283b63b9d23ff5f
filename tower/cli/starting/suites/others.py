"""Finds the tests of projects whose manifest says how to run them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from tower.cli.starting.suites.suite import Suite, text_of

_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_NO_NODE_TESTS = "no test specified"
"""What the script that `npm init` writes says."""
_MANIFESTS = (
    # The file, a pattern that it must hold, and the command.
    ("Cargo.toml", r"^\[workspace\]", "cargo test --workspace"),
    ("Cargo.toml", r"", "cargo test"),
    ("go.mod", r"", "go test ./..."),
    ("gradlew", r"", "./gradlew test"),
    ("mvnw", r"", "./mvnw test"),
    ("pom.xml", r"", "mvn test"),
    (".rspec", r"", "bundle exec rspec"),
    *((name, r"^test\s*:(?!=)", "make test") for name in ("GNUmakefile", "Makefile")),
    *((name, r"^check\s*:(?!=)", "make check") for name in ("GNUmakefile", "Makefile")),
    *((name, r"^@?test( [^:\n]*)?:(?!=)", "just test") for name in ("justfile", "Justfile")),
)


def find_node(folder: Path) -> Suite | None:
    try:
        manifest = json.loads(text_of(folder / "package.json"))
    except ValueError:
        return None
    match manifest:
        case {"scripts": {"test": str(script)}} if _NO_NODE_TESTS not in script:
            locked = (command for name, command in _NODE_INSTALLS.items() if (folder / name).exists())
            install = tuple(next(locked, "npm install").split())
            return Suite("package.json", (install[0], "run", "test"), install, "installs the dependencies")
    return None


def find_by_manifest(folder: Path) -> Iterator[Suite]:
    """These tools fetch what they need as they test, so a worktree needs no `setup`."""
    seen = set()
    for name, pattern, command in _MANIFESTS:
        file = folder / name
        if name not in seen and file.is_file() and re.search(pattern, text_of(file), re.MULTILINE):
            seen.add(name)
            yield Suite(name, tuple(command.split()))
