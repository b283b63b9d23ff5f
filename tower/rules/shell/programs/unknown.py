"""Programs that Tower does not know, which may be wrappers of ones that it does."""

import posixpath
import re

from tower.rules.shell import outward
from tower.rules.shell.analysis import UNKNOWN_PROGRAM, Doubt
from tower.rules.shell.call import ProgramCall
from tower.rules.shell.hosts import named_hosts
from tower.rules.shell.tables import build, names, network
from tower.rules.shell.tables.code import LANGUAGES
from tower.rules.shell.tables.outward import EVERYDAY, LISTINGS
from tower.rules.shell.tables.wrappers import SHELLS
from tower.rules.shell.words import computed

_ASKS = names("--version --help")
_WORTH_FOLLOWING = outward.CAN_TRANSFER | SHELLS | {*LANGUAGES, *build.LEAVES}
_TAKES_A_COMMAND = names("-c -x -- --command --run --exec")
_TAKES_PROSE = names("--title --message --body --description --reason --comment")
_NESTED_HELP = names("gh glab gcloud az helm terraform")


def only_describes(call: ProgramCall, *, is_known: bool) -> bool:
    """Whether it is asked for nothing but its version, its help, or a list of what is on this machine."""
    name, args = call.name, call.args
    has_subcommands = name in network.SERVICES or name in outward.CAN_TRANSFER
    if not args or (is_known and not has_subcommands and name not in outward.NETWORK_PROGRAMS):
        return False
    if len(args) == 1 and (args[0] in _ASKS or (is_known and args[0] == "-V")):
        return True
    if name in network.SERVICES and args in (["-v"], ["-h"], ["help"]):
        return True
    if has_subcommands and args[-1] == "--help" and len(args) <= 2 + (name in _NESTED_HELP):
        # These take a word that they do not know for the name of a script or a plug-in, and run it.
        runs_any = name in ("git", "cargo") or (name in build.MANAGERS and build.MANAGERS[name].scripts)
        return not runs_any and all(re.fullmatch(r"[a-z][a-z-]*", word) for word in args[:-1])
    is_listing = any(" ".join([name, *args[:count]]) in LISTINGS for count in (1, 2))
    return is_listing and not outward.names_a_place(args) and {"-H", "-out"}.isdisjoint(args)


def unknown(call: ProgramCall) -> None:
    doubt = call.doubt()
    why = UNKNOWN_PROGRAM + ", given a host or a remote" * (doubt is Doubt.NAMES_A_PLACE)
    call.outbound(why, named_hosts(call.args), doubt=doubt)
    call.read_any(call.args)
    with call.findings.guessing(call.name):
        follow_arguments(call)


def follow_arguments(call: ProgramCall) -> None:
    """Analyse what looks like a command among the arguments: `wrap git push`, `repeat 'curl …'`."""
    args = call.args
    for index, word in enumerate(args):
        before, rest = args[index - 1] if index else "", args[index + 1 :]
        text = word.partition("=")[2] if word.startswith("--") else word
        if " " in text.strip():
            if _is_a_command(text, before):
                call.shell(text)
        elif _starts_a_command(posixpath.basename(word), before, rest) and not computed(word):
            call.run([word, *rest])
            return


def _starts_a_command(name: str, before: str, rest: list[str]) -> bool:
    if name == "rm":
        return bool(rest) and rest[0].startswith("-")
    if name in EVERYDAY and name not in outward.CAN_TRANSFER:
        return name in network.NAMES and outward.names_a_place(rest)
    if name in outward.NETWORK_PROGRAMS:
        is_a_value = before.startswith("--") and before != "--" and not rest
        return not is_a_value
    return bool(rest) and name in _WORTH_FOLLOWING


def _is_a_command(text: str, before: str) -> bool:
    """Tell shell text from prose, such as the body of a comment."""
    if before in _TAKES_A_COMMAND:
        return outward.mentions_a_way_out(text)
    if before in _TAKES_PROSE:
        return False
    starts = {piece.split()[0] for piece in re.split(r"[;&|]", text) if piece.strip()} - EVERYDAY
    return "\n" not in text and bool(starts & (outward.NETWORK_PROGRAMS | outward.CAN_TRANSFER))
