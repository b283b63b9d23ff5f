"""Describes a run to the node, which then says what each path means to it."""

from tower.engine.core.context import Context
from tower.factory.clis import capabilities
from tower.node.files.interface import RunScope
from tower.rules.records import Run
from tower.rules.taint import PathPolicy


def scope_of(context: Context, run: Run) -> RunScope:
    """It follows the present factory, so a file that the operator has just made private is so for live runs."""
    factory = context.factory
    return RunScope(
        run.id,
        run.agent,
        run.itinerary,
        run.work_dir,
        context.store.itineraries[run.itinerary].repository,
        tuple(sorted({str(agent.work_dir) for agent in factory.agents.values()})),
        str(factory.folder),
        frozenset(context.factory_files),
        PathPolicy(factory.taint.private, factory.taint.public, factory.taint.workspace),
        sandboxed=run.sandboxed,
        sees_results=capabilities(run.cli).sees_results,
    )
