"""A service's template, as the engine uses it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Template:
    name: str
    command: tuple[str, ...]
    subject: str
    work_dir: Path
    ready: Literal["register", "port"] = "register"
    ready_timeout: float = 30.0
    stop_timeout: float = 5.0
    serves_caller: bool = False
    """Whether it runs in the worktree of the run that starts it."""
    sandbox: bool = False
    writable: tuple[Path, ...] = ()
    loopback_ports: tuple[int, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    env_from: tuple[str, ...] = ()
