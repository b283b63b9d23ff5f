"""Extracts a call's outbound uses, for the gate's rule."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from tower.rules.calls import BUILD, LOCAL_SHELL, SHELL, UNKNOWN, Call
from tower.rules.gate import Use
from tower.rules.shell import Analysis, Part, Reach
from tower.rules.shell.fetching import fetches

_HOST = re.compile(r"[a-z0-9_.:-]+")


def host_of(url: str) -> str:
    """Return the host of a URL or bare address. One that two parsers might read differently is unknown."""
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
    except ValueError:
        return UNKNOWN
    host = (parts.hostname or "").rstrip(".")
    plain = url.isprintable() and " " not in url and "\\" not in parts.netloc
    return host if plain and _HOST.fullmatch(host) else UNKNOWN


def host_matches(host: str, pattern: str) -> bool:
    """Match a host to a glob.

    Wildcards never match a dot, since a cloud's customers choose names under its domain.
    """
    return host.count(".") == pattern.count(".") and fnmatchcase(host, pattern)


def tool_use(call: Call) -> Use:
    if not call.is_classed:
        return Use(call.tool, why="Tower has not classed this tool", is_classed=False)
    if not call.destination:
        return Use(call.tool)
    return Use(call.tool, host_of(call.destination), text=call.destination)


def shell_uses(command: str, analysis: Analysis, foreign_scripts: tuple[str, ...] = ()) -> tuple[Use, ...]:
    """Return a shell command's uses. `foreign_scripts` are those that it runs from outside the workspace."""

    def outbound(part: Part, whole: tuple[Use, ...] = ()) -> tuple[Use, ...]:
        return tuple(
            Use(
                SHELL,
                destination,
                part.program,
                text=command,
                why=part.why,
                whole=whole,
                fetches=fetches(part, command),
            )
            for destination in part.destinations or (None,)
        )

    def each() -> Iterator[Use]:
        for part in analysis.parts:
            if part.reach is Reach.LOCAL:
                yield Use(LOCAL_SHELL)
                continue
            whole = outbound(part.whole) if part.whole else ()
            if part.reach is Reach.BUILD:
                yield Use(BUILD, why="it runs the project's code", whole=whole)
            else:
                yield from outbound(part, whole)
        for script in foreign_scripts:
            yield Use(SHELL, program=script, text=command, why="it runs code from outside the workspace")

    return tuple(dict.fromkeys(each()))
