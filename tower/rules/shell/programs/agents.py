"""Other agent CLIs, which send what they read to a model, by whatever way they are started."""

import re

from tower.rules.shell.call import ProgramCall
from tower.rules.shell.tables.network import AGENT_PACKAGES, AGENTS

_VERSION = re.compile(r"(?<=.)(@|==|\[).*")


def fetched(call: ProgramCall) -> None:
    """Record the CLI that `npx` or its like would start, so that a rule for `npx` does not cover it."""
    for word in call.args:
        package = _VERSION.sub("", word.removeprefix("--package=").removeprefix("npm:"))
        if name := AGENT_PACKAGES.get(package, package if package in AGENTS else None):
            call.run([name])
            return


def installed(call: ProgramCall, script: str) -> None:
    """Record a CLI that is started by the path of its package."""
    for package, name in AGENT_PACKAGES.items():
        if f"node_modules/{package}/" in script:
            call.run([name])
