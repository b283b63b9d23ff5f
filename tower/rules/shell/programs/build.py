"""Build tools, which run the project's code, and Tower's own command."""

from tower.rules.shell import environment
from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.hosts import hosts_in
from tower.rules.shell.options import Options
from tower.rules.shell.tables import build, names, network

_NETWORK_PROGRAMS = frozenset(network.CLIENTS) - names("http https host links")


def project_code(call: ProgramCall) -> None:
    """Handle a program that runs project code.

    It is trusted as the project is, and may read any file argument.
    """
    call.build()
    call.read_any(word for word in call.args if word != ".")


def _tool(call: ProgramCall) -> None:
    project_code(call)
    words = {word.partition("=")[0] for word in call.args}
    stays = f"{' '.join([call.name, *call.args])} ".startswith(build.STAYS)
    if not stays and (leaves := words & names(build.LEAVES.get(call.name, ""))):
        call.named(f"{call.name} {min(leaves)}").outbound("it can leave the project", hosts_in(call.args))
    elif call.name in build.TASK_RUNNERS:
        call.note_sending()
    if call.name in ("make", "gmake"):
        _make(call)
    elif call.name == "coverage" and call.args[:1] == ["run"]:
        options = Options.parse(call.args[1:], names("--source --omit --include --rcfile"), in_front=True)
        call.run(["python", *["-m"] * options.has("-m"), *options.operands])
    if (switches := build.FORMATTERS.get(call.name)) is not None:
        is_asked = words & names(switches) if switches else "-c" not in words
        rewrites = is_asked and not words & build.FORMATTER_CHECKS
        operands = Options.parse(call.args, build.FORMATTER_VALUED).operands if rewrites else []
        call.write(word for word in operands if word not in ("format", "check", "."))
        if (
            rewrites
            and set(operands) <= {"format", "check", "."}
            and (operands or switches)
            and not call.stdin
        ):
            call.change(["."])


def _make(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-C -f -E --directory --file --makefile"))
    inside = call.within(options.values("-C", "--directory"))
    if options.any_of(["-E", "--eval"]):
        call.runs_another("--eval")
    makefiles = options.values("-f", "--file", "--makefile")
    for path in makefiles or ["Makefile"] * options.has("-C", "--directory"):
        inside.script(path)
    for word in options.operands:
        name, equals, value = word.partition("=")
        if "$(" in word or "${" in word or name.endswith("!") or _NETWORK_PROGRAMS & set(value.split()):
            call.outbound("a variable can run another program", [UNNAMED], is_opaque=True)
        elif equals:
            environment.check(call, name.rstrip(":+?"), value)


def _tower(call: ProgramCall) -> None:
    """Handle `tower` itself. The engine's API checks its requests."""
    if "mcp" in call.args and call.args[0] != "call":
        call.named("tower mcp").outbound("it starts or contacts a factory's MCP servers", [UNNAMED])
    call.local()
    call.read(word[1:] for word in call.args if word.startswith("@"))


HANDLERS: dict[str, Handler] = {**dict.fromkeys(build.TOOLS, _tool), "tower": _tower}
