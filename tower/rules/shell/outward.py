"""Whether words or text point off the machine: at a host, a remote, or a program that reaches one."""

import posixpath
import re
from collections.abc import Sequence

from tower.rules.shell.hosts import hosts_in
from tower.rules.shell.tables import names, network, outward
from tower.rules.shell.tables.build import MANAGERS

NETWORK_PROGRAMS = network.NAMES | outward.PROGRAMS | names("npx bunx pnpx uvx")
CAN_TRANSFER = frozenset(MANAGERS) | {"git"}
"""These reach the network with some of their subcommands."""
_TRANSFERS = outward.VERBS | outward.WHOLE_VERBS | names("add get i ci dlx remote ls-remote submodule")
_ADDRESS = re.compile(
    rf"""(?:[\w.+-]+@)?(?:(?:[\w-]+\.)+(?:{"|".join(sorted(outward.DOMAINS))})|\d+(?:\.\d+){{3}})(?:[:/]\S*)?
    |[\w.-]+@[a-z][\w.-]*:\S*|[a-z][\w-]*:(?:\d{{4,5}}(?:/\S*)?|[/~]\S*)|\[[\da-f:]+\](?::\d+)?""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_ADDRESS = 2048


def names_a_place(args: Sequence[str]) -> bool:
    """Whether any argument is a URL, a host or a remote."""
    for word in args:
        option, _, value = word.partition("=")
        if option in outward.OPTIONS or word in outward.REMOTES:
            return True
        if any(_ADDRESS.fullmatch(piece[:_LONGEST_ADDRESS]) for piece in (word, value)):
            return True
    return bool(hosts_in(args))


def asks_for_a_transfer(name: str, args: Sequence[str]) -> bool:
    """Whether the program is a cloud's, or its name or subcommand is a word such as `push` or `deploy`."""
    name = posixpath.basename(name)
    subcommands = [word for word in args if not word.startswith("-")][:2]
    plain = {word for word in (name, *subcommands) if re.fullmatch(r"[\w:-]+", word)}
    pieces = {piece for word in plain for piece in re.split("[:_-]", word)}
    return name in NETWORK_PROGRAMS or bool(pieces & outward.VERBS or plain & outward.WHOLE_VERBS)


def sending_command(name: str, args: Sequence[str]) -> str | None:
    """What to call a project's program or task if its words say that it sends: `doctl`, `make deploy`."""
    program = posixpath.basename(name)
    if program in outward.PROGRAMS - outward.EVERYDAY:
        return name
    words = [program, *[word for word in args if not word.startswith("-")][:2]]
    for index, word in enumerate(words):
        pieces = [piece.lower() for piece in re.findall(r"[A-Z]?[a-z]+", word)]
        if not outward.REHEARSALS.isdisjoint(pieces):
            break
        is_a_task = re.fullmatch(r"[\w:-]+", word)
        if pieces and pieces[0] in outward.SENDING_VERBS and (is_a_task or not index):
            return f"{name} {word}" if index else name
    return None


def mentions_a_way_out(text: str) -> bool:
    """Whether code or a value holds a URL, or the words of a command that would be outbound."""
    words = set(re.findall(r"\w[\w-]*", text))
    transfers = words & CAN_TRANSFER and words & _TRANSFERS
    return bool(transfers or (words - outward.EVERYDAY) & NETWORK_PROGRAMS or hosts_in([text]))
