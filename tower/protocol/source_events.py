"""The events about pipelines' sources. What `events` says of changes holds here too."""

from tower.protocol.events import AuditEvent


class SourceChanged(AuditEvent, kind="source.changed"):
    pipeline: str
    added: int
    edited: int
    dropped: int
    restored: int


class SourceFailed(AuditEvent, kind="source.failed"):
    pipeline: str
    why: str


class SourceRecovered(AuditEvent, kind="source.recovered"):
    pipeline: str
