"""Package managers, which build with some subcommands and talk to a registry with others."""

import re
from dataclasses import replace

from tower.rules.shell import inline
from tower.rules.shell.analysis import UNKNOWN_PROGRAM, UNNAMED, Doubt
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.hosts import host, named_hosts, remote_host
from tower.rules.shell.options import Options
from tower.rules.shell.programs import agents
from tower.rules.shell.programs.build import project_code
from tower.rules.shell.programs.interpreters import SCRIPT_SUFFIXES
from tower.rules.shell.programs.unknown import follow_arguments
from tower.rules.shell.tables import build, names, network, outward
from tower.rules.shell.tables.build import MANAGERS
from tower.rules.shell.tables.code import JAVASCRIPT, LANGUAGES
from tower.rules.shell.tables.wrappers import SHELLS
from tower.rules.shell.words import computed

_WHY = "it can talk to a package registry"
_NODE_TOOLS = build.TOOLS | names("tsx ts-node")
_PROGRAMS = network.NAMES | build.TOOLS | SHELLS | {*LANGUAGES, *MANAGERS}
_SAME_AS = {"i": "install", "ci": "install", "": "install"}
_INLINE = ("bun -e", "bun -p", "bun --eval", "bun --print", "deno eval")
_FOLDERS = ("-C", "--directory", "--prefix", "--cwd", "--dir")


def _manager(call: ProgramCall) -> None:
    manager = MANAGERS[call.name]
    if len(call.args) > 1 and f"{call.name} {call.args[0]}" in _INLINE and not call.args[1].startswith("-"):
        named = call.named(f"{call.name} {call.args[0]}")
        with call.findings.looking_into(named.name, named_hosts(call.args)):
            inline.judge(named, JAVASCRIPT, call.args[1])
        call.read_any(call.args[2:])
        return
    args = call.args[1:] if call.name == "cargo" and call.args[:1] and call.args[0][:1] == "+" else call.args
    options = Options.parse(args, names(manager.valued) | build.SOURCES, in_front=True)
    action, *rest = options.operands or [""]
    inner = call.within(options.values(*_FOLDERS)).named(f"{call.name} {action}".strip(), rest)
    if computed(action):
        call.findings.unknown(f"a computed {call.name} command")
    elif _leaves(options, manager.valued):
        _registry(inner.named(inner.name, args))
    elif not action and (options.has("--version", "-v", "-V", "--help", "-h") or call.name != "yarn"):
        call.local()
    elif action and inner.name in MANAGERS:
        _manager(inner)
    elif action in names(manager.runs):
        _run(inner, manager)
    elif action in names(manager.fetches):
        _fetch_and_run(inner)
    elif inner.name == "yarn workspace":
        _manager(inner.named("yarn", rest[1:]))
    elif manager.scripts and action == "run" and rest and not _reaches_out(inner):
        _project_script(inner.named(inner.name, rest[1:]), rest[0])
    elif action in names(f"{manager.local} {manager.build}") and not _reaches_out(inner):
        if action in names(manager.local):
            inner.local()
        else:
            project_code(inner)
            if action in ("run", "run-script", "task") and call.name in ("npm", "composer", "deno"):
                inner.note_sending()
            if inner.name in ("cargo fmt", "go fmt") and build.FORMATTER_CHECKS.isdisjoint(rest):
                inner.change(["."])
    elif manager.scripts and action and action not in build.NODE_REGISTRY | names(manager.build):
        _project_script(inner, action)
    elif call.name == "cargo" and action not in build.CARGO_REGISTRY:
        inner.outbound(UNKNOWN_PROGRAM, named_hosts(rest), doubt=call.doubt())
        inner.read_any(rest)
    else:
        _registry(inner.named(f"{call.name} {_SAME_AS.get(action, action)}", args))


def _leaves(options: Options, valued: str) -> bool:
    known = names(valued) | build.SWITCHES
    strange = any(name not in known for name, _ in options.given)
    return strange or options.has(*build.LEAVING_OPTIONS, *build.SOURCES)


