"""Programs whose job is to run another."""

from dataclasses import dataclass

from tower.rules.shell.tables import names


@dataclass(frozen=True)
class Wrapper:
    """The options of a wrapper.

    They are listed in full: after an unknown one, the command cannot be found.
    """

    flags: str = ""
    valued: str = ""
    skips: int = 0
    """Operands of its own, before the command."""


WRAPPERS = {
    "builtin": Wrapper(),
    "busybox": Wrapper(),
    "caffeinate": Wrapper("-d -i -m -s -u", "-t -w"),
    "chronic": Wrapper("-e -v"),
    "command": Wrapper("-p -v -V"),
    "doas": Wrapper("-n", "-u"),
    "env": Wrapper("-i -0 -v --ignore-environment --null", "-u -C -S --unset --chdir --split-string"),
    "exec": Wrapper("-c -l"),
    "flock": Wrapper("-n -s -x -u -o --nonblock", "-w -E --timeout", skips=1),
    "gtimeout": Wrapper("--foreground", "-k -s", skips=1),
    "ionice": Wrapper("-t", "-c -n"),
    "nice": Wrapper("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment"),
    "nohup": Wrapper(),
    "setsid": Wrapper("-c -f -w --fork --wait"),
    "stdbuf": Wrapper("", "-i -o -e --input --output --error"),
    "sudo": Wrapper("-E -H -n -k -S --preserve-env --non-interactive", "-u -g --user --group"),
    "taskset": Wrapper("-c", skips=1),
    "time": Wrapper("-p -v -l -a --verbose --portability", "-f -o --format --output"),
    "timeout": Wrapper("-v --foreground --preserve-status", "-k -s --kill-after --signal", skips=1),
    "unbuffer": Wrapper("-p"),
    "valgrind": Wrapper("-q -s --leak-check --tool --error-exitcode --track-origins --show-leak-kinds"),
    "watch": Wrapper("-d -t -g -e -c -b -x --differences --no-title", "-n --interval"),
    "xargs": Wrapper(
        "-0 -r -t -x -i --null --no-run-if-empty --verbose --replace",
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
    ),
    "xvfb-run": Wrapper("-a --auto-servernum", "-s -n --server-args"),
}

SHELLS = names("sh bash dash zsh ksh ash")


@dataclass(frozen=True)
class ToolManager:
    """A version manager or task runner. Any other subcommand is judged as an unknown program's."""

    local: str = ""
    tasks: str = ""
    """The subcommands that run one of the project's tasks; `*` if it needs none."""
    runs: str = ""
    """Those that run the command that follows; `*` if it needs none."""
    flags: str = ""
    valued: str = ""
    skips: int = 0
    after: str = "--"
    """The words after which the command starts."""
    needs_separator: bool = False
    reads: str = ""
    """The options that name a file of variables."""
    reads_unasked: str = ""


_SHOWS = "ls list current which where whereis version versions root prefix help"

TOOL_MANAGERS = {
    **dict.fromkeys(
        names("mise rtx"),
        ToolManager(f"{_SHOWS} activate", "run r tasks", "exec x", "-q", "-C --cd", needs_separator=True),
    ),
    **dict.fromkeys(
        names("pyenv rbenv nodenv goenv jenv"),
        ToolManager(f"{_SHOWS} init local shell rehash", runs="exec", after=""),
    ),
    **dict.fromkeys(
        names("conda mamba micromamba"),
        ToolManager(
            "activate deactivate", "", "run", "--no-capture-output", "-n -p --name --prefix", after=""
        ),
    ),
    **dict.fromkeys(names("poe mage doit mask run-s run-p npm-run-all"), ToolManager(tasks="*")),
    **dict.fromkeys(names("lerna moon pixi devbox rush"), ToolManager("list ls", "run")),
    "asdf": ToolManager("current which where version reshim help", runs="exec", after=""),
    "cross-env": ToolManager(runs="*", after=""),
    "direnv": ToolManager("status version", runs="exec", skips=1, after="", reads_unasked=".envrc"),
    "dotenv": ToolManager(
        runs="*", valued="-e -f", needs_separator=True, reads="-e -f", reads_unasked=".env"
    ),
    "fnm": ToolManager(f"{_SHOWS} env", runs="exec", valued="--using", after=""),
    "nvm": ToolManager(f"{_SHOWS} use", runs="exec", flags="--silent", skips=1, after=""),
    "rvm": ToolManager("list current use"),
    "sdk": ToolManager("current use home"),
    "volta": ToolManager(_SHOWS, runs="run", valued="--node --npm --yarn", after=""),
}
