"""The events about a cluster's nodes. What `events` says of changes holds here too."""

from collections.abc import Sequence

from tower.protocol.events import AuditEvent


class NodeHeard(AuditEvent, kind="node.up"):
    node: str


class NodeFellSilent(AuditEvent, kind="node.silent"):
    node: str


class NodeGivenUp(AuditEvent, kind="node.lost"):
    node: str
    runs: Sequence[str]


class NodeReadmitted(AuditEvent, kind="node.returned"):
    node: str


class NodeForgotten(AuditEvent, kind="node.forgotten"):
    node: str


class NodeFoundUnfit(AuditEvent, kind="node.unfit"):
    node: str
    need: str
    why: str


class NodeFoundFit(AuditEvent, kind="node.fit"):
    node: str
    need: str


class ItineraryMoved(AuditEvent, kind="itinerary.moved"):
    itinerary: str
    node: str


class WorkSetAside(AuditEvent, kind="worktree.set_aside"):
    itinerary: str
    node: str
    branch: str | None
    fault: str | None
