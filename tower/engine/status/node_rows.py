"""A cluster's nodes as clients see them: what the cluster reports, joined with what the store remembers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tower.durations import brief
from tower.engine.core.nodes import cluster_in_force
from tower.factory.cluster import ClusterSettings
from tower.factory.model import Factory
from tower.factory.placement import unserved
from tower.node.cluster import ClusterStatus, NodeState, NodeStatus
from tower.protocol.cluster import ClusterView, NodeRow
from tower.rules.health.node_health import DISK, NodeCondition
from tower.rules.refusal import Refusal
from tower.store.store import Store
from tower.text import sentence

NO_CLUSTER = Refusal(
    "bad_request",
    "this factory has no cluster; add a `[cluster]` table with `address` and `keys`, or see `tower cluster --help`",
)
_LONGEST_CAUSE = 1000
_UNHEARD = (NodeState.SILENT, NodeState.LOST)
_ABSENT = "It holds work, and has not joined the scheduler. Start `tower cluster node` there."


def cluster(
    factory: Factory, status: ClusterStatus, conditions: Mapping[str, NodeCondition], store: Store
) -> ClusterView | None:
    """With no engine the scheduler knows of no slot in use, so the store's itineraries count too."""
    if (settings := cluster_in_force(factory, store)) is None:
        return None
    placed = Counter(each.node for each in store.itineraries.live.values() if each.node)
    nodes = {name: NodeStatus(name, NodeState.SILENT, why=_ABSENT) for name in (*placed, *conditions)}
    nodes |= {each.name: each for each in status.nodes}
    for name, condition in conditions.items():
        if condition.is_forgotten and nodes[name].state in _UNHEARD:
            del nodes[name]
    if status.is_connecting:
        nodes = {name: replace(each, is_joining=True) for name, each in nodes.items()}
    is_known = not (status.is_connecting or status.fault)
    return {
        "address": settings.address,
        "nodes": [
            _node(nodes[name], conditions.get(name, NodeCondition()), placed[name], settings)
            for name in sorted(nodes)
        ],
        "fault": status.fault and sentence(status.fault, _LONGEST_CAUSE),
        "unserved": unserved(factory, [each.tags for each in nodes.values()]) if is_known else [],
    }


def _node(status: NodeStatus, condition: NodeCondition, placed: int, settings: ClusterSettings) -> NodeRow:
    row: NodeRow = {
        "name": status.name,
        "state": status.state.value,
        "tags": list(status.tags),
        "slots": status.slots,
        "used": max(status.used, placed),
        "why": status.why,
    }
    if condition.is_lost and status.state in _UNHEARD:
        row["state"], row["why"] = "lost", condition.why
    elif condition.is_lost and status.state is not NodeState.REFUSED:
        row["state"], row["why"] = "returned", "It takes work again once the engine has ended its old runs."
    elif condition.is_unfit and status.state is NodeState.UP:
        row["state"], row["why"] = "unfit", condition.why
    elif status.is_joining and status.state is NodeState.SILENT:
        row["state"], row["why"] = "joining", None
    row["why"] = row["why"] and sentence(row["why"], _LONGEST_CAUSE)
    if row["state"] == "silent" and placed:
        row["why"] = f"{row['why'] or ''} {_fate_of_work(settings)}".lstrip()
    elif row["state"] == "unfit" and DISK not in condition.unfit:
        row["why"] = f"{row['why']} Later work tries it again."
    return row


def _fate_of_work(settings: ClusterSettings) -> str:
    lease, limit = brief(settings.lease), brief(settings.give_up_after)
    return f"Its runs freeze after {lease} of silence, and its work flies elsewhere after {limit}."
