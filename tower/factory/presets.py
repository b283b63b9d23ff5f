"""Reads a written-out command for one of the agent CLIs as that CLI's preset, which wires the gate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tower.factory import schema
from tower.factory.model import Cli


@dataclass(frozen=True)
class _Own:
    """The arguments that a preset sets itself, or must be without."""

    switches: str
    options: str
    """These take a value, and whatever it is, the preset's serves as well."""
    overruled: str
    """These take a value that said something of its own, so the operator is told that it is lost."""


_PRESETS: dict[Cli, _Own] = {
    "claude": _Own(
        switches="-p --print --verbose --include-partial-messages --forward-subagent-text "
        "--strict-mcp-config --dangerously-skip-permissions --allow-dangerously-skip-permissions",
        options="--output-format --input-format --permission-mode",
        overruled="--settings --setting-sources --mcp-config",
    ),
    "codex": _Own(
        switches="- --json --skip-git-repo-check --ignore-user-config --full-auto "
        "--yolo --dangerously-bypass-approvals-and-sandbox",
        options="-a --ask-for-approval",
        overruled="-s --sandbox",
    ),
    "gemini": _Own(
        switches="-y --yolo --skip-trust",
        options="-o --output-format --approval-mode",
        overruled="-p --prompt --allowed-mcp-server-names",
    ),
    "copilot": _Own(
        switches="--no-ask-user --disable-builtin-mcps --allow-all-tools --allow-all --yolo -s --silent",
        options="--output-format",
        overruled="-p --prompt --additional-mcp-config --usage-output-file",
    ),
}
_SUPPLIED = re.compile(r"\{(model|effort|context|prompt|mcp)\}")
_AS_THE_PRESET = ("", "workspace-write")


@dataclass(frozen=True)
class PresetMatch:
    cli: Cli
    args: tuple[str, ...]
    lost: tuple[str, ...]
    """Options whose values the preset overrules."""


def as_preset(runner: schema.RunnerTable) -> PresetMatch | None:
    """`None` for a runner that has no command, or whose command runs as written."""
    if not runner.command or runner.cli:
        return None
    program, *arguments = runner.command
    cli = next((cli for cli in _PRESETS if cli == PurePath(program).name), None)
    if cli is None:
        return None
    if cli == "codex" and "exec" in arguments:
        arguments.remove("exec")
    return PresetMatch(cli, *_sift(arguments, _PRESETS[cli]))


def _sift(arguments: Sequence[str], own: _Own) -> tuple[tuple[str, ...], tuple[str, ...]]:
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
        elif value not in _AS_THE_PRESET:
            lost.append(option)
    return tuple(kept), tuple(lost)
