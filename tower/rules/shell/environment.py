"""Assignments that change which program runs, or where it connects."""

import re

from tower.rules.shell import outward
from tower.rules.shell.analysis import UNNAMED, Doubt
from tower.rules.shell.call import ProgramCall
from tower.rules.shell.hosts import host
from tower.rules.shell.tables import variables
from tower.rules.shell.words import UNKNOWN, computed

_SUBSCRIPT = re.compile(r"\w\[[^][]*(\$\(|`)")


def check(call: ProgramCall, name: str, value: str) -> None:
    """Check `name=value`, set for this call or for the rest of the command."""
    setting = call.named(f"{name}=", [value])
    call.mention([value])
    check_subscripts(setting)
    if computed(name):
        call.findings.unknown("it sets a computed variable")
    elif name == "IFS" and call.name == "read":
        return
    elif name in variables.COMMANDS:
        if value not in variables.HARMLESS_COMMANDS:
            setting.outbound(
                f"{name} can run another program", [UNNAMED], doubt=_doubt(name, value), is_opaque=True
            )
    elif variables.DESTINATIONS.fullmatch(name):
        if value:
            setting.outbound("it changes where programs connect", [host(value)])
    elif variables.DANGEROUS.fullmatch(name) and not variables.HARMLESS.fullmatch(f"{name}={value}"):
        setting.outbound(
            f"a changed {name}", [UNNAMED], doubt=_doubt(name, value), is_opaque=not name.endswith("PATH")
        )
    elif variables.FILES.fullmatch(name):
        call.read([value])


def _doubt(name: str, value: str) -> Doubt | None:
    """Choosing which local program or library runs is no more than a build can do."""
    if not variables.CHOOSE_LOCAL_CODE.fullmatch(name):
        return None
    is_a_path = name.endswith(("PATH", "HOME"))
    return Doubt.TRANSFERS if not is_a_path and outward.mentions_a_way_out(value) else Doubt.NO_SIGN


def matters(name: str) -> bool:
    patterns = (variables.DESTINATIONS, variables.DANGEROUS)
    return name in variables.COMMANDS or any(pattern.fullmatch(name) for pattern in patterns)


def check_arithmetic(call: ProgramCall) -> None:
    for name in re.findall(r"\b(\w++)\s*=(?!=)", " ".join(call.args)):
        check(call, name, UNKNOWN)


def check_subscripts(call: ProgramCall) -> None:
    """Check array subscripts for substitutions.

    Bash runs a substitution in an array's subscript, even a quoted one, when it evaluates the name.
    """
    if any(_SUBSCRIPT.search(word) for word in call.args):
        call.findings.unknown("a subscript that can run a program")
