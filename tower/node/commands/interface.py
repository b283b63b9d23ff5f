"""What the engine asks of a node to run a pipeline's `setup`, `verify` or source.

A command is a job with a port of its own. It takes separate steps (`prepare`, `confine` if it is sandboxed,
and `run`), and is ended by `discard`, however far it got. A step that fails raises `LaunchError`.
A source needs neither a port nor a sandbox, and takes the one step `capture`.
"""

from dataclasses import dataclass
from typing import Protocol

from tower.node.jobs import Limits
from tower.node.launches.interface import SandboxSpec, Variables


@dataclass(frozen=True)
class PipelineCommand:
    argv: tuple[str, ...]
    variables: Variables
    work_dir: str
    original_dir: str | None = None
    """For a command in a worktree, the same place in the operator's checkout."""


@dataclass(frozen=True)
class PreparedCommand:
    name: str
    named_paths: tuple[str, ...]
    """The absolute paths in its command line and environment, which a sandbox must show."""


@dataclass(frozen=True)
class CommandResult:
    code: int | None
    """Negative for a signal; `None` if the status was lost."""
    output: bytes
    """The end of its standard output and error, in the order in which they were written."""
    timed_out: bool = False


@dataclass(frozen=True)
class CapturedOutput:
    code: int | None
    output: bytes
    """Its standard output, from the start."""
    errors: bytes
    """The end of its standard error."""
    timed_out: bool


class CommandJobs(Protocol):
    async def capture(self, command: PipelineCommand, limits: Limits, most: int) -> CapturedOutput:
        """Run a command for its output, of which `most` bytes are read. Raises if its program never started."""

    async def prepare(self, command: PipelineCommand) -> PreparedCommand:
        """Find a command's program, and give it a name and a `TOWER_PORT`."""

    async def confine(self, name: str, spec: SandboxSpec) -> None:
        """Make a command run inside a sandbox, whose connections wait for `Network.exits`."""

    async def run(self, name: str, limits: Limits) -> CommandResult:
        """Run a command until none of its processes is left. Raises if its program never started."""

    async def discard(self, name: str) -> None:
        """Release a command's port, socket and folder."""
