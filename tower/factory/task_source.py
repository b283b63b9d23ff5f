"""A pipeline's source, as the engine uses it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TaskSource:
    """A command that prints a pipeline's tasks."""

    command: tuple[str, ...]
    every: float = 300.0
    timeout: float = 120.0
    trusted: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    env_from: tuple[str, ...] = ()
