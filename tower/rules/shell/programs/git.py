"""git, which is local until it talks to a remote or is told to run a program."""

from tower.rules.shell.analysis import UNNAMED
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.destructive.git import note as note_harm
from tower.rules.shell.hosts import named_hosts, remote_host
from tower.rules.shell.options import Options
from tower.rules.shell.programs import changing, files
from tower.rules.shell.tables import git as table
from tower.rules.shell.tables import names
from tower.rules.shell.tables.variables import HARMLESS_COMMANDS
from tower.rules.shell.words import computed, splits

_SOME_REMOTE = "remote:default"
_WRITERS = ("git rm", "git restore")


def _git(call: ProgramCall) -> None:
    options = Options.parse(call.args, table.GLOBAL_VALUED, in_front=True)
    call = call.within(options.values("-C", "--work-tree"))
    for setting in options.values("-c"):
        key, _, value = setting.partition("=")
        _setting(call.named("git -c"), key, value)
    if options.has("--config-env") or any(options.values("--exec-path")):
        call.runs_another("an option")
    if not options.operands:
        call.local()
        return
    name, *args = options.operands
    if computed(name):
        call.findings.unknown("a computed git command")
        call.read_any(args)
        return
    call = call.named(f"git {name}", args)
    call.mention(args)
    if hooks := table.HOOKS.get(name):
        repositories = options.values("--git-dir") or ["."]
        call.findings.hooks += [(folder, hooks) for folder in call.paths(repositories)]
    if option := Options.parse(args, table.VALUED).any_of(table.RUNS | table.RUNS_FOR.get(name, set())):
        call.runs_another(option)
    untracked = table.UNTRACKED | table.UNTRACKED_FOR.get(name, set())
    call.findings.past_the_index |= bool(Options.parse(args, table.VALUED).any_of(untracked))
    changing.git(call)
    note_harm(call, options)
    _SUBCOMMANDS.get(name, _unknown)(call)


def _setting(call: ProgramCall, key: str, value: str) -> None:
    switched_off = table.COMMAND_SETTINGS.fullmatch(key) and value in HARMLESS_COMMANDS
    if key.lower() == "core.hookspath":
        call.build("it chooses the hooks to run")
    elif splits(value) or not (switched_off or table.HARMLESS_SETTINGS.fullmatch(key)):
        call.runs_another("the setting")


def _parse(call: ProgramCall) -> Options:
    options = Options.parse(call.args, table.VALUED - {"-n"})
    call.local()
    call.read(options.values("-F", "--file", "--contents", "--pathspec-from-file"))
    call.write(options.values("--output"))
    return options


def _quiet(call: ProgramCall) -> None:
    options = _parse(call)
    call.lists(["."])
    if call.name in _WRITERS and not options.has("--cached", "--staged", "-n", "--dry-run"):
        call.write(options.operands)
        call.remove(options.operands if call.name == "git rm" else ())
    elif call.name == "git checkout" and "--" in call.args:
        call.write(call.args[call.args.index("--") + 1 :])
    if options.has("-p", "--patch") or (call.name == "git status" and options.has("-v", "--verbose")):
        call.search_checkout()


def _move(call: ProgramCall) -> None:
    operands = _parse(call).operands
    call.search(operands[:-1])
    call.write(operands)
    call.move(operands[:-1], operands[-1:])


def _reading(call: ProgramCall) -> None:
    call.read_any(_parse(call).operands)


def _showing(call: ProgramCall) -> None:
    options = _parse(call)
    call.lists(["."])
    blobs = [word for word in options.operands if ":" in word]
    call.read(word.rpartition(":")[2] for word in blobs)
    summary = options.has(*table.SUMMARIES) or call.name.removeprefix("git ") in table.HISTORY
    if (summary and not options.has(*table.PATCHES)) or (blobs and blobs == options.operands):
        return
    # Before `--` a word may be a revision or a path, so the whole folder may show.
    chosen = call.args[call.args.index("--") + 1 :] if "--" in call.args else []
    call.read(word for word in options.operands if word not in blobs and word != ".")
    if folders := options.operands if options.has("--no-index") else [w for w in chosen if w not in blobs]:
        call.search(folders)
    else:
        call.search_checkout()


def _grep(call: ProgramCall) -> None:
    pattern = files.grep(call, recursive=True)
    if "--" not in call.args:  # What looks like a folder may be a revision.
        call.search([], pattern)


def _config(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-f --file --type --default --blob"))
    operands = options.operands[1:] if options.operands[:1] == ["set"] else options.operands
    call.local()
    call.read(options.values("-f", "--file"))
    asks = options.has("--get", "--get-all", "--get-regexp", "--unset", "--unset-all")
    if options.has("-e", "--edit") or operands[:1] == ["edit"] or any(map(splits, operands)):
        call.runs_another("the setting")
    elif len(operands) > 1 and not asks and operands[0] not in ("get", "unset", "list"):
        _setting(call, operands[0], operands[1])


def _transfer(call: ProgramCall) -> None:
    options = Options.parse(call.args, table.REMOTE_VALUED)
    remotes = options.operands if options.has("--multiple") else options.operands[:1]
    hosts = [_remote(word) for word in options.values("--repo") + remotes]
    everywhere = options.any_of(["--recurse-submodules", "--recursive"]) or (
        options.has("--all") and call.name != "git push"
    )
    if everywhere or any(splits(value) for _, value in options.given):
        hosts.append(UNNAMED)
    call.outbound("it talks to a remote", hosts or [_SOME_REMOTE])


def _remote(word: str) -> str:
    return remote_host(word) or (UNNAMED if computed(word) else f"remote:{word}")


def _remotes(call: ProgramCall) -> None:
    """Treat changing a remote's URL as outbound, since a grant for its name would cover the new URL."""
    options = Options.parse(call.args, ["-t", "-m"])
    action, *rest = options.operands or ["get-url"]
    if action in ("get-url", "remove", "rm") or (action == "show" and (options.has("-n") or not rest)):
        call.local()
    elif action in ("add", "set-url", "rename"):
        call.outbound("it changes where a remote leads", map(_remote, rest[1:]))
    else:
        call.outbound("it talks to a remote", [_remote(word) for word in rest] or [UNNAMED])


def _bisect(call: ProgramCall) -> None:
    if call.args[:1] == ["run"]:
        call.run(call.args[1:])
    elif call.args[:1] in (["visualize"], ["view"]):
        _unknown(call)
    else:
        call.local()


def _submodule(call: ProgramCall) -> None:
    if Options.parse(call.args).operands[:1] in ([], ["status"], ["summary"]):
        call.local()
    else:
        hosts, runs = [*named_hosts(call.args), UNNAMED], "foreach" in call.args
        call.outbound("it can fetch submodules or run a program", hosts, is_opaque=runs)


def _unknown(call: ProgramCall) -> None:
    call.outbound(
        "a git command that may be an alias or use the network", named_hosts(call.args), is_opaque=True
    )
    call.read_any(call.args)


_SUBCOMMANDS: dict[str, Handler] = {
    **dict.fromkeys(table.QUIET, _quiet),
    **dict.fromkeys(table.SHOWING | table.HISTORY, _showing),
    **dict.fromkeys(table.READING, _reading),
    **dict.fromkeys(table.REMOTE, _transfer),
    "bisect": _bisect,
    "config": _config,
    "grep": _grep,
    "mv": _move,
    "remote": _remotes,
    "submodule": _submodule,
}

HANDLERS: dict[str, Handler] = {"git": _git}
