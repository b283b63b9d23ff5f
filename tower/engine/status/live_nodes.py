"""Keeps the board's rows in step with the cluster: its own, and those of the runs and tasks on its nodes."""

from tower.engine.core.context import Context
from tower.engine.health.node_health import NodeHealth
from tower.engine.status import node_rows
from tower.node.cluster import NodeState
from tower.protocol.cluster import ClusterView


class LiveNodes:
    def __init__(self, context: Context, health: NodeHealth) -> None:
        self.silent: set[str] = set()
        self._context = context
        self._health = health
        context.store.itineraries.listeners.append(self._itinerary_changed)
        for signal in (context.signals.nodes_changed, context.signals.factory_changed, health.changed):
            signal.connect(self._nodes_changed)

    def view(self) -> ClusterView | None:
        context = self._context
        return node_rows.cluster(
            context.factory, context.nodes.status(), self._health.conditions, context.store
        )

    def _nodes_changed(self) -> None:
        context, before = self._context, self.silent
        self.silent = {each.name for each in context.nodes.status().nodes if each.state is NodeState.SILENT}
        context.signals.changed("cluster", "")
        if changed := before ^ self.silent:
            for run in context.store.runs.live.values():
                if run.node in changed:
                    context.signals.changed("runs", run.id)

    def _itinerary_changed(self, key: str) -> None:
        """It may have changed its node, which its task's row and the cluster's show too."""
        context = self._context
        if context.nodes.cluster and (record := context.store.itineraries.in_view(key)):
            context.signals.changed("cluster", "")
            if record.task:
                context.signals.changed("tasks", record.task)
