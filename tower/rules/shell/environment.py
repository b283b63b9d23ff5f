"""Assignments that change which program runs, or where it connects."""

import re

from tower.rules.shell.analysis import UNNAMED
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
            setting.runs_another(name)
    elif variables.DESTINATIONS.fullmatch(name):
        if value:
            setting.outbound("it changes where programs connect", [host(value)])
    elif variables.DANGEROUS.fullmatch(name) and not variables.HARMLESS.fullmatch(f"{name}={value}"):
        setting.outbound(f"a changed {name}", [UNNAMED], is_opaque=not name.endswith("PATH"))
    elif variables.FILES.fullmatch(name):
        call.read([value])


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
