"""Python, Node and similar interpreters, given a script, a module or inline code."""

import re

from tower.rules.shell import inline
from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.hosts import named_hosts
from tower.rules.shell.options import Options
from tower.rules.shell.programs import agents
from tower.rules.shell.programs.build import project_code
from tower.rules.shell.tables import build, code, names, network
from tower.rules.shell.words import UNKNOWN, computed

SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx")
_ASKS = ("--version", "-V", "-v", "--help", "-h")
_PRELOADS = ("-r", "-M", "-m", "--require", "--import", "--loader", "--experimental-loader")


def _python(call: ProgramCall) -> None:
    # Whatever follows the value of -c or -m belongs to the code, even if it looks like an option.
    end = next((i for i, word in enumerate(call.args) if re.match(r"-[bBdEiIOPqsSuvx]*[cm]", word)), None)
    args = call.args
    if end is not None and not Options.parse(args[:end], ["-W", "-X"], in_front=True).operands:
        end += 2 if re.fullmatch(r"-[bBdEiIOPqsSuvx]*[cm]", args[end]) else 1
        args = [*args[:end], "--", *args[end:]]
    options = Options.parse(args, names("-c -m -W -X"), in_front=True)
    if options.has("-i") and call.stdin is not None:
        inline.judge(call.named("python -"), code.PYTHON, call.stdin)
    if modules := options.values("-m"):
        _module(call, modules[0], options.operands)
    else:
        _interpret(call, options)


def _module(call: ProgramCall, module: str, args: list[str]) -> None:
    package = module.partition(".")[0]
    named = call.named(f"python -m {module}", args)
    if computed(module):
        call.findings.unknown("a computed module")
    elif package in code.PYTHON_PROGRAMS or module in build.TOOLS:
        call.run([package, *args])
    elif package in code.PYTHON_RUNNERS:
        options = Options.parse(args, names("-o -s -c"), in_front=True)
        if options.has("-c"):
            named.runs_another("-c")
        call.run(["python", *["-m"] * (options.has("-m") or package == "runpy"), *options.operands])
    elif package == "timeit":
        inline.judge(named, code.PYTHON, "\n".join(args))
    elif package in code.PYTHON.networking | code.PYTHON_NETWORK_MODULES | network.NAMES | {
        "httpie",
        "awscli",
    }:
        named.outbound("a module that uses the network", [*named_hosts(args), UNNAMED])
        named.read_any(args)
    else:
        project_code(named)


def _other(call: ProgramCall) -> None:
    language = code.LANGUAGES[call.name]
    args = call.args
    if language is code.JAVASCRIPT:
        args = ["-p" if word == "-pe" else word for word in args]
    else:  # The suffix of -i is not a run of options.
        args = [re.sub(r"^(-\w*i)[.~]\w*$", r"\1", word) for word in args]
    options = Options.parse(args, names(f"{language.inline} {language.valued}"), in_front=True)
    call.read(options.values("--env-file"))
    for preload in options.values(*_PRELOADS):
        if preload.startswith((".", "/")):
            call.script(preload)
        else:
            inline.judge(call, language, preload)
    if options.has("-i") and language is not code.JAVASCRIPT:
        call.write(options.operands)
    if options.has("--test", "--run") and not options.has(*names(language.inline)):
        project_code(call)
    else:
        _interpret(call, options)


def _interpret(call: ProgramCall, options: Options) -> None:
    language = code.LANGUAGES[call.name]
    switches = language.inline.split()
    call.read_any(options.operands)
    if texts := options.values(*switches):
        # After `-p -e`, the code is the first operand.
        texts += options.operands[:1] if texts[0] in switches else []
        inline.judge(call.named(f"{call.name} {switches[0]}"), language, "\n".join(texts))
    elif options.operands and options.operands[0] != "-":
        agents.installed(call, options.operands[0])
        call.script(options.operands[0])
        # After an option that is new to the table, what looks like the script may be its value.
        if options.given and language is not code.PYTHON and set(switches) & set(options.operands):
            inline.judge(call, language, "\n".join(options.operands))
    elif options.has(*_ASKS) and (call.stdin is None or not (language is code.PYTHON and options.has("-v"))):
        call.local()
    else:
        inline.judge(call.named(f"{call.name} -"), language, UNKNOWN if call.stdin is None else call.stdin)


def _sqlite(call: ProgramCall) -> None:
    call.read_any(call.args)
    inline.judge(call, code.SQLITE, "\n".join([*call.args, call.stdin or ""]))


HANDLERS: dict[str, Handler] = {
    **{name: _python if language is code.PYTHON else _other for name, language in code.LANGUAGES.items()},
    "sqlite3": _sqlite,
}
