"""A cluster's nodes as clients see them, and the requests for them."""

from typing import Literal, NamedTuple, TypedDict

from tower.protocol.requests import StoreChange, StoreQuery

NodeState = Literal["joining", "up", "unfit", "silent", "lost", "returned", "refused"]


class NodeRow(TypedDict):
    name: str
    state: NodeState
    tags: list[str]
    slots: int
    used: int
    why: str | None
    """The cause of its state, and the fix. It may hold the node's own words."""


class ClusterView(TypedDict):
    address: str
    nodes: list[NodeRow]
    """By name."""
    fault: str | None
    """Why the scheduler cannot be reached, and the fix."""
    unserved: list[str]
    """A line for each pipeline that no node could serve."""


class ListNodes(StoreQuery[ClusterView], op="cluster"):
    """Refused as a bad request if the factory has no cluster."""


class ForgetNode(StoreChange[None], op="cluster.forget"):
    """Stop listing a lost node, unless it returns."""

    name: str


class ClusterFault(NamedTuple):
    node: str | None
    """`None` for a fault of the cluster as a whole."""
    text: str


def faults(cluster: ClusterView) -> list[ClusterFault]:
    """Return what only the operator can fix. A node that is joining or has returned needs nobody."""
    ailing = (row for row in cluster["nodes"] if row["state"] in ("unfit", "silent", "lost", "refused"))
    return [
        *(ClusterFault(None, text) for text in (cluster["fault"], *cluster["unserved"]) if text),
        *(ClusterFault(row["name"], _news_of_node(row)) for row in ailing),
    ]


def news(cluster: ClusterView) -> list[str]:
    """Return a line for each fault, the scheduler's first."""
    return [*filter(None, [cluster["fault"]]), *news_of_nodes(cluster), *cluster["unserved"]]


def news_of_nodes(cluster: ClusterView) -> list[str]:
    ailing = [row for row in cluster["nodes"] if row["state"] not in ("joining", "up")]
    ailing.sort(key=lambda row: row["state"] == "lost")
    return list(map(_news_of_node, ailing))


def _news_of_node(row: NodeRow) -> str:
    return f"The node {row['name']} is {row['state']}. {row['why'] or ''}".rstrip()
