"""Version managers and task runners: they run a project's task, or a command in a chosen environment."""

from contextlib import AbstractContextManager
from dataclasses import replace

from tower.rules.shell import environment
from tower.rules.shell.analysis import Doubt, Reach
from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.options import Options
from tower.rules.shell.programs import network
from tower.rules.shell.programs.build import project_code
from tower.rules.shell.programs.unknown import follow_arguments, only_describes, unknown
from tower.rules.shell.tables import names
from tower.rules.shell.tables.wrappers import TOOL_MANAGERS, ToolManager


def _manager(call: ProgramCall) -> None:
    manager = TOOL_MANAGERS[call.name]
    action, *rest = call.args or [""]
    if action in names(manager.local) or only_describes(call, is_known=False):
        call.local()
    elif "*" in manager.runs:
        _run(call, manager, call.args)
    elif action in names(manager.runs):
        _run(call, manager, rest)
    elif ("*" in manager.tasks or action in names(manager.tasks)) and call.doubt() is Doubt.NO_SIGN:
        with _looking_into(call):
            project_code(call)
            with call.findings.guessing(call.name):
                follow_arguments(call)
    else:
        _otherwise(call)


def _run(call: ProgramCall, manager: ToolManager, args: list[str]) -> None:
    if manager.after and not names(manager.after).isdisjoint(args):
        at = next(index for index, word in enumerate(args) if word in names(manager.after))
        options, command = Options.parse(args[:at], names(manager.valued)), args[at + 1 :]
        is_understood = call.named(call.name, args[:at]).doubt() is Doubt.NO_SIGN
    else:
        options = Options.parse(args, names(manager.valued), in_front=True)
        command = options.operands[manager.skips :]
        is_understood = not manager.needs_separator
    if not is_understood or any(
        name not in names(f"{manager.flags} {manager.valued}") for name, _ in options.given
    ):
        _otherwise(call)
        return
    with _looking_into(call):
        call.build()
        start = len(call.findings.parts)
        while command and "=" in command[0]:
            name, _, value = command.pop(0).partition("=")
            environment.check(call, name, value)
        replace(call.within(options.values("-C", "--cd", "--cwd")), in_project=False).run(command)
    # A build could load the default file itself. A local command, such as `printenv`, is there to show it.
    may_show = all(part.reach is Reach.LOCAL for part in call.findings.parts[start:])
    call.read(options.values(*names(manager.reads)) or manager.reads_unasked.split() * may_show)


def _looking_into(call: ProgramCall) -> AbstractContextManager[None]:
    return call.findings.looking_into(*network.as_a_whole(call))


def _otherwise(call: ProgramCall) -> None:
    network.HANDLERS.get(call.name, unknown)(call)


HANDLERS: dict[str, Handler] = dict.fromkeys(TOOL_MANAGERS, _manager)
