"""Nodes for an engine that runs in a thread. They are real, but in its process, and no Dask carries their requests."""

from functools import partial

from tests.support.in_process import InProcessCluster
from tests.support.waiting import until
from tower.cluster import opening
from tower.cluster.serving import open_served

TABLE = '[cluster]\naddress = "tls://127.0.0.1:1"\nkeys = "/no/keys"\n'


class Nodes:
    """Takes the place of the cluster that `tower` names. Each later engine finds the same nodes, restarted."""

    def __init__(self, tower, monkeypatch):
        self.cluster = None
        self.wires = {}
        self._tower = tower
        self._declared = {}
        monkeypatch.setattr(opening, "open_cluster", self._open)

    def add(self, name, *, slots=1, tags=(), env=None):
        """Adds a node to the running engine's cluster, and waits until it is up."""
        self._declared[name] = slots, tags, {**self._tower.env, **(env or {})}
        self._tower.inside(partial(self._attach, name))
        self.until(name, "up")

    def until(self, name, state):
        until(lambda: (found := self._status().get(name)) and found.state == state, f"{name} to be {state}")

    def used(self):
        return {name: node.used for name, node in self._status().items()}

    def _status(self):
        return {node.name: node for node in self._tower.inside(self.cluster.status).nodes}

    def _open(self, _address, _keys, greeting, make_node):
        self.cluster = InProcessCluster(greeting, make_node)
        for name in self._declared:
            self._attach(name)
        return self.cluster

    def _attach(self, name):
        slots, tags, environment = self._declared[name]
        serve = partial(open_served, environment=environment)
        self.wires[name] = self.cluster.add(name, serve, slots=slots, tags=tags)
