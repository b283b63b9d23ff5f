"""Registers services, and starts and ends their processes as `rules/coordination/lifecycle.py` decides."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from tower.engine.coordination.service_ports import ServicePorts
from tower.engine.coordination.service_process import Confiner, ServiceProcess
from tower.engine.core.context import Context
from tower.engine.core.executions import cause_of
from tower.factory.model import Agent
from tower.factory.service_template import Template
from tower.node.launches.interface import Adopted
from tower.node.network.local import free_port
from tower.protocol import events
from tower.rules.coordination import lifecycle
from tower.rules.coordination.lifecycle import Move
from tower.rules.records import OPERATOR, Service, ServiceState
from tower.rules.refusal import GROUND_STOP, Refusal, listing, quoted

TOWER = "tower"
_STOPPED = (ServiceState.HELD, ServiceState.RETIRED)


class Services:
    """Where a verb takes an agent, `None` is the operator. An `itinerary` is that of the agent's run."""

    def __init__(self, context: Context, confiner: Confiner) -> None:
        self.forwarded = ServicePorts(context)
        self._confiner = confiner
        self._context = context
        self._store = context.store
        self._processes: dict[str, ServiceProcess] = {}

    def ports(self, agent: Agent, node: str | None, itinerary: str | None = None) -> list[int]:
        """Return the ports of the running services that an agent may call, and can reach from a node."""
        running = (each for each in self.visible(agent, itinerary) if each.running)
        return [each.port for each in running if each.port and self.forwarded.reaches(node, each)]

    def visible(self, agent: Agent | None, itinerary: str | None = None) -> list[Service]:
        return [
            service
            for service in self._store.services.live.values()
            if lifecycle.may_see(service, agent) and not lifecycle.serves_another(service, itinerary)
        ]

    def any_running(self) -> bool:
        return any(service.running for service in self._store.services.live.values())

    def named(self, name: str, agent: Agent, itinerary: str) -> list[Service]:
        """Find the services that an agent can see, by id or subject, or else by name."""
        visible = self.visible(agent, itinerary)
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

    def change(
        self, key: str, move: Move, agent: Agent | None, itinerary: str | None = None
    ) -> Service | Refusal:
        service = self._store.services.live.get(key)
        if service is None:
            return Refusal(
                "no_such_service", f"there is no service {quoted(key)}; `services` lists them by id"
            )
        if refusal := lifecycle.may_change(service.template, agent):
            return refusal
        if lifecycle.serves_another(service, itinerary):
            return Refusal("not_now", f"{service.name} serves another worktree; register one of your own")
        note = None
        if move is Move.START:
            service = self._placed(service, itinerary)
            if refusal := self._may_start(service):
                return refusal
            note = service.node and f"on the node {service.node}"
        return self._move(service, move, agent.name if agent else OPERATOR, note)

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
            process.end(at_once=at_once)

    async def leave_worktree(self, itinerary: str) -> None:
        """Stop the services of a worktree that is about to close, and wait until their processes have gone."""

        def leave(key: str) -> None:
            with self._store.transaction():
                service = self._store.services.put(replace(self._store.services[key], itinerary=None))
                self._move(service, Move.STOP, TOWER, "its worktree closed")

        serving = [each for each in self._store.services.live.values() if each.itinerary == itinerary]
        for service in serving:
            await self._context.persist(partial(leave, service.id))
        for service in serving:
            await self.until(service.id, lambda now: not now.running or now.state not in _STOPPED)

    async def find(self) -> Mapping[str, Adopted | str | None]:
        """Adopt the processes at home. Text says why one could not be, and `None` that it never started."""
        found: dict[str, Adopted | str | None] = {}
        for service in [
            each for each in self._store.services.live.values() if each.running and not each.node
        ]:
            try:
                found[service.id] = await self._context.node.launches.adopt(service.launch)
            except Exception as error:
                found[service.id] = f"Tower could not adopt it: {cause_of(error, service.id)}"
        return found

    def resume(self, found: Mapping[str, Adopted | str | None]) -> None:
        for key, adopted in found.items():
            service = self._store.services[key]
            if isinstance(adopted, Adopted) or (adopted is None and service.state is ServiceState.ASLEEP):
                self._launch(service, adopted)
                if service.state in _STOPPED:
                    self._end(service)
            else:
                self._exited(key, adopted or "its process was lost")
        for service in [each for each in self._store.services.live.values() if each.running and each.node]:
            self._launch(service, is_inherited=True)
            if service.state in _STOPPED:
                self._end(service)

    async def until_adopted(self, node: str) -> None:
        """Wait until the processes that the last engine left on a node have been adopted, or found to be gone."""
        for key, process in tuple(self._processes.items()):
            if self._store.services[key].node == node:
                await process.adoption_over.wait()

    def close(self) -> None:
        for process in self._processes.values():
            process.close()

    def _may_start(self, service: Service) -> Refusal | None:
        context = self._context
        template = context.factory.templates.get(service.template)
        if context.stopped:
            return GROUND_STOP
        if template is None:
            return Refusal("no_such_template", f"the factory no longer has the template {service.template}")
        unset = [name for name in template.env_from if name not in context.environment]
        if unset and service.node is None:
            return Refusal(
                "missing_env", f"{template.name} needs {listing(unset)} in the engine's environment"
            )
        return None

    def _placed(self, service: Service, itinerary: str | None) -> Service:
        """Return a service with the worktree in which it is to start. The operator restarts it where it was."""
        caller = self._store.itineraries.get(itinerary or service.itinerary or "")
        if caller and caller.repository and self._template(service).serves_caller:
            return replace(service, itinerary=caller.id, node=caller.node)
        return replace(service, itinerary=None, node=None)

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
                replace(moved, port=free_port()) if move is Move.START else moved
            )
            self._store.events.add(
                events.ServiceMoved(service=moved.id, move=move, state=moved.state, by=by, note=note)
            )
            if move in effects:
                self._store.after_commit(partial(effects[move], moved))
        return moved

    def _launch(
        self, service: Service, adopted: Adopted | None = None, *, is_inherited: bool = False
    ) -> None:
        def listening() -> None:
            self._context.attempt(lambda: self._move(self._store.services[service.id], Move.READY, TOWER))

        self._processes[service.id] = ServiceProcess(
            self._context,
            service,
            self._template(service),
            adopted,
            is_inherited=is_inherited,
            confiner=self._confiner,
            on_listening=listening,
            on_exit=partial(self._exited, service.id),
        )

    def _stop_waiting(self, service: Service) -> None:
        if process := self._processes.get(service.id):
            process.stop_waiting()

    def _end(self, service: Service) -> None:
        if process := self._processes.get(service.id):
            process.end()

    def _exited(self, key: str, why: str) -> None:
        context = self._context

        def record() -> None:
            service = self._store.services[key]
            self._move(service, Move.EXIT, TOWER, None if service.state in _STOPPED else why)
            self._processes.pop(key, None)
            context.spawn(context.nodes.named(service.node).launches.discard(service.launch), finish=True)

        context.insist(record)

    def _template(self, service: Service) -> Template:
        """Return a stand-in for a template that has left the factory, since its process must still be ended."""
        factory = self._context.factory
        return factory.templates.get(service.template) or Template(
            service.template, ("false",), "", factory.folder
        )
