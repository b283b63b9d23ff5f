"""Judges the connections out of one sandbox, which its node carries."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import aclosing

from tower.engine.core.context import Context
from tower.engine.gate.connections import Admission
from tower.node.cluster import NodeLost
from tower.node.interface import Node
from tower.node.launches.interface import SandboxTerms
from tower.node.network.interface import Attempt, Closed, Opened
from tower.rules.calls import Verdict


class SandboxExit:
    def __init__(
        self,
        context: Context,
        node: Node,
        service_ports: Callable[[], Collection[int]],
        name: str,
        terms: SandboxTerms,
        admission: Callable[[], Admission],
    ) -> None:
        """`service_ports` lists those of the services that it may call. `name` is the launch's or command's.

        `admission` is called for each connection that needs judging.
        """
        self._context = context
        self._network = node.network
        self._service_ports = service_ports
        self._name = name
        self._terms = terms
        self._admission = admission
        self._judging: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        """Serve until cancelled, or until the node is lost."""
        disconnect = self._context.signals.service_ports_changed.connect(self._open_ports)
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
            if not isinstance(cause := failures.exceptions[0], NodeLost):
                raise cause from None
        finally:
            disconnect()

    async def _govern(self, attempt: Attempt) -> None:
        def decide(verdict: Verdict | None) -> None:
            self._context.at_once(self._network.decide(self._name, attempt.key, verdict))

        await self._admission().govern(attempt.call, decide)

    def _open_ports(self) -> None:
        self._context.at_once(self._network.open_ports(self._name, self._service_ports()))
