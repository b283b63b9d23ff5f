"""Gives a new worktree its pipeline's `copy` files, and runs its `setup`."""

from collections.abc import Sequence
from dataclasses import replace

from tower.engine.core.command_sites import CommandRunner, CommandSite, least_label
from tower.engine.core.context import Context
from tower.engine.flights.merged_labels import label_of
from tower.factory.model import Pipeline
from tower.node.files.interface import FOLDER
from tower.node.jobs import Limits
from tower.node.workspaces.interface import OpenedWorktree, WorkspaceError, Worktree
from tower.rules.taint import Taint
from tower.text import one_line


class WorktreeSetup:
    def __init__(self, context: Context, commands: CommandRunner) -> None:
        self._context = context
        self._store = context.store
        self._commands = commands

    async def run(
        self,
        pipeline: Pipeline | None,
        worktree: Worktree,
        opened: OpenedWorktree,
        limits: Limits,
    ) -> None:
        """Raises `WorkspaceError` if either fails. It is safe to repeat."""
        workspaces = self._context.nodes.of(worktree.id).workspaces
        if pipeline and pipeline.copy:
            names = await workspaces.copy_files(
                worktree.repository, opened.path, pipeline.copy, limits, keep_out=True
            )
            self._carry_labels(worktree, opened.path, names)
        if pipeline and pipeline.setup:
            await workspaces.begin_setup(worktree, limits, is_new=opened.is_new)
            await self._run_command(self._site(pipeline, worktree, opened), limits)
        await workspaces.end_setup(worktree, limits)

    def _carry_labels(self, worktree: Worktree, folder: str, names: Sequence[str]) -> None:
        """Give each copy the label that a run gave its original. A label by place holds in a worktree anyway."""
        with self._store.transaction():
            for name in names:
                if label := label_of(self._context, f"{worktree.repository}/{name}"):
                    copy = replace(label, id=f"{folder}/{name}", itinerary=worktree.id)
                    # With no digest of its own, it is forgotten with the worktree, as a merge's label is.
                    is_exact = label.digest not in (None, FOLDER)
                    self._store.files.put(copy if is_exact else replace(copy, digest=None, merged=True))

    def _site(self, pipeline: Pipeline, worktree: Worktree, opened: OpenedWorktree) -> CommandSite:
        """Agents' code is on a later attempt's branch, and may be anywhere in a pipeline that verifies or merges."""
        factory = self._context.factory
        entry = factory.agents[pipeline.entry]
        task = self._store.tasks.get(self._store.itineraries[worktree.id].task or "")
        return CommandSite(
            pipeline,
            entry,
            opened.path,
            opened.work_dir,
            worktree.repository,
            least_label(factory, entry, task.taint if task else Taint()),
            may_run_agents_code=pipeline.checks_work or (task is not None and task.attempts > 1),
            node=self._context.nodes.name_of(worktree.id),
        )

    async def _run_command(self, site: CommandSite, limits: Limits) -> None:
        ending = await self._commands.run(site, site.pipeline.setup, limits)
        if not ending.started:
            raise WorkspaceError(f"`setup` cannot start: {ending.output}")
        if not ending.succeeded:
            how = f"timed out after {limits.timeout:g} s" if ending.timed_out else ending.how
            last_lines = one_line("\n".join(ending.output.strip().splitlines()[-3:])[-400:], 300)
            said = " ".join(filter(None, (last_lines, ending.about_refusals)))
            raise WorkspaceError(f"`setup` {how}: {said}".removesuffix(": "))
