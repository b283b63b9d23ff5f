"""Programs that run another program, which is analysed instead."""

from dataclasses import replace

from tower.rules.shell import environment
from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.options import Options
from tower.rules.shell.tables import names
from tower.rules.shell.tables.wrappers import SHELLS, WRAPPERS
from tower.rules.shell.words import LISTED, LOOSE, UNKNOWN, splits


def _wrapper(call: ProgramCall) -> None:
    wrapper = WRAPPERS[call.name]
    options = Options.parse(call.args, names(wrapper.valued), in_front=True)
    known = names(f"{wrapper.flags} {wrapper.valued} --help --version")
    own = [value for _, value in options.given] + options.operands[: wrapper.skips]
    if any(name not in known for name, _ in options.given) or any(map(splits, own)):
        call.findings.unknown(f"an argument of {call.name} that is not understood")
        call.read_any(call.args)
    command = options.operands[wrapper.skips :]
    match call.name:
        case "command" if options.has("-v", "-V"):
            call.local()
        case "env" | "sudo" | "time":
            _with_environment(call, options)
        case "watch" if not options.has("-x"):
            call.shell(" ".join(command))
        case "xargs":
            _xargs(call, options)
        case _:
            call.run(command)


def _with_environment(call: ProgramCall, options: Options) -> None:
    command = options.operands
    call = call.within(options.values("-C", "--chdir"))
    if call.name == "env" and (texts := options.values("-S", "--split-string")):
        call.runs_another("-S")
        call.shell(" ".join(texts + command))
        return
    count = next((index for index, word in enumerate(command) if "=" not in word), len(command))
    for word in command[:count]:
        name, _, value = word.partition("=")
        environment.check(call, UNKNOWN if splits(word) else name, value)
        call.scope.variables[name] = (value,)
    call.run(command[count:])


def _xargs(call: ProgramCall, options: Options) -> None:
    command = options.operands or ["echo"]
    call.read(options.values("-a", "--arg-file"))
    if call.stdin and call.stdin != UNKNOWN:
        call.lists(call.stdin.split())
    inner = replace(call, stdin=None)
    if marks := options.values("-I", "-i", "--replace"):
        mark = marks[-1] or "{}"
        inner.run([word.replace(mark, LISTED) for word in command])
    else:
        inner.run([*command, LISTED + LOOSE])


def _shell(call: ProgramCall) -> None:
    args = ["-" + word[1:] if word.startswith("+") else word for word in call.args]
    options = Options.parse(args, names("-o -O --rcfile --init-file"), in_front=True)
    operands = options.operands
    for path in options.values("--rcfile", "--init-file"):
        call.script(path)
    if options.has("--version", "--help"):
        call.local()
    elif options.has("-c"):
        call.shell(operands[0] if operands else UNKNOWN)
        call.read_any(operands[1:])
    elif operands and operands[0] != "-" and not options.has("-s"):
        call.script(operands[0])
        call.read_any(operands)
    elif call.stdin is None or call.stdin == UNKNOWN:
        call.outbound("a shell that runs its input", [UNNAMED], is_opaque=True)
    else:
        replace(call, stdin=UNKNOWN).shell(call.stdin)


HANDLERS: dict[str, Handler] = {**dict.fromkeys(WRAPPERS, _wrapper), **dict.fromkeys(SHELLS, _shell)}
