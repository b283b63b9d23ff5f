"""Services: the verbs, each a move in the lifecycle's table, and the processes that follow from them."""

import asyncio
import os
import shutil
import socket
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tower.durations import brief
from tower.engine.core.context import Context
from tower.engine.core.transcripts import Follower, Transcript, last_words, put_away
from tower.factory.model import Agent, Template
from tower.node.child_env import child_environment
from tower.process.interface import Exit, Launch, Tree
from tower.protocol import events
from tower.rules import lifecycle
from tower.rules.lifecycle import Move
from tower.rules.records import OPERATOR, Service, ServiceState
from tower.rules.refusal import GROUND_STOP, Refusal, listing, quoted
from tower.runners.placeholders import expand
from tower.timers import Countdown

TOWER = "tower"
_KNOCK_EVERY = 0.05
_STOPPED = (ServiceState.HELD, ServiceState.RETIRED)


@dataclass
class _Process:
    tree: Tree
    template: Template
    follower: Follower
    deadline: Countdown | None = None
    fault: str | None = None


class Services:
    """Where a verb takes an agent, `None` is the operator."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store
        self._processes: dict[str, _Process] = {}

    def visible(self, agent: Agent | None) -> list[Service]:
        return [
            service for service in self._store.services.live.values() if lifecycle.may_see(service, agent)
        ]

    def any_running(self) -> bool:
        return any(service.running for service in self._store.services.live.values())

    def named(self, name: str, agent: Agent) -> list[Service]:
        """By id or subject, or else by name."""
        visible = self.visible(agent)
        found = [each for each in visible if name in (each.id, each.subject)]
        return found or [each for each in visible if each.name == name]

    def of_launch(self, launch: str) -> Service | None:
        service = self._store.services.live.get(launch.partition(".")[0])
        return service if service and service.running and service.launch == launch else None

    def register(self, template: str, name: str, agent: Agent | None) -> Service | Refusal:
        context, services = self._context, self._store.services
        if context.stopped:
            return GROUND_STOP
        if refusal := lifecycle.may_register(context.factory.templates, template, name, agent):
            return refusal
        if taken := services.select("template = ? AND name = ?", template, name):
            return Refusal(
                "name_taken", f"{template} has a service {name} already ({taken[0].id}); choose another name"
            )
        by, subject = (
            agent.name if agent else OPERATOR,
            f"{context.factory.templates[template].subject}.{name}",
        )
        history = (lifecycle.entry(None, ServiceState.ASLEEP, by, context.clock.now()),)
        service = Service(
            services.new_id("svc"), template, name, subject, agent.name if agent else None, history=history
        )
        with self._store.transaction():
            self._store.events.add(
                events.ServiceRegistered(service=service.id, template=template, name=name, by=by)
            )
            return services.put(service)

    def change(self, key: str, move: Move, agent: Agent | None) -> Service | Refusal:
        service = self._store.services.live.get(key)
        if service is None:
            return Refusal(
                "no_such_service", f"there is no service {quoted(key)}; `services` lists them by id"
            )
        if refusal := lifecycle.may_change(service.template, agent):
            return refusal
        if move is Move.START and (refusal := self._may_start(service)):
            return refusal
        return self._move(service, move, agent.name if agent else OPERATOR)

    def ready(self, service: Service) -> Service | Refusal:
        return (
            service if service.state is ServiceState.LIVE else self._move(service, Move.READY, service.name)
        )

    async def until(self, key: str, condition: Callable[[Service], bool]) -> Service:
        news = asyncio.Event()
        listeners = self._store.services.listeners
        listeners.append(listener := lambda _key: news.set())
        try:
            while not condition(service := self._store.services[key]):
                news.clear()
                await news.wait()
        finally:
            listeners.remove(listener)
        return service

    def hold_all(self, why: str, *, at_once: bool = False) -> None:
        for key, process in tuple(self._processes.items()):
            self._context.attempt(partial(self._move, self._store.services[key], Move.STOP, TOWER, why))
            process.tree.end(0.0 if at_once or self._context.stopped else process.template.stop_timeout)

    def adopt(self) -> None:
        for service in [each for each in self._store.services.live.values() if each.running]:
            tree = self._context.processes.adopt(self._folder(service))
            if tree is not None:
                self._attach(service, tree)
                if service.state in _STOPPED:
                    self._end(service)
            elif service.state is ServiceState.ASLEEP:
                self._launch(service)
            else:
                self._exited(service.id, "its process was lost")

    def close(self) -> None:
        for process in self._processes.values():
            process.follower.close()

    def _may_start(self, service: Service) -> Refusal | None:
        context = self._context
        template = context.factory.templates.get(service.template)
        if context.stopped:
            return GROUND_STOP
        if template is None:
            return Refusal("no_such_template", f"the factory no longer has the template {service.template}")
        if unset := [name for name in template.env_from if name not in context.environment]:
            return Refusal(
                "missing_env", f"{template.name} needs {listing(unset)} in the engine's environment"
            )
        return None

    def _move(self, service: Service, move: Move, by: str, note: str | None = None) -> Service | Refusal:
        moved = lifecycle.moved(service, move, by=by, at=self._context.clock.now(), note=note)
        if isinstance(moved, Refusal):
            return moved
        effects = {
            Move.START: self._launch,
            Move.READY: self._stop_waiting,
            Move.STOP: self._end,
            Move.RETIRE: self._end,
        }
        with self._store.transaction():
            moved = self._store.services.put(
                replace(moved, port=_free_port()) if move is Move.START else moved
            )
            self._store.events.add(
                events.ServiceMoved(service=moved.id, move=move, state=moved.state, by=by, note=note)
            )
            if move in effects:
                self._store.after_commit(partial(effects[move], moved))
        return moved

    def _launch(self, service: Service) -> None:
        context, folder = self._context, self._folder(service)
        template = self._template(service)
        values = {"factory_dir": str(context.factory.folder), "name": service.name, "port": str(service.port)}
        environment = child_environment(
            context.home, context.environment, template.env_from, template.env
        ) | {
            "TOWER_SERVICE": service.id,
            "TOWER_SUBJECT": service.subject,
            "PORT": str(service.port),
            "TOWER_MCP_URL": f"{context.api_url}/mcp",
            "TOWER_TOKEN": context.tokens.of(service.launch),
        }
        try:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(mode=0o700)
            os.makedirs(template.work_dir, exist_ok=True)
        except OSError as error:
            context.insist(partial(self._exited, service.id, f"it could not be started: {error}"))
        else:
            launch = Launch(folder, expand(template.command, values), environment, template.work_dir)
            self._attach(service, context.processes.start(launch))

    def _attach(self, service: Service, tree: Tree) -> None:
        context, template = self._context, self._template(service)
        transcript = Transcript(context, service.id)

        def read(source: str, lines: bytes, replayed: bool) -> None:
            if not replayed:
                transcript.write("stderr" if source == "stderr" else "output", lines.decode(errors="replace"))

        def drained(exit: Exit) -> None:
            transcript.close()
            how = "its process was lost" if exit.code is None else f"it exited with code {exit.code}"
            said = last_words(context, self._folder(service))
            why = (process.fault or exit.error or how) + (f": {said}" if said else "")
            context.insist(partial(self._exited, service.id, why))

        follower = Follower(context, self._folder(service), read, transcript)
        process = self._processes[service.id] = _Process(tree, template, follower)
        tree.on_exit(lambda exit: follower.finish(partial(drained, exit)))
        if service.state is ServiceState.ASLEEP:
            process.deadline = context.timers.after(template.ready_timeout, partial(self._give_up, process))
            if template.ready == "port":
                context.spawn(self._knock(service, process))

    async def _knock(self, service: Service, process: _Process) -> None:
        def is_starting() -> bool:
            return self._processes.get(service.id) is process and process.deadline is not None

        while is_starting():
            await self._context.released.wait()
            with socket.socket() as probe:
                probe.settimeout(_KNOCK_EVERY)
                accepts = probe.connect_ex(("127.0.0.1", service.port or 0)) == 0
            if accepts and is_starting():
                self._context.attempt(lambda: self._move(self._store.services[service.id], Move.READY, TOWER))
            await asyncio.sleep(_KNOCK_EVERY)

    def _stop_waiting(self, service: Service) -> None:
        if (process := self._processes.get(service.id)) and process.deadline:
            process.deadline.cancel()
            process.deadline = None

    def _give_up(self, process: _Process) -> None:
        process.deadline = None
        process.fault = f"it was not ready within {brief(process.template.ready_timeout)}"
        process.tree.end()

    def _end(self, service: Service) -> None:
        self._stop_waiting(service)
        if process := self._processes.get(service.id):
            process.tree.end(0.0 if self._context.stopped else process.template.stop_timeout)

    def _exited(self, key: str, why: str) -> None:
        service = self._store.services[key]
        self._stop_waiting(service)
        self._move(service, Move.EXIT, TOWER, None if service.state in _STOPPED else why)
        self._processes.pop(key, None)
        self._context.spawn(put_away(self._context, self._folder(service), keep=False), finish=True)

    def _template(self, service: Service) -> Template:
        """One that has left the factory still has a process to end."""
        factory = self._context.factory
        return factory.templates.get(service.template) or Template(
            service.template, ("false",), "", factory.folder
        )

    def _folder(self, service: Service) -> Path:
        return Path(self._context.home.live, service.launch)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
