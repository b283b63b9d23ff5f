"""Runs a pipeline's `verify` commands, on a commit or in the entry agent's folder."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace

from tower import durations
from tower.engine.core.command_sites import CommandSite, Ending, least_label
from tower.engine.core.context import Context, Signal
from tower.engine.core.executions import cause_of
from tower.engine.core.run_scope import scope_at
from tower.engine.gate.file_labels import FileLabels
from tower.engine.health.interruptions import Interrupted, while_up
from tower.engine.health.node_health import NodeHealth
from tower.engine.health.placed_checks import PlacedCheck
from tower.engine.runs.pipeline_commands import PipelineCommands
from tower.factory.model import Agent, Pipeline
from tower.node.cluster import NodeLost
from tower.node.jobs import Limits
from tower.node.workspaces.interface import DiskFull, WorkspaceError
from tower.rules.files.paths import within
from tower.rules.taint import Taint
from tower.rules.tasks.records import Check, CheckResult
from tower.store.store import Store
from tower.text import coloured, plain

MOST_OUTPUT = 8000
"""How many characters are kept of the end of a check's output."""
_LEAST_TIME_FOR_GIT = 300.0
_Place = AbstractAsyncContextManager[CommandSite]


@dataclass(frozen=True)
class Verification:
    result: CheckResult
    command: str
    """The command that failed, or else the last one."""
    output: str
    """The end of its output, with secrets blanked; or why it could not start."""
    started_at: float
    ended_at: float
    taint: Taint
    """The label of what the check could read, and so of its output."""
    node: str | None = None

    def store_for(self, store: Store, task: str, commit: str | None, *, in_queue: bool = False) -> Check:
        """Store it as one of a task's checks."""
        facts = self.result, self.command, self.output, self.started_at, self.ended_at
        with store.transaction():
            check = Check(store.checks.new_id("chk"), task, *facts, commit, in_queue, self.node)
            return store.checks.put(check)


@dataclass(frozen=True)
class _LastCommand:
    result: CheckResult
    command: Sequence[str]
    output: str


