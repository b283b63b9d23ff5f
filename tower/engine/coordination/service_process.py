"""Supervises one process of a service: starts it, waits until it is ready, and reports why it ended."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from tower.durations import brief
from tower.engine.core.context import Context
from tower.engine.core.executions import Execution, cause_of
from tower.engine.core.transcripts import Transcript
from tower.factory.service_template import Template
from tower.node.launches.interface import Adopted, CommandSpec, LaunchError, Output, SandboxTerms, Variables
from tower.protocol.transcript import Entry
from tower.rules.files.paths import relative, within
from tower.rules.records import Service, ServiceState
from tower.rules.refusal import listing
from tower.runners.launch.placeholders import expand
from tower.timers import Countdown

_PROBE_EVERY = 0.05


class Confiner(Protocol):
    async def confine(self, service: Service, template: Template, spec: CommandSpec) -> SandboxTerms:
        """Prepare a service's launch, so that it starts inside a sandbox."""

    async def serve(self, service: Service, terms: SandboxTerms) -> None:
        """Serve the connections out of its sandbox, until cancelled."""


class ServiceProcess:
    def __init__(
        self,
        context: Context,
        service: Service,
        template: Template,
        adopted: Adopted | None,
        *,
        is_inherited: bool,
        confiner: Confiner,
        on_listening: Callable[[], None],
        on_exit: Callable[[str], None],
    ) -> None:
        """Start the process, unless it was `adopted`. `on_exit` is called once, whatever fails.

        Args:
            is_inherited: the last engine left it on another node, and it is adopted once that answers.
        """
        self.adoption_over = asyncio.Event()
        self._context = context
        self._node = context.nodes.named(service.node)
        self._service = service
        self._template = template
        self._on_listening = on_listening
        self._on_exit = on_exit
        self._transcript = Transcript(context, service.id)
        self._execution = Execution(context, service.launch, self._transcript, service.node)
        self._confiner = confiner
        self._serving: asyncio.Task[None] | None = None
        self._wanted = True
        self._fault: str | None = None
        self._postponed_for: str | None = None
        self._deadline: Countdown | None = None
        if service.state is ServiceState.ASLEEP:
            self._deadline = context.timers.after(template.ready_timeout, self._give_up)
        if adopted is not None:
            self._resume(adopted)
        if not is_inherited:
            self.adoption_over.set()
        self._task = context.spawn(self._supervise())

    def is_wanted(self) -> bool:
        return self._wanted

    async def start(self) -> None:
        context, template = self._context, self._template
        if unset := await self._node.launches.unset(template.env_from):
            raise LaunchError(f"it needs {listing(unset)} in its node's environment")
        service = await self._with_free_port()
        values = {"factory_dir": str(context.factory.folder), "name": service.name, "port": str(service.port)}
        literal = {
            **template.env,
            "TOWER_SERVICE": service.id,
            "TOWER_SUBJECT": service.subject,
            "PORT": str(service.port),
            "TOWER_MCP_URL": f"{await self._node.network.api_url(context.api_url)}/mcp",
            "TOWER_TOKEN": context.tokens.of(service.launch),
        }
        variables = Variables(tuple(template.env_from), literal)
        argv = expand(template.command, values)
        spec = CommandSpec(service.launch, argv, variables, await self._work_dir())
        if template.sandbox:
            self._serve(None)
            self._serve(await self._confiner.confine(service, template, spec))
            await self._node.launches.start(spec.name)
        else:
            await self._node.launches.launch(spec)
        self._postponed_for = None
        self._watch_port()

    def postpone(self, why: str) -> None:
        self._postponed_for = why

    def take(self, output: Output) -> None:
        if output.lines:
            self._transcript.write_all(
                Entry("stderr" if source == "stderr" else "output", lines.decode(errors="replace"))
                for source, lines in output.lines
            )

    def stop_waiting(self) -> None:
        """Cancel the wait for it to become ready."""
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    def end(self, *, at_once: bool = False) -> None:
        self._wanted = False
        self.stop_waiting()
        self._execution.end(0.0 if at_once or self._context.stopped else self._template.stop_timeout)

    def close(self) -> None:
        self._execution.cancel_start()
        self._task.cancel()
        self._serve(None)
        self._transcript.close()

    def _resume(self, adopted: Adopted) -> None:
        self._execution.resume(adopted)
        self._serve(adopted.sandbox)
        self._watch_port()

    async def _adopt(self) -> None:
        try:
            if adopted := await self._node.launches.adopt(self._service.launch):
                self._resume(adopted)
                if not self._wanted:
                    self.end(at_once=True)
            elif self._service.state is not ServiceState.ASLEEP:
                self._wanted = False
        finally:
            self.adoption_over.set()

    async def _with_free_port(self) -> Service:
        """Return the service, with another port if the one that the engine chose is taken on its node."""
        store = self._context.store
        if (port := await self._node.network.free_port(self._service.port or 0)) != self._service.port:
            with store.transaction():
                self._service = store.services.put(replace(store.services[self._service.id], port=port))
        return self._service

    def _serve(self, terms: SandboxTerms | None) -> None:
        """Serve this sandbox's connections, in place of any earlier one's."""
        if self._serving is not None:
            self._serving.cancel()
        self._serving = self._context.spawn(self._confiner.serve(self._service, terms)) if terms else None

    async def _work_dir(self) -> str:
        """The template's folder, or the same place in the worktree that the service serves."""
        context, declared = self._context, str(self._template.work_dir)
        caller = context.store.itineraries.get(self._service.itinerary or "")
        if caller is None or caller.repository is None:
            return declared
        real = (await context.node.files.locate(declared)).work_dir
        if not within(real, caller.repository):
            raise LaunchError(f"its `work_dir` is outside {caller.repository}, so no worktree has it")
        return os.path.normpath(f"{context.home.worktrees}/{caller.id}/{relative(real, caller.repository)}")

    async def _supervise(self) -> None:
        try:
            if not self.adoption_over.is_set():
                await self._adopt()
            exit = await self._execution.run(self)
            how = "its process was lost" if exit.code is None else f"it exited with code {exit.code}"
            said = await self._node.launches.last_lines(self._service.launch) or self._postponed_for
            why = (self._fault or exit.error or how) + (f": {said}" if said else "")
        except Exception as error:
            why = f"Tower could not follow its output: {cause_of(error, self._service.id)}"
            await self._execution.kill()
        self.stop_waiting()
        self._serve(None)
        self._transcript.close()
        self._on_exit(self._context.secrets.blank(why))

    def _watch_port(self) -> None:
        if self._template.ready == "port":
            self._context.spawn(self._probe_port())

    async def _probe_port(self) -> None:
        """A probe that fails is repeated, until the deadline ends the process."""
        while self._deadline is not None:
            await self._context.released.wait()
            if await self._node.network.accepts(self._service.port or 0) and self._deadline is not None:
                self._on_listening()
            await asyncio.sleep(_PROBE_EVERY)

    def _give_up(self) -> None:
        self._fault = f"it was not ready within {brief(self._template.ready_timeout)}"
        self.end(at_once=True)
