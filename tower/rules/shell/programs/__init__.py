"""Choosing the handler for a program by its name."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

from tower.rules.shell.analysis import UNNAMED, Reach, Started
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.destructive.files import note as note_harm
from tower.rules.shell.programs import (
    agents,
    build,
    builtins,
    files,
    git,
    interpreters,
    network,
    packages,
    text,
    tool_managers,
    unknown,
    wrappers,
)
from tower.rules.shell.tables.build import MANAGERS
from tower.rules.shell.tables.local import SYSTEM_FOLDERS
from tower.rules.shell.words import SCRATCH, computed, is_glob

_HANDLERS: dict[str, Handler] = {
    name: handler
    for module in (
        build,
        builtins,
        files,
        git,
        interpreters,
        network,
        packages,
        text,
        wrappers,
        tool_managers,
    )
    for name, handler in module.HANDLERS.items()
}
_FOLLOWED = {*wrappers.HANDLERS, *builtins.HANDLERS, *files.HANDLERS, "git", "gh", "glab", "curl", "wget"}
"""Any command among their arguments has been analysed."""
_SCRIPT_RUNNERS = {name for name, manager in MANAGERS.items() if manager.scripts}
_VERSIONED = re.compile(r"(python|pypy|pip|gcc|g\+\+|clang|clang\+\+|ruby|perl|php|lua)-?[\d.]+")


def run(call: ProgramCall) -> None:
    with call.findings.nested(), _recorded(call):
        call.findings.spend(len(call.args))
        call.mention(call.args)
        folder, name = posixpath.split(call.name)
        if versioned := _VERSIONED.fullmatch(name):
            name = versioned[1]
        note_harm(call, name)
        if not name or computed(name) or (is_glob(call.name) and name != "["):
            call.findings.unknown("a program with a computed name")
            call.read_any(call.args)
        elif computed(folder.removeprefix(SCRATCH)):
            call.script(call.name)
            with call.findings.guessing(UNNAMED):
                call.run([name, *call.args])
        elif folder and folder not in SYSTEM_FOLDERS:
            _by_path(call, name)
        elif name in _HANDLERS:
            _known(call.named(name))
        elif call.in_project:
            _in_project(call.named(name))
        elif unknown.only_describes(call.named(name), is_known=False):
            call.named(name).local()
        else:
            unknown.unknown(call.named(name))


@contextmanager
def _recorded(call: ProgramCall) -> Iterator[None]:
    """Record that the program is started, for deny rules."""
    findings, earlier = call.findings, len(call.findings.parts)
    try:
        yield
    finally:
        name, parts = posixpath.basename(call.name), tuple(dict.fromkeys(findings.parts[earlier:]))
        name = versioned[1] if (versioned := _VERSIONED.fullmatch(name)) else name
        may_run_arguments = (
            name not in _HANDLERS
            or name in tool_managers.HANDLERS
            or name in _SCRIPT_RUNNERS
            or (name not in _FOLLOWED and any(part.reach is Reach.OUTBOUND for part in parts))
        )
        findings.invocations.append(Started(name, call.name, tuple(call.args), parts, may_run_arguments))


def run_function(call: ProgramCall) -> None:
    """Handle a call of a shell function.

    Its body was analysed where it was defined. A function never hides a known program.
    """
    call.scope.doubt(call.scope.variables)
    call.read_any(call.args)
    if call.name in _HANDLERS:
        run(call)


def _by_path(call: ProgramCall, name: str) -> None:
    """Analyse a program given by path both as a project script and as the program that its name says."""
    agents.installed(call, call.name)
    call.script(call.name)
    if name in _HANDLERS:
        _known(call.within([]).named(name))
    if name not in _HANDLERS or name in files.HANDLERS:
        call.read_any(call.args)


def _in_project(call: ProgramCall) -> None:
    build.project_code(call)
    if not unknown.only_describes(call, is_known=False):
        call.note_sending()


def _known(call: ProgramCall) -> None:
    if unknown.only_describes(call, is_known=True):
        call.local()
        call.read_any(call.args[1:])
    else:
        _HANDLERS[call.name](call)