class Verifier:
    """Calls may run side by side. Cancelling one ends its processes. A fault is a result, and is never raised."""

    def __init__(
        self, context: Context, commands: PipelineCommands, file_labels: FileLabels, health: NodeHealth
    ) -> None:
        self.checking: list[str] = []
        """The pipeline of each check of a commit that is under way, or waits for a node."""
        self.began: Signal[()] = Signal()
        self._context = context
        self._commands = commands
        self._file_labels = file_labels
        self._health = health

    async def verify(
        self, pipeline: Pipeline, repository: str, commit: str, taint: Taint, *, prefer: str | None = None
    ) -> Verification:
        """Check a commit, in a clean checkout of its own. If its node fails, it is repeated on another.

        Args:
            taint: the label of the work that the commit holds.
            prefer: the node that has the commit already.
        """
        placed = PlacedCheck(self._context, self._health, pipeline, prefer)
        self.checking.append(pipeline.name)
        self.began()
        try:
            return await self._verify(placed, pipeline, repository, commit, taint)
        finally:
            self.checking.remove(pipeline.name)

    async def _verify(
        self, placed: PlacedCheck, pipeline: Pipeline, repository: str, commit: str, taint: Taint
    ) -> Verification:
        while True:
            node = await placed.place()
            checkout = self._checkout(pipeline, repository, commit, taint, node)
            if node is None:
                return await self._check(pipeline, checkout, taint)
            try:
                if found := await self._check_on(node, placed, pipeline, checkout, taint):
                    return replace(found, node=node)
            except (Interrupted, NodeLost):
                await placed.leaves_silent(node)

    async def verify_in_place(self, pipeline: Pipeline, taint: Taint) -> Verification:
        """Check the entry agent's folder as it is, for a pipeline that has no worktrees."""
        return await self._check(pipeline, self._own_folder(pipeline, taint), taint)

    async def _check_on(
        self, node: str, placed: PlacedCheck, pipeline: Pipeline, place: _Place, taint: Taint
    ) -> Verification | None:
        """Return `None` if the check is to be repeated."""
        started_at = self._context.clock.now()
        try:
            async with while_up(self._context, node):
                found = await self._check(pipeline, place, taint)
                if found.result is CheckResult.PASSED:
                    return found
                if why := await self._context.nodes.named(node).launches.probe_disk():
                    raise DiskFull(why)
        except DiskFull as error:
            if await placed.leaves_full(node, str(error)):
                return None
            found = self._verification(pipeline, _not_started(pipeline, str(error)), taint, started_at)
        if found.result is not CheckResult.NOT_STARTED:
            return found
        if placed.leaves_unable(node):
            return None
        return replace(found, output=f"On the node {node}: {found.output}")

    async def _check(self, pipeline: Pipeline, place: _Place, taint: Taint) -> Verification:
        context = self._context
        started_at = context.clock.now()
        try:
            async with place as site:
                last = await self._set_up(site) or await self._run_checks(site)
                taint = site.taint
                if last.result is not CheckResult.PASSED:
                    taint = await self._label(site, last.output)
                    workspaces = context.nodes.named(site.node).workspaces
                    warnings = await workspaces.shortcomings(site.root) if site.repository else []
                    last = replace(last, output="\n".join((last.output, *warnings)))
        except (NodeLost, DiskFull):
            raise
        except Exception as error:
            last = _not_started(pipeline, cause_of(error, "a check"))
        return self._verification(pipeline, last, taint, started_at)

    def _verification(
        self, pipeline: Pipeline, last: _LastCommand, taint: Taint, started_at: float
    ) -> Verification:
        context = self._context
        shown = self._commands.shown(pipeline, last.command)
        command, output = map(context.secrets.blank, (shown, _legible(last.output)))
        taint = taint.then(f"`{command}` printed it")
        return Verification(
            last.result, command, output[-MOST_OUTPUT:], started_at, context.clock.now(), taint
        )

    @asynccontextmanager
    async def _checkout(
        self, pipeline: Pipeline, repository: str, commit: str, taint: Taint, name: str | None
    ) -> AsyncIterator[CommandSite]:
        agent, node = self._entry(pipeline), self._context.nodes.named(name)
        limits = Limits(max(self._setup_timeout(pipeline), _LEAST_TIME_FOR_GIT))
        checkout = await node.repositories.borrow_checkout(repository, commit, str(agent.work_dir), limits)
        try:
            if not within(checkout.work_dir, checkout.path):
                raise WorkspaceError(f"{agent.name} no longer works in {repository}; restore its `work_dir`")
            copied = await node.workspaces.copy_files(repository, checkout.path, pipeline.copy, limits)
            taint = least_label(self._context.factory, agent, taint)
            site = CommandSite(
                pipeline, agent, checkout.path, checkout.work_dir, repository, taint, copied, node=name
            )
            yield replace(site, taint=await self._label(site)) if copied else site
        finally:
            await node.repositories.return_checkout(checkout)

    @asynccontextmanager
    async def _own_folder(self, pipeline: Pipeline, taint: Taint) -> AsyncIterator[CommandSite]:
        agent = self._entry(pipeline)
        where = await self._context.node.files.locate(str(agent.work_dir))
        taint = least_label(self._context.factory, agent, taint)
        yield CommandSite(pipeline, agent, where.project, where.work_dir, None, taint)

    async def _set_up(self, site: CommandSite) -> _LastCommand | None:
        """Return how `setup` failed, if it did."""
        if not (site.repository and (setup := site.pipeline.setup)):
            return None
        timeout = self._setup_timeout(site.pipeline)
        if (ending := await self._commands.run(site, setup, Limits(timeout))).succeeded:
            return None
        last = _judged(setup, ending, f"`setup` was ended after {durations.brief(timeout)}.")
        # No further attempt could fetch what the sandbox has refused.
        return replace(last, result=CheckResult.NOT_STARTED) if ending.refused else last

    async def _run_checks(self, site: CommandSite) -> _LastCommand:
        timeout = site.pipeline.verify_timeout
        too_long = f"It was ended after {durations.brief(timeout)}, the pipeline's `verify_timeout`."
        last = _LastCommand(CheckResult.PASSED, (), "")
        remaining = self._context.timers.after(timeout, lambda: None)
        try:
            for command in site.pipeline.verify:
                ending = await self._commands.run(site, command, Limits(remaining.left))
                if (last := _judged(command, ending, too_long)).result is not CheckResult.PASSED:
                    break
        finally:
            remaining.cancel()
        return last

    async def _label(self, site: CommandSite, output: str = "") -> Taint:
        """Add the labels of the copied files, and of any other file whose contents the output shows."""
        scope = scope_at(self._context, site)
        originals = [f"{site.repository}/{name}" for name in site.copied]
        await self._file_labels.feed.flush(site.node)
        return await self._context.nodes.named(site.node).files.inspect_check(
            scope, site.taint, originals, output
        )

    def _entry(self, pipeline: Pipeline) -> Agent:
        if (agent := self._context.factory.agents.get(pipeline.entry)) is None:
            raise WorkspaceError(f"the entry agent {pipeline.entry} is no longer in the factory")
        return agent

    def _setup_timeout(self, pipeline: Pipeline) -> float:
        return pipeline.timeout or self._context.factory.timeout


def _not_started(pipeline: Pipeline, cause: str) -> _LastCommand:
    return _LastCommand(CheckResult.NOT_STARTED, next(iter(pipeline.verify), ()), cause)


def _judged(command: Sequence[str], ending: Ending, too_long: str) -> _LastCommand:
    if not ending.started:
        return _LastCommand(CheckResult.NOT_STARTED, command, ending.output)
    if ending.succeeded:
        return _LastCommand(CheckResult.PASSED, command, ending.output)
    lines = [ending.output.rstrip()]
    if ending.timed_out:
        lines.append(too_long)
    elif not lines[0] or ending.code is None or ending.code < 0:
        lines.append(f"It {ending.how}.")
    result = CheckResult.TIMED_OUT if ending.timed_out else CheckResult.FAILED
    return _LastCommand(result, command, "\n".join(filter(None, (*lines, ending.about_refusals))))


def _legible(output: str) -> str:
    """Return each line as it was last redrawn, with no colours."""
    return "\n".join(plain(coloured(line)) for line in output.split("\n")).rstrip()
