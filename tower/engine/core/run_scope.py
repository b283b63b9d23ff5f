"""Describes a run to the node, which then says what each path means to it."""

import os
from dataclasses import replace

from tower.engine.core.command_sites import CommandSite
from tower.engine.core.context import Context
from tower.factory.clis import capabilities
from tower.node.files.interface import RunScope
from tower.rules.files.path_labels import PathPolicy
from tower.rules.policy.deny import rules_for
from tower.rules.records import Run, Service
from tower.rules.shell.classing import ProgramPolicy


def scope_of(context: Context, run: Run) -> RunScope:
    """It follows the present factory, so a file that the operator has just made private is so for live runs."""
    repository = context.store.itineraries[run.itinerary].repository
    scope = _scope(context, run.id, run.agent, run.itinerary, run.work_dir, repository)
    if agent := context.factory.agents.get(run.agent):
        scope = replace(
            scope, read_only=agent.read_only, paths=agent.paths, writable=tuple(map(str, agent.writable))
        )
    return replace(
        scope,
        started_at=context.store.itineraries[run.itinerary].started_at,
        sandboxed=run.sandboxed,
        guards_shared_git=context.factory.taint.enabled,
        sees_results=capabilities(run.cli).sees_results,
    )


def scope_at(context: Context, site: CommandSite) -> RunScope:
    """The scope of a pipeline's own command, which is that of a run in the same place."""
    folder = os.path.basename(site.root)
    return _scope(context, f"check-{folder}", "a check", folder, site.work_dir, site.repository)


def scope_of_service(context: Context, service: Service, work_dir: str) -> RunScope:
    caller = context.store.itineraries.get(service.itinerary or "")
    repository = caller.repository if caller else None
    return _scope(
        context, service.launch, service.name, service.itinerary or service.id, work_dir, repository
    )


def _scope(
    context: Context, run: str, agent: str, worktree: str, work_dir: str, repository: str | None
) -> RunScope:
    factory = context.factory
    return RunScope(
        run,
        agent,
        worktree,
        work_dir,
        repository,
        # A cluster's node has none of this machine's links.
        tuple(sorted(map(os.path.realpath, {agent.work_dir for agent in factory.agents.values()}))),
        str(factory.folder),
        frozenset(context.factory_files),
        PathPolicy(factory.taint.private, factory.taint.public, factory.taint.workspace),
        sandboxed=False,
        sees_results=True,
        deny=rules_for(factory.taint.deny, agent),
        programs=ProgramPolicy.of(factory.taint),
        keys=(str(factory.cluster.keys),) if factory.cluster else (),
    )