def _reaches_out(call: ProgramCall) -> bool:
    """Whether the arguments make a normally local subcommand use the network."""
    own = call.args[: call.args.index("--")] if "--" in call.args else call.args
    given = {word.partition("=")[0] for word in own}
    match call.name:
        case "pip list" if "-o" in given or "-u" in given:
            return True
        case "bun run" if given & {"-e", "-p", "--eval", "--print", "-"}:
            return True
        case "npm pack":
            operands = Options.parse(
                own, names("-w -C --workspace --prefix --pack-destination --loglevel")
            ).operands
            return not all(word.startswith((".", "/", "~")) for word in operands)
        case "go env":
            return "-w" in given
        case "go run" | "go list":
            return "-u" in given or any(re.match(r"[\w-]+\.\w+/.*@", word) for word in own)
        case "deno run":
            return any(word.startswith(("http", "npm:", "jsr:")) or word == "-" for word in own)
    leaving = build.LEAVING_OPTIONS | {"--registry", "--index", "--index-url"}
    return bool(given & (leaving if call.name.startswith("cargo") else leaving - {"--config"}))


def _project_script(call: ProgramCall, script: str) -> None:
    """Handle a project script. If none has that name, the manager runs the program of that name."""
    if script.endswith(SCRIPT_SUFFIXES):
        call.script(script)
    elif script in _PROGRAMS:
        call.run([script, *call.args])
    elif script in outward.PROGRAMS:
        call.named(script).note_sending()
    else:
        call.named(call.name.removesuffix(f" {script}"), [script]).note_sending()
    project_code(call)


def _run(call: ProgramCall, manager: build.Manager) -> None:
    options = Options.parse(call.args, names(manager.valued) | build.SOURCES, in_front=True)
    call.build()
    call.read(options.values("--env-file"))
    if _leaves(options, manager.valued) or options.has("-w"):
        _registry(call)
    command = options.operands
    if options.has("-m", "--module"):
        command = ["python", "-m", *command]
    elif command and (command[0].endswith(".py") or command[0] == "-"):
        command = ["python", *command]
    if command:
        replace(call, in_project=True).within(options.values(*_FOLDERS)).run(command)


def _fetch_and_run(call: ProgramCall) -> None:
    """Handle a download-and-run command. A known tool with no version counts as the project's own copy."""
    options = Options.parse(call.args, names("-p -c -w --package --call") | build.SOURCES, in_front=True)
    command = options.operands
    if command and command[0] in _NODE_TOOLS and not _leaves(options, "-w"):
        call.run(command)
    elif (
        command
        and options.has("--no-install")
        and _may_be_installed(call.named(command[0], command[1:]))
        and not _leaves(options, "")
    ):
        with call.findings.looking_into(call.name, named_hosts(call.args)):
            replace(call, in_project=True).run(command)
    else:
        _registry(call)
        if command and command[0] in network.NAMES - network.AGENTS:
            call.run(command)
        elif command and not _leaves(options, "") and _may_be_installed(call.named(command[0], command[1:])):
            call.amend(package_program=f"{call.scope.folders[0]}/{command[0]}")
            with call.findings.guessing(call.name):
                follow_arguments(call.named(call.name, command))


def _may_be_installed(call: ProgramCall) -> bool:
    return re.fullmatch(r"\w[\w.-]*", call.name) is not None and call.doubt() is Doubt.NO_SIGN


def _registry(call: ProgramCall) -> None:
    # To npm and similar tools, -f and -i are switches.
    sources = build.SOURCES if call.name.startswith(("pip", "uv")) else build.SOURCES - {"-f", "-i"}
    options = Options.parse(call.args, sources)
    hosts = named_hosts(call.args)
    hosts += [
        host(value) for value in options.values(*sources) if "://" not in value and value[:1] not in "./"
    ]
    for word in options.operands:
        if "://" in word or computed(word):
            continue
        if call.name.startswith("go ") and re.match(r"[\w-]+(\.[\w-]+)+/", word):
            hosts.append(host(word))
        elif re.match(r"(git@|github:|gitlab:|bitbucket:)", word):
            hosts.append((remote_host(word) if "@" in word else None) or UNNAMED)
    if call.name in build.LAUNCHERS:
        agents.fetched(call)
    call.outbound(_WHY, hosts)
    call.read_any(word for word in call.args if word != ".")


HANDLERS: dict[str, Handler] = {
    **{name: _manager for name in MANAGERS if " " not in name},
    **dict.fromkeys(names("npx bunx pnpx"), _fetch_and_run),
    "uvx": _registry,
}
