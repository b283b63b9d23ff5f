"""What a program is known to change besides the files that its handler says it writes."""

import re

from tower.rules.shell.analysis import GitCall
from tower.rules.shell.call import ProgramCall
from tower.rules.shell.options import Options
from tower.rules.shell.tables import git as table
from tower.rules.shell.tables import names
from tower.rules.shell.words import is_glob

_PATCHED = re.compile(r"^--- (?:a/)?([^\t\n]+).*\n\+\+\+ (?:b/)?([^\t\n]+)", re.MULTILINE)
_COMPRESSORS = names("gzip gunzip bzip2 bunzip2 xz unxz")
_ONLY_ASKS = names("--dry-run --help")
_VALUED = names("-m -F -b -B --message --file --author --date --source --pathspec-from-file --format --sort")


def tool(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-d --directory") if call.name in ("patch", "unzip") else ())
    if call.name == "mkdir":
        call.change(Options.parse(call.args, ["-m"]).operands)
    elif call.name in ("chmod", "chown", "chgrp"):
        is_dashed = any(re.fullmatch(r"-[rwx]+", word) for word in call.args)  # As in `chmod -x`.
        call.change(options.operands[0 if is_dashed else 1 :])
    elif call.name in _COMPRESSORS and not options.has("-c", "-l", "-t", "--stdout", "--list", "--test"):
        call.change(options.operands)
    elif call.name == "unzip" and not options.has("-l", "-p", "-t", "-v", "-c", "-Z"):
        call.change(options.values("-d") or ["."])
    elif call.name == "patch":
        options = Options.parse(call.args, names("-d -p -i -o --directory --input --output"))
        if not options.has("-o", "--output", *_ONLY_ASKS):
            inside = call.within(options.values("-d", "--directory"))
            inside.change(options.operands[:1] or _patched(call) or ["."])


def git(call: ProgramCall) -> None:
    name, options = call.name.removeprefix("git "), Options.parse(call.args, _VALUED)
    if options.has("-h", *_ONLY_ASKS) or (name in table.DRY_WITH_N and options.has("-n")):
        return
    operands, changes = options.operands, _changes_the_repository(name, options)
    if name == "init":
        call.change(operands or ["."])
    elif name == "clone":
        call.change(Options.parse(call.args, table.REMOTE_VALUED).operands[1:] or ["."])
    elif name == "worktree" and operands[:1] in (["add"], ["remove"], ["move"]):
        call.change(operands[1:2])
    elif changes:
        call.change(["."])
        if name == "apply" and not options.has("--cached"):
            call.change(_patched(call))
        elif name == "checkout":
            call.change(operands)
    if changes and not is_glob(folder := call.scope.folders[0]):
        call.findings.git_calls.append(GitCall(folder, name, tuple(call.args)))


def _changes_the_repository(name: str, options: Options) -> bool:
    action = "".join(options.operands[:1])
    match name:
        case "apply":
            return options.has("--apply") or not options.has("--check", "--stat", "--numstat", "--summary")
        case "checkout-index":
            return not options.has("--prefix")
        case "stash":
            return action not in ("list", "show", "create")
        case "branch" | "tag":
            return bool(options.operands) and not options.has(*table.LISTS_REFS)
        case "config":
            if options.has("--global", "--system", "-f", "--file") or action in ("get", "list"):
                return False
            asks = any(option.startswith("--get") for option, _ in options.given)
            return not asks and (len(options.operands) > 1 or options.has(*table.CHANGES_SETTINGS))
    return name in table.CHANGING or action in table.CHANGING_ACTIONS.get(name, ())


def _patched(call: ProgramCall) -> list[str]:
    """The files of a patch that is part of the command."""
    return [path for pair in _PATCHED.findall(call.stdin or "") for path in pair]
