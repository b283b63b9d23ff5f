"""What the engine asks of a node when the operator takes over a run.

A terminal is named by the file in `Home.terminals` that the operator's command keeps locked.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tower.factory.model import Runner, Tuning
from tower.node.launches.interface import Variables
from tower.rules.records import Run


@dataclass(frozen=True)
class ScreenSpec:
    """A run whose conversation is to be opened in its CLI's own screen."""

    terminal: str
    run: Run
    runner: Runner
    tuning: Tuning
    variables: Variables
    """Only those that are not secret."""
    factory_dir: Path
    checkout: Path


@dataclass(frozen=True)
class Screen:
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    why_not: str | None = None
    """Set, with no `argv`, if the conversation cannot be opened."""


class Terminals(Protocol):
    async def prepare(self, spec: ScreenSpec) -> Screen:
        """Write what the CLI needs, and return its command line."""

    async def wait_until_gone(self, name: str) -> None:
        """Wait until no process holds a terminal's lock, and then delete what was written for it."""
