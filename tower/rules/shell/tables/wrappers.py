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
