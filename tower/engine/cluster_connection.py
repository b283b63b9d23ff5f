"""Opens the factory's cluster, and follows changes to its `[cluster]` table.

A cluster stays open until the engine ends. Its settings are stored, so work that is out on nodes comes back
even if the table has been removed.
"""

import secrets
from dataclasses import asdict

from tower.engine.core.context import Context
from tower.engine.core.nodes import cluster_in_force
from tower.factory.cluster import ClusterSettings
from tower.node.cluster import Cluster


class ClusterConnection:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.store

    def begin(self) -> None:
        self._use(cluster_in_force(self._context.factory, self._store))
        self._context.signals.factory_changed.connect(lambda: self._use(self._context.factory.cluster))

    def _use(self, settings: ClusterSettings | None) -> None:
        if settings is None or settings == self._context.nodes.settings:
            return
        self._context.nodes.settings = settings
        self._context.insist(
            lambda: self._store.set("cluster", {**asdict(settings), "keys": str(settings.keys)})
        )
        self._context.insist(self._connect)

    def _connect(self) -> None:
        context, settings = self._context, self._context.nodes.settings
        assert settings is not None
        if context.nodes.cluster is not None:
            context.nodes.cluster.reconfigure(settings.address, settings.keys, settings.lease)
            return
        context.nodes.attach(cluster := self._open(settings))
        context.spawn(self._follow(cluster))

    def _open(self, settings: ClusterSettings) -> Cluster:
        from tower.cluster import opening
        from tower.cluster.channel import Greeting
        from tower.cluster.remote.node import RemoteNode

        context, home = self._context, self._context.home
        if (identity := self._store.setting("identity")) is None:
            self._store.set("identity", identity := secrets.token_hex(16))
        greeting = Greeting(identity, context.factory.name, settings.lease, home.folder, home.factory)
        return opening.open_cluster(
            settings.address,
            settings.keys,
            greeting,
            lambda channel: RemoteNode(channel, context.nodes.home, context.secrets.expect),
        )

    async def _follow(self, cluster: Cluster) -> None:
        async for _ in cluster.changes():
            self._context.signals.nodes_changed()
