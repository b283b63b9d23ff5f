"""Notices changes that are made after one of a pipeline's `ends_at`, such as its reviewer, has had the work.

A worktree's contents are compared. In a shared workspace, only the edits that the gate is asked about count.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tower.engine.core.context import Context
from tower.node.jobs import Limits
from tower.node.workspaces.interface import WorkspaceError, Worktree
from tower.rules.coordination.permits import Target
from tower.rules.files.paths import within
from tower.rules.flights.itinerary import works_after_an_end
from tower.rules.records import Run


def note_edit(context: Context, run: Run, targets: Iterable[Target]) -> None:
    itinerary = context.store.itineraries[run.itinerary]
    if (
        itinerary.repository is None
        and works_after_an_end(context.factory, itinerary, run.agent)
        and any(within(target.path or "", run.project) for target in targets)
    ):
        _store(context, itinerary.id, changed_after_end=True)


async def before_run(context: Context, worktree: Worktree, agent: str, limits: Limits) -> None:
    itinerary = context.store.itineraries[worktree.id]
    if itinerary.tree_at_end is None and works_after_an_end(context.factory, itinerary, agent):
        _store(
            context,
            worktree.id,
            tree_at_end=await context.nodes.of(worktree.id).workspaces.tree(worktree, limits),
        )


async def before_closing(context: Context, worktree: Worktree, limits: Limits) -> None:
    if seen := context.store.itineraries[worktree.id].tree_at_end:
        with suppress(WorkspaceError):  # closing meets the same fault, and reports it
            if await _final_tree(context, worktree, limits) not in (None, seen):
                await context.persist(lambda: _store(context, worktree.id, changed_after_end=True))


async def _final_tree(context: Context, worktree: Worktree, limits: Limits) -> str | None:
    """If the worktree has gone with its node, the work is what was saved on its branch."""
    if tree := await context.nodes.of(worktree.id).workspaces.tree(worktree, limits):
        return tree
    saved = f"refs/heads/{worktree.branch}^{{tree}}"
    return (await context.node.repositories.tips(worktree.repository, [saved], limits)).get(saved)


def _store(context: Context, key: str, **changes: Any) -> None:
    with context.store.transaction():
        context.store.itineraries.put(replace(context.store.itineraries[key], **changes))
