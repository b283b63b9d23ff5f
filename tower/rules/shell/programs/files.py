"""Programs that list, show, search, copy and pack files."""

import posixpath
import re
from collections.abc import Collection
from itertools import takewhile

from tower.rules.shell import find_expressions
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.hosts import remote_host
from tower.rules.shell.options import Options
from tower.rules.shell.programs import changing
from tower.rules.shell.tables import local, names
from tower.rules.shell.tables.local import Operands
from tower.rules.shell.words import LISTED, UNKNOWN, computed

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")
_PLAIN_START = re.compile(r"(?:\^|\\b)?([\w /:=,'\"@#%&!~<>-]+)(\\?[*?{+])?")
"""The second group is a quantifier, which may make the last letter of the first optional."""
_CHOOSES_FILES = re.compile(r"-[gt]|--(?:inc|ig|gl|ty|exclude(?!-dir))")
_SIMPLE_GLOB = re.compile(r"[\w.*-]+")


def stays_local(call: ProgramCall, options: Options, runs: Collection[str]) -> None:
    """Treat the call as local, unless an option in `runs` is given or may be inside a computed word."""
    if option := options.any_of(runs):
        call.runs_another(option)
    elif runs and any(word.startswith(UNKNOWN) and not word.startswith(LISTED) for word in options.operands):
        call.build("a computed argument may be an option")
    else:
        call.local()


def grep(
    call: ProgramCall, valued: Collection[str] = local.GREP_VALUED, *, recursive: bool = False
) -> str | None:
    """Analyse a grep, and return the text that each matching line must contain, if that is known."""
    options = Options.parse(call.args, valued)
    stays_local(call, options, local.SEARCH_RUNS if recursive else ())
    patterns, files = options.values("-e", "--regexp"), options.operands
    if options.has("--files", "--type-list", "--version", "--help"):
        call.lists(files or ["."])
        return None
    if not patterns and not options.has("-f", "--file"):
        patterns, files = files[:1], files[1:]
    call.read(options.values("-f", "--file"))
    narrows = len(patterns) == 1 and not options.has(*local.SEARCH_WIDENS)
    pattern = _required_text(patterns[0]) if narrows else None
    recursive |= options.has("-r", "-R", "-d") or bool(options.any_of(("--recursive", "--directories")))
    if recursive or options.has("--dereference-recursive"):
        if files or call.name != "rg" or call.stdin is None:
            sees_dotfiles = call.name != "rg" or options.any_of(local.RIPGREP_SEES_DOTFILES)
            call.search(files, pattern, _included(options), dotfiles=bool(sees_dotfiles))
            call.lists(files or ["."])
    else:
        call.read(files, pattern)
    return pattern


def _required_text(pattern: str) -> str | None:
    """Return the literal prefix that every match of a regular expression contains, in any dialect."""
    start = _PLAIN_START.match(pattern)
    if start is None or computed(pattern) or "|" in pattern or "\n" in pattern:
        return None
    return (start[1][:-1] if start[2] else start[1]) or None


def _included(options: Options) -> str:
    """Return the glob that the name of every file searched must match."""
    match [(name, value) for name, value in options.given if _CHOOSES_FILES.match(name)]:
        case [("--include" | "-g" | "--glob", glob)] if _SIMPLE_GLOB.fullmatch(glob):
            return glob
    return "*"


def _grep(call: ProgramCall) -> None:
    grep(call)


def _ripgrep(call: ProgramCall) -> None:
    grep(call, local.RIPGREP_VALUED, recursive=True)


def _tool(call: ProgramCall) -> None:
    tool = local.TOOLS[call.name]
    options = Options.parse(call.args, names(f"{tool.valued} {tool.reads} {tool.writes}"))
    stays_local(call, options, names(tool.runs))
    call.read(options.values(*names(tool.reads)))
    call.write(options.values(*names(tool.writes)))
    changing.tool(call)
    match tool.operands:
        case Operands.LISTED:
            call.lists(options.operands or ["."])
        case Operands.READ:
            call.read(options.operands)
            call.read(value for name, value in options.given if name.startswith("--") and "file" in name)
        case Operands.WRITTEN:
            call.write(options.operands, is_removed=call.name in ("rm", "unlink"))
            call.remove(options.operands if call.name == "rm" else ())
        case Operands.CONVERTED:
            call.read(options.operands[:1])
            call.write(options.operands[1:])


def _find(call: ProgramCall) -> None:
    roots, expression = find_expressions.split(call.args)
    stays_local(call, Options([], roots), _FIND_RUNS)
    call.lists(roots, _only_names(expression))
    rest = iter(call.args)
    for word in rest:
        if word in _FIND_RUNS:
            command: list[str] = []
            for item in rest:
                if item == ";" or (item == "+" and command[-1:] == ["{}"]):
                    break
                command.append(item)
            call.run([item.replace("{}", LISTED) for item in command])
        elif word in _FIND_WRITES:
            call.write([next(rest, "")])
        elif word == "-delete":
            call.change([LISTED])


