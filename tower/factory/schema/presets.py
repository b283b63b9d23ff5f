"""Reads a written-out command for one of the agent CLIs as that CLI's preset, which wires the gate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tower.factory.clis import CLIS, Cli, PresetArguments
from tower.factory.schema import tables

_SUPPLIED = re.compile(r"\{(model|effort|context|prompt|mcp)\}")


@dataclass(frozen=True)
class PresetMatch:
    cli: Cli
    args: tuple[str, ...]
    lost: tuple[str, ...]
    """Options whose values the preset overrules."""


def as_preset(runner: tables.RunnerTable) -> PresetMatch | None:
    """Convert a runner's command to a preset.

    Returns `None` if it has no command, or one that runs as written.
    """
    if not runner.command or runner.cli:
        return None
    program, *arguments = runner.command
    cli = next((cli for cli in CLIS if cli == PurePath(program).name), None)
    if cli is None:
        return None
    own = CLIS[cli].arguments
    if own.subcommand in arguments:
        arguments.remove(own.subcommand)
    return PresetMatch(cli, *_sift(arguments, own))


def _sift(arguments: Sequence[str], own: PresetArguments) -> tuple[tuple[str, ...], tuple[str, ...]]:
    kept: list[str] = []
    lost: list[str] = []
    waiting = [argument for argument in arguments if argument != "{args}"]
    while waiting:
        argument = waiting.pop(0)
        if argument in own.switches.split():
            continue
        option, equals, value = argument.partition("=")
        group = [argument]
        if argument.startswith("-") and not equals and waiting and not waiting[0].startswith("-"):
            group.append(value := waiting.pop(0))
        if _SUPPLIED.search(group[-1]) or option in own.options.split():
            continue
        if option not in own.overruled.split():
            kept += group
        elif value:
            lost.append(option)
    return tuple(kept), tuple(lost)
