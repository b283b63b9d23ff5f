"""Builds Tower's calls from a CLI's, and the transcript's lines about them."""

import json
import re
from collections.abc import Callable, Collection, Mapping

from tower.rules.calls import BOOKKEEPING, EDIT, READ, SHELL, WEB, Call
from tower.runners.interface import Json, Line, Unfit
from tower.runners.sessions import fields
from tower.text import one_line

Reader = Callable[[Json], Call]
"""Makes a call from a tool's arguments."""

_DETACHING = ("run_in_background", "is_background", "detach")
_CALL_WIDTH = 400
_COMMAND_LINES, _RESULT_LINES = 30, 12
_MOST_SHOWN = 2000
_SUBJECTS = ("pattern", "file_path", "path", "dir_path", "url", "query", "description")
_PATCHED_FILE = re.compile(r"^[^\S\n]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$", re.MULTILINE)


def _required(arguments: Json, key: str) -> str:
    """Return a required argument, so that a malformed call cannot pass as one that touches nothing."""
    if value := fields.text(arguments, key):
        return value
    raise Unfit(f"the call has no `{key}`, so the gate cannot judge it")


def reads(key: str) -> Reader:
    return lambda arguments: Call(READ, arguments, paths=(_required(arguments, key),))


def edits(key: str) -> Reader:
    return lambda arguments: Call(EDIT, arguments, paths=(_required(arguments, key),))


def patches(key: str) -> Reader:
    def read(arguments: Json) -> Call:
        paths = (path.strip() for path in _PATCHED_FILE.findall(_required(arguments, key)))
        if named := tuple(dict.fromkeys(paths)):
            return Call(EDIT, arguments, paths=named)
        raise Unfit("the patch names no file, so the gate cannot judge it")

    return read


def searches(*keys: str) -> Reader:
    """Build a reader for a search tool. Each of `keys` may hold a path to search, or a list of them."""

    def read(arguments: Json) -> Call:
        places = (place for key in keys for place in fields.items(arguments, key) or [arguments.get(key)])
        paths = tuple(place for place in places if place and isinstance(place, str))
        return Call(READ, arguments, paths=paths or (".",), pattern=fields.text(arguments, "pattern"))

    return read


def runs(key: str, folder_key: str = "") -> Reader:
    def read(arguments: Json) -> Call:
        cwd = fields.text(arguments, folder_key) or None
        detached = any(map(arguments.get, _DETACHING)) or arguments.get("mode") == "async"
        return Call(SHELL, arguments, command=_required(arguments, key), cwd=cwd, in_background=detached)

    return read


def fetches(key: str) -> Reader:
    return lambda arguments: Call(WEB, arguments, destination=_required(arguments, key))


def searches_the_web(arguments: Json) -> Call:
    return Call(WEB, arguments)


def keeps_books(arguments: Json) -> Call:
    return Call(BOOKKEEPING, arguments)


def bookkeeping(names: str) -> Mapping[str, Reader]:
    return dict.fromkeys(names.split(), keeps_books)


def served_by(servers: Collection[str], name: str) -> bool:
    """Whether `mcp__SERVER__TOOL` can only be a tool of one of these servers.

    `mcp__tower__x__y` may come from a server named `tower__x`, and `mcp__tower___y` from `tower_`.
    """
    prefixes = (f"mcp__{re.sub(r'[^A-Za-z0-9_]', '_', server)}__" for server in servers)
    tools = (name.removeprefix(prefix) for prefix in prefixes if name.startswith(prefix))
    return any("__" not in f"_{tool}" for tool in tools)


def call_line(name: str, arguments: Json, folder: str = "", *, call: str = "", parent: str = "") -> Line:
    """Format a call as its tool and main argument, such as `Edit src/cart.py`. A command keeps its lines."""
    if "command" in arguments and (command := fields.text(arguments, "command").strip()):
        return Line("call", f"{name} {_start_of(command, _COMMAND_LINES)}", call, parent)
    return Line("call", one_line(f"{name} {_subject(arguments, folder)}", _CALL_WIDTH), call, parent)


def _subject(arguments: Json, folder: str) -> str:
    if "input" in arguments and (patched := _PATCHED_FILE.findall(fields.text(arguments, "input"))):
        return " ".join(patched)
    for key in _SUBJECTS:
        if key in arguments and (subject := fields.text(arguments, key)):
            return subject.removeprefix(f"{folder}/") if folder else subject
    return " ".join(f"{key}={_brief(value)}" for key, value in arguments.items())


def _brief(value: object) -> str:
    return fields.prose(value) if isinstance(value, str | list | dict) else json.dumps(value)


def result_lines(result: str, *, failed: bool = False, call: str = "", parent: str = "") -> list[Line]:
    """Format the start of a tool's result."""
    shown = _start_of(result.strip("\n"), _RESULT_LINES)
    return [Line("error" if failed else "result", shown, call, parent)] if shown else []


def _start_of(text: str, lines: int) -> str:
    """Return the first lines of a text, and say how much was left out."""
    shown = text[:_MOST_SHOWN]
    if len(parts := shown.split("\n", lines)) > lines:
        shown = shown[: -len(parts[lines]) - 1]
    elif len(text) <= _MOST_SHOWN:
        return text
    # Half of a secret would not be recognised and blanked, so the cut falls between words.
    if not text[len(shown)].isspace() and shown[-1:].strip():
        shown = shown[: -len(shown.split()[-1])]
    return f"{shown}\n… {len(text) - len(shown):,} more characters"


def short_name(servers: Collection[str], name: str) -> str:
    """Shorten each CLI's name for a tool to the form `tower.send`.

    For display only: similar names can collide.
    """
    for server in sorted(servers, key=len, reverse=True):
        for prefix in (f"mcp__{server}__", f"mcp_{server}_", f"{server}-"):
            if name.startswith(prefix):
                return f"{server}.{name.removeprefix(prefix)}"
    return name
