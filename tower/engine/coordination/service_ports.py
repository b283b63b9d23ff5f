"""Forwards the ports of the shared services, which run at home, to the loopback of every other node."""

import asyncio
from contextlib import aclosing

from tower.engine.core.context import Context
from tower.node.cluster import NodeState
from tower.rules.records import Service
from tower.rules.refusal import Refusal


class _Forward:
    def __init__(self, context: Context, node: str, port: int) -> None:
        self.is_open = False
        self.is_known = asyncio.Event()
        self.task = context.spawn(self._keep(context, node, port))
        self.task.add_done_callback(lambda _: self.is_known.set())

    async def _keep(self, context: Context, node: str, port: int) -> None:
        async with aclosing(context.nodes.named(node).network.forward(port)) as states:
            async for is_open in states:
                self.is_open = is_open
                context.signals.service_ports_changed()
                self.is_known.set()


class ServicePorts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._forwards: dict[tuple[str | None, int | None], _Forward] = {}
        """By node and port."""
        context.store.services.listeners.append(lambda _key: self._review())
        context.signals.nodes_changed.connect(self._review)

    def reaches(self, node: str | None, service: Service) -> bool:
        """Return whether a running service's address leads to it from a node."""
        if service.node == node:
            return True
        forward = self._forwards.get((node, service.port))
        return service.node is None and forward is not None and forward.is_open

    async def refusal(self, node: str | None, service: Service) -> Refusal | None:
        """Say why a shared service's address does not lead to it from a node, once the node has tried the port."""
        if service.node is not None or (forward := self._forwards.get((node, service.port))) is None:
            return None
        await forward.is_known.wait()
        if forward.is_open or forward.task.done():
            return None
        return Refusal(
            "not_now",
            f"{service.name} runs on the engine's host, and another program on {node} has its port {service.port}; "
            "stop and start the service, which gives it another",
        )

    def _review(self) -> None:
        context = self._context
        services = context.store.services.live.values()
        ports = [it.port for it in services if it.running and it.node is None and it.itinerary is None]
        nodes = context.nodes.all(NodeState.UP, NodeState.SILENT) if ports else ()
        wanted = {(node, port) for node in nodes if node is not None for port in ports if port}
        for key in self._forwards.keys() - wanted:
            self._forwards.pop(key).task.cancel()
        for node, port in wanted:
            if (node, port) not in self._forwards:
                self._forwards[node, port] = _Forward(context, node, port)
        context.signals.service_ports_changed()
