"""Decides whether a prompt may offer "always allow this program"."""

import re

from tower.factory.model import Label, TaintPolicy
from tower.rules.calls import BUILD, SHELL
from tower.rules.gate import Held, Passed, Use, judge
from tower.rules.shell.analysis import UNKNOWN_PROGRAM
from tower.rules.shell.tables import names

_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,63}", re.ASCII)
_VERSION = re.compile(r"-?[\d.]+$")
_RUN_ANYTHING = names("""
    bb clisp clj clojure csh dart elixir elvish erl escript expect fish ghci groovy guile iex ipython irb jruby
    jshell julia jupyter kotlin luajit mksh nu ocaml octave osascript powershell pwsh qjs r racket raku rscript
    runghc runhaskell sbcl scala swipl tclsh tcsh wish xonsh emacs ex nvim vi vim gdb lldb
    at batch bwrap chroot chrt crontab entr fakeroot firejail hyperfine ltrace nsenter numactl parallel perf
    pkexec proot proxychains runuser screen script setpriv strace su systemd-run tmux torsocks unshare watchexec
""")
"""Interpreters and launchers whose arguments Tower does not follow."""


def runs_anything(program: str) -> bool:
    return _VERSION.sub("", program.lower()) in _RUN_ANYTHING


def programs_to_allow(
    policy: TaintPolicy, agent: str, label: Label, held: Held, *, untrusted: bool = False
) -> tuple[str, ...]:
    """The programs that would free the call if they counted as builds; none if that is unsafe or no help."""
    frees_it = isinstance(judge(policy, agent, label, [Use(BUILD)], untrusted=untrusted), Passed)
    if not (frees_it and all(map(_is_only_unknown, held.uses))):
        return ()
    return tuple(dict.fromkeys(use.program or "" for use in held.uses))


def _is_only_unknown(use: Use) -> bool:
    return (
        (use.tool, use.why, use.destination) == (SHELL, UNKNOWN_PROGRAM, None)
        and _PLAIN_NAME.fullmatch(use.program or "") is not None
        and not runs_anything(use.program or "")
    )
