"""The shell's own commands that change its state or run text."""

from tower.rules.shell import environment
from tower.rules.shell.analysis import Doubt
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.options import Options
from tower.rules.shell.tables import names
from tower.rules.shell.words import LISTED, UNKNOWN


def _cd(call: ProgramCall) -> None:
    call.local()
    operands = Options.parse(call.args).operands
    if call.name == "popd" or operands == ["-"]:
        call.scope.folders = call.scope.left
    else:
        call.scope.enter(operands[0] if operands else "~")


def _eval(call: ProgramCall) -> None:
    """Analyse the text of an `eval` too, so that a grant for `eval` does not cover what it runs."""
    call.outbound("it runs text as a command", doubt=Doubt.NO_SIGN)
    call.shell(" ".join(call.args))


def _trap(call: ProgramCall) -> None:
    operands = Options.parse(call.args).operands
    call.local()
    if len(operands) > 1 and operands[0] != "-":
        call.shell(operands[0])


def _rebinds(call: ProgramCall) -> None:
    if any("=" in word or UNKNOWN in word for word in call.args) or Options.parse(call.args).has("-p", "-f"):
        call.runs_another(call.name)
    else:
        call.local()


def _source(call: ProgramCall) -> None:
    for path in call.args[:1]:
        call.script(path)
    call.read_any(call.args)
    call.scope.doubt(call.scope.variables)


def _declare(call: ProgramCall) -> None:
    """Handle quoted and computed assignments, which arrive as words. The walker handles plain ones."""
    call.local()
    environment.check_subscripts(call)
    options = Options.parse(call.args)
    if options.has("-n") and call.name != "export":
        call.findings.unknown("a variable that stands for another")
    for word in options.operands:
        name, equals, value = word.partition("=")
        if equals or UNKNOWN in name:
            _assign(call, name.removesuffix("+"), value)
    if options.has("-l", "-u", "-i"):
        call.scope.doubt(call.scope.variables)


def _unset(call: ProgramCall) -> None:
    call.local()
    environment.check_subscripts(call)
    call.scope.doubt(call.args)
    call.scope.functions -= set(call.args)
    if "PATH" in call.args:
        environment.check(call, "PATH", "")


def _read(call: ProgramCall) -> None:
    valued = "-a -d -i -n -N -p -t -u" if call.name == "read" else "-C -c -d -n -O -s -u"
    options = Options.parse(call.args, names(valued))
    environment.check_subscripts(call)
    if options.has("-C"):
        call.runs_another("-C")
    else:
        call.local()
    for name in options.operands + options.values("-a"):
        _assign(call, name, LISTED if call.findings.listed else UNKNOWN)


def _printf(call: ProgramCall) -> None:
    options = Options.parse(call.args, ["-v"], in_front=True)
    call.local()
    call.lists(options.operands[1:] or options.operands)
    for name in options.values("-v"):
        environment.check_subscripts(call)
        _assign(call, name, UNKNOWN)


def _test(call: ProgramCall) -> None:
    call.local()
    environment.check_subscripts(call)


def _let(call: ProgramCall) -> None:
    _test(call)
    environment.check_arithmetic(call)


def _assign(call: ProgramCall, name: str, value: str) -> None:
    name = name.partition("[")[0]
    environment.check(call, name, value)
    call.scope.variables[name] = (value,)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(names("cd pushd popd"), _cd),
    **dict.fromkeys(names("alias hash enable"), _rebinds),
    **dict.fromkeys(names("source ."), _source),
    **dict.fromkeys(names("export declare typeset local readonly"), _declare),
    **dict.fromkeys(names("read mapfile readarray"), _read),
    **dict.fromkeys(names("test [ getopts unalias deactivate"), _test),
    "eval": _eval,
    "let": _let,
    "printf": _printf,
    "trap": _trap,
    "unset": _unset,
}
