import pytest

from tests.support.in_process import InProcessCluster
from tests.support.probes import Probe, greeting, states_are


@pytest.fixture
async def engine():
    """Starts an engine's cluster on some wires. `new` maps the names of further nodes to their options."""
    clusters, wires = [], []

    async def start(*old, lease=30.0, factory="shop", **new):
        cluster = InProcessCluster(greeting(lease, factory), lambda channel: channel)
        clusters.append(cluster)
        for wire in old:
            cluster.attach(wire)
        added = [cluster.add(name, Probe.open, **options) for name, options in new.items()]
        wires.extend(added)
        await states_are(cluster, **{wire.member.name: "up" for wire in (*old, *added)})
        return cluster, *added

    yield start
    for wire in wires:
        wire.mend()
    for cluster in clusters:
        await cluster.close()
    for wire in wires:
        await wire.host.close()
