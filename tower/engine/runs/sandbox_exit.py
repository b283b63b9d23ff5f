"""Judges the connections out of one sandbox, which its node carries."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import aclosing

from tower.engine.core.context import Context
from tower.engine.gate.connections import Admission
from tower.node.interface import Node
from tower.node.launches.interface import SandboxTerms
from tower.node.network.interface import Attempt, Closed, Opened
from tower.rules.calls import Verdict
from tower.rules.records import Service


class SandboxExit:
    def __init__(
        self,
        context: Context,
        node: Node,
        services: Callable[[], Iterable[Service]],
        name: str,
        terms: SandboxTerms,
        admission: Callable[[], Admission],
    ) -> None:
        """`services` lists those that it may call, and `name` is the node's for the launch or command.

        `admission` is called for each connection that needs judging.
        """
        self._context = context
        self._network = node.network
        self._services = services
        self._name = name
        self._terms = terms
        self._admission = admission
        self._judging: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        listeners = self._context.store.services.listeners
        listeners.append(self._open_ports)
        try:
            async with (
                asyncio.TaskGroup() as group,
                aclosing(self._network.exits(self._name, self._terms)) as stream,
            ):
                async for news in stream:
                    match news:
                        case Opened():
                            while self._judging:
                                self._judging.popitem()[1].cancel()
                            self._open_ports()
                        case Attempt(key):
                            self._judging[key] = group.create_task(self._govern(news))
                        case Closed(key):
                            self._judging.pop(key).cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            listeners.remove(self._open_ports)

    async def _govern(self, attempt: Attempt) -> None:
        def decide(verdict: Verdict | None) -> None:
            self._context.at_once(self._network.decide(self._name, attempt.key, verdict))

        await self._admission().govern(attempt.call, decide)

    def _open_ports(self, _changed: str = "") -> None:
        ports = [each.port for each in self._services() if each.running and each.port]
        self._context.at_once(self._network.open_ports(self._name, ports))
