"""Decides whether an outbound program brings back text from another machine, or only installs or sends."""

import re

from tower.rules.shell.analysis import Doubt, Part
from tower.rules.shell.tables import build, names

_INSTALLERS = {*build.MANAGERS, *build.LAUNCHERS} | names(
    "apk apt apt-get brew conda dnf mamba micromamba yum"
)
_DESCRIBE_A_PACKAGE = names("audit info search show v view")
_SEND = {"git push", "git remote", "twine"}
_PROPOSED_CHANGE = re.compile(r"\b(pull|pull-requests|merge-requests)/[\d*$]")


def fetches(part: Part, command: str) -> bool:
    """Whether it may show or save what it gets. That is assumed unless Tower knows otherwise."""
    if part.doubt is Doubt.NO_SIGN or part.seems_to_send or part.program in _SEND:
        return False
    name, *subcommands = part.program.split(" ")
    if name in _INSTALLERS:
        return bool(part.destinations) or not _DESCRIBE_A_PACKAGE.isdisjoint(subcommands)
    if name == "git" and part.destinations:
        # The project's own remotes hold the project's own code, but for the refs of pull requests.
        is_own = all(each.startswith("remote:") for each in part.destinations)
        return not is_own or _PROPOSED_CHANGE.search(command) is not None
    return True