def _only_names(expression: list[str]) -> str:
    """Return the glob that every file `find` acts on must match, if its expression plainly begins with one."""
    tests = expression[2:] if expression[:1] in (["-type"], ["-maxdepth"]) else expression
    is_one_chain = {"-o", "-or", ","}.isdisjoint(expression) and not any(map(computed, expression))
    if is_one_chain and tests[:1] == ["-name"] and _SIMPLE_GLOB.fullmatch("".join(tests[1:2])):
        return tests[1]
    return "*"


def _fd(call: ProgramCall) -> None:
    runs = ("-x", "-X", "--exec", "--exec-batch")
    own = list(takewhile(lambda word: word not in runs, call.args))
    options = Options.parse(own, names("-e -t -d -E --extension --type --max-depth --exclude"))
    stays_local(call, options, runs)
    call.lists(options.operands[1:] or ["."])
    if command := call.args[len(own) + 1 :]:
        call.run([*(re.sub(r"\{[/.]*\}", LISTED, word) for word in command), LISTED])


def _copy(call: ProgramCall) -> None:
    """Handle a copy. `mv` and `ln` count too, since they give a file's contents a new name."""
    valued = names("-t -S --target-directory" + " -m -o -g" * (call.name == "install"))
    options = Options.parse(call.args, valued)
    stays_local(call, options, ["--strip-program"] if call.name == "install" else ())
    sources, targets = options.operands, options.values("-t", "--target-directory")
    if not targets and len(sources) > 1:
        sources, targets = sources[:-1], sources[-1:]
    if call.name == "mv" or options.has("-r", "-R", "-a", "--recursive", "--archive"):
        call.search(sources)
    if call.name == "mv":
        call.move(sources, targets)
    call.read(sources)
    call.write(targets)
    call.write(sources * (call.name == "mv"), is_removed=True)
    # A glob among the sources matches in their folder, so what it names in the target is not known.
    copies = [posixpath.basename(source).replace("*", UNKNOWN) for source in sources]
    for target in targets:
        # The target may be a folder, though nothing in the text says so.
        call.change(posixpath.join(target, name) for name in copies)
        if len(sources) > 1 or target.endswith(("/", ".")) or options.has("-t", "--target-directory"):
            call.write(posixpath.join(target, name) for name in copies)


def _diff(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-x -I -U -C -W --exclude --label"))
    call.local()
    call.read(options.operands + options.values("--from-file", "--to-file"))
    if options.has("-r", "--recursive"):
        call.search(options.operands)


def _apply_patch(call: ProgramCall) -> None:
    """Handle Codex's editor, which its models also call from the shell."""
    call.local()
    patch = "\n".join([*call.args, call.stdin or ""])
    call.write(re.findall(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", patch, re.MULTILINE))


def _dd(call: ProgramCall) -> None:
    call.local()
    call.read(word[3:] for word in call.args if word.startswith("if="))
    call.write(word[3:] for word in call.args if word.startswith("of="))


def _tar(call: ProgramCall) -> None:
    args = call.args
    if args and not args[0].startswith("-"):  # The old style: letters first, then their values in order.
        values = iter(args[1:])
        flags = [f"-{letter}" for letter in args[0]]
        pairs = [[flag, next(values, "")] if flag in local.TAR_VALUED else [flag] for flag in flags]
        args = [*(word for pair in pairs for word in pair), *values]
    options = Options.parse(args, local.TAR_VALUED)
    stays_local(call, options, local.TAR_RUNS)
    archives = options.values("-f", "--file")
    if hosts := [host for word in archives if not computed(word) and (host := remote_host(word))]:
        call.outbound("a remote archive", hosts)
    call.read(options.values("-T", "--files-from"))
    if options.has("-c", "-r", "-u", "--create", "--append", "--update"):
        call.write(archives)
        call.within(options.values("-C", "--directory")).search(options.operands)
    else:
        call.read(archives)
        if options.has("-x", "--extract", "--get") and not options.has("-O", "--to-stdout"):
            call.change(options.values("-C", "--directory") or ["."])


def _zip(call: ProgramCall) -> None:
    options = Options.parse(list(takewhile(lambda word: word != "-x", call.args)))
    stays_local(call, Options.parse(call.args), ("-T", "--unzip-command"))
    call.write(options.operands[:1])
    call.search(options.operands[1:])


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(local.TOOLS, _tool),
    **dict.fromkeys(names("grep egrep fgrep zgrep"), _grep),
    **dict.fromkeys(names("rg ag ack"), _ripgrep),
    **dict.fromkeys(names("cp mv ln install"), _copy),
    **dict.fromkeys(names("fd fdfind"), _fd),
    "apply_patch": _apply_patch,
    "dd": _dd,
    "diff": _diff,
    "find": _find,
    "tar": _tar,
    "zip": _zip,
}
