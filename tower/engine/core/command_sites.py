"""Describes where a pipeline's `setup` or `verify` runs, and how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tower.factory.model import Agent, Factory, Pipeline
from tower.node.jobs import Limits
from tower.rules.refusal import listing
from tower.rules.taint import Taint


@dataclass(frozen=True)
class CommandSite:
    pipeline: Pipeline
    agent: Agent
    """The pipeline's entry agent, whose sandbox it is."""
    root: str
    """The worktree, or else the project that holds the agent's folder."""
    work_dir: str
    repository: str | None
    """The checkout that `root` is a worktree of, if it is one."""
    taint: Taint
    """The label of what a command can read there, by which a sandbox's connections are judged."""
    copied: Sequence[str] = ()
    """The files that `copy` put there, from `root`. A sandbox shows them, private or not."""
    may_run_agents_code: bool = True
    node: str | None = None


@dataclass(frozen=True)
class Ending:
    code: int | None
    output: str
    """The end of its output, or why it never started. Secrets are blanked."""
    timed_out: bool = False
    started: bool = True
    refused: tuple[str, ...] = ()
    """The hosts that its sandbox did not let it reach."""

    @property
    def succeeded(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def how(self) -> str:
        return "was lost" if self.code is None else f"ended with code {self.code}"

    @property
    def about_refusals(self) -> str:
        fix = 'a `[[taint.allow]]` rule with `tool = "net"` opens a host'
        return f"The sandbox refused connections to {listing(self.refused)}; {fix}." if self.refused else ""


class CommandRunner(Protocol):
    async def run(self, site: CommandSite, command: Sequence[str], limits: Limits) -> Ending: ...


def least_label(factory: Factory, agent: Agent, work: Taint) -> Taint:
    """Return the label of a command that runs on some work, before any file raises it."""
    return work.join(
        Taint(agent.taint).then(f"{agent.name} starts as {agent.taint}"),
        Taint(factory.taint.workspace).then("a check can read the workspace"),
    )
