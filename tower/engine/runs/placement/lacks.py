"""Says why work has no node."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tower.factory.cluster import ANY_NODE
from tower.node.cluster import ClusterStatus, NodeState, NodeStatus
from tower.rules.refusal import listing

_MOST_NAMED = 3


@dataclass(frozen=True)
class Lack:
    why: str
    is_news: bool = False
    """The operator should hear of it. They need not, of slots that are taken or a cluster that is being joined."""
    is_lasting: bool = False
    """Nobody should wait for it to pass."""


ALL_TAKEN = Lack("all slots are taken")


def why_none(
    tags: Collection[str],
    status: ClusterStatus,
    matching: Sequence[NodeStatus],
    why_unfit: Callable[[str], str | None],
) -> str:
    """Explain why none of the nodes that match some tags can take work, with the fix."""
    if status.fault:
        return status.fault
    if status.is_connecting:
        return "the engine is connecting to the scheduler"
    if matching:
        causes = [
            f"{node.name}: {why_unfit(node.name) or _why_away(node)}" for node in matching[:_MOST_NAMED]
        ]
        more = " See `tower cluster` for the others." if len(matching) > _MOST_NAMED else ""
        return f"no node can take it. {' '.join(causes)}{more}"
    if ANY_NODE in tags:
        return "no node has joined the cluster; start one with `tower cluster node`"
    wanted = f"the tag {listing(tags)}" if len(tags) == 1 else f"any of the tags {listing(tags)}"
    return f"no node has {wanted}; start one with `tower cluster node --tag {next(iter(tags))}`"


def why_not_there(name: str, status: ClusterStatus, node: NodeStatus | None) -> Lack:
    """Explain why work cannot go on at the node that has its worktree."""
    if node is not None and node.state is NodeState.UP:
        return Lack(f"all slots are taken on {name}, which has its worktree")
    why = status.fault or (_why_away(node) if node else "It has not been heard from.")
    return Lack(f"its worktree is on {name}, which does not answer. {why}", is_news=bool(status.fault))


def _why_away(node: NodeStatus) -> str:
    if node.is_joining:
        return "It is joining."
    if node.state is NodeState.UP:
        return "It takes no work for now." if node.slots else "It has no slots."
    return node.why or f"It is {node.state}."
