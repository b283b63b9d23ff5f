"""Runs a pipeline's `setup` and `verify`, with its variables, and in its entry agent's sandbox if it has one."""

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from tower.engine.coordination.services import Services
from tower.engine.core.command_sites import CommandSite, Ending
from tower.engine.core.context import Context
from tower.engine.core.run_scope import scope_at
from tower.engine.gate.connections import UnattendedConnections
from tower.engine.gate.grants import Grants
from tower.engine.health.interruptions import Interrupted, while_up
from tower.engine.runs.sandbox_exit import SandboxExit
from tower.engine.runs.sandboxes import hide_from_git, proxy_port
from tower.factory.model import Label, Pipeline
from tower.node.commands.interface import CommandResult, PipelineCommand, PreparedCommand
from tower.node.files.interface import MountRequest, TooLarge
from tower.node.jobs import Limits
from tower.node.launches.interface import LaunchError, SandboxSpec, SandboxTerms, Variables
from tower.rules.refusal import listing
from tower.runners.launch.placeholders import expand


class PipelineCommands:
    def __init__(self, context: Context, grants: Grants, services: Services) -> None:
        self._context = context
        self._grants = grants
        self._services = services

    async def run(self, site: CommandSite, command: Sequence[str], limits: Limits) -> Ending:
        """Run a command to its end. It never runs outside a sandbox that could not be made."""
        context = self._context
        connections = UnattendedConnections(context, self._grants, site.agent.name, site.taint)
        try:
            result = await self._run(site, command, limits, connections)
        except (LaunchError, TooLarge) as error:
            return Ending(None, context.secrets.blank(str(error)), started=False)
        output = context.secrets.blank(result.output.decode(errors="replace"))
        return Ending(result.code, output, result.timed_out, refused=tuple(connections.refused))

    def shown(self, pipeline: Pipeline, command: Sequence[str]) -> str:
        """Write a command for people and agents to read. The interpreter's path differs by node, so it is left out."""
        return shlex.join(expand(command, self._placeholders(pipeline) | {"python": "python"}))

    def _placeholders(self, pipeline: Pipeline) -> dict[str, str]:
        return {"factory_dir": str(self._context.factory.folder), "name": pipeline.name}

    async def _run(
        self, site: CommandSite, command: Sequence[str], limits: Limits, connections: UnattendedConnections
    ) -> CommandResult:
        context, pipeline = self._context, site.pipeline
        node = context.nodes.named(site.node)
        if pipeline.env_from and (unset := await node.launches.unset(pipeline.env_from)):
            whose = "node" if site.node else "engine"
            raise LaunchError(f"it needs {listing(unset)} in the {whose}'s environment; set it and restart")
        argv = expand(command, self._placeholders(pipeline))
        variables = Variables(pipeline.env_from, pipeline.env)
        original_dir = str(site.agent.work_dir) if site.repository else None
        prepared = await node.commands.prepare(PipelineCommand(argv, variables, site.work_dir, original_dir))
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._discard, site.node, prepared.name)
            if site.may_run_agents_code:
                context.signals.checking(True)
                stack.callback(context.signals.checking, False)
                if site.agent.sandbox:
                    await stack.enter_async_context(self._sandbox(site, prepared, connections))
            return await node.commands.run(prepared.name, limits)

    async def _discard(self, node: str | None, name: str) -> None:
        """A silent node is not waited for, and does it when it next hears."""
        context = self._context
        discarding = context.spawn(context.nodes.named(node).commands.discard(name))
        with suppress(Interrupted):
            async with while_up(context, node):
                await asyncio.wait([discarding])

    @asynccontextmanager
    async def _sandbox(
        self, site: CommandSite, prepared: PreparedCommand, connections: UnattendedConnections
    ) -> AsyncIterator[None]:
        context, agent = self._context, site.agent
        node = context.nodes.named(site.node)
        mounts = await node.files.plan_mounts(self._mount_request(site, prepared))
        if site.repository:
            await hide_from_git(context, node, site.root, mounts.private)
        terms = SandboxTerms((), proxy_port(agent.loopback_ports), agent.loopback_ports, mounts.hidden)
        await node.commands.confine(
            prepared.name,
            SandboxSpec(
                terms, mounts.access, mounts.replaced, site.taint, mounts.sources, links=mounts.links
            ),
        )
        services = partial(self._services.ports, agent, site.node)
        exit = SandboxExit(context, node, services, prepared.name, terms, lambda: connections)
        serving = context.spawn(exit.serve())
        try:
            yield
        finally:
            serving.cancel()
            await asyncio.wait([serving])

    def _mount_request(self, site: CommandSite, prepared: PreparedCommand) -> MountRequest:
        context, agent = self._context, site.agent
        return MountRequest(
            scope_at(context, site),
            site.root,
            read_only=False,
            hides_private_files=agent.taint is not Label.PRIVATE,
            prompt_dir=str(context.factory.prompt_dir),
            named=prepared.named_paths,
            created=tuple(map(str, agent.writable)),
            writable=(),
            settings=(),
            log_in=(),
            copied=tuple(os.path.join(site.root, name) for name in site.copied),
            moves_branches=False,
        )
