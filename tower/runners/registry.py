"""Finds the preset for a runner."""

from collections.abc import Mapping

from tower.factory.clis import Cli
from tower.factory.model import Runner
from tower.runners.agent_cli import AgentCli
from tower.runners.claude.preset import Claude
from tower.runners.codex.preset import Codex
from tower.runners.command import Command
from tower.runners.copilot.preset import Copilot
from tower.runners.gemini.preset import Gemini
from tower.runners.interface import Preset

PRESETS: Mapping[Cli, AgentCli] = {preset.cli: preset for preset in (Claude(), Codex(), Gemini(), Copilot())}
_WRITTEN_OUT = Command()


def preset_for(runner: Runner) -> Preset:
    return PRESETS[runner.cli] if runner.cli else _WRITTEN_OUT
