"""The events about calls, grants and labels. What `events` says of changes holds here too."""

from collections.abc import Sequence
from typing import TypedDict

from tower.factory.model import Label
from tower.protocol.events import AuditEvent
from tower.protocol.views import Answer


class GateEvent(AuditEvent):
    run: str
    agent: str
    tool: str
    destination: str | None
    call: str


class HeldUse(TypedDict):
    """What held a call, in enough detail to judge it again."""

    tool: str
    program: str | None
    destination: str | None
    why: str
    is_classed: bool


class GateHeld(GateEvent, kind="gate.held"):
    taint: Label
    clearance: Label
    trail: Sequence[str]
    uses: Sequence[HeldUse] = ()
    losses: Sequence[str] = ()
    untrusted: bool = False


class GateAllowed(GateEvent, kind="gate.allowed"):
    taint: Label
    clearance: Label
    by: str
    answer: Answer | None


class GateDenied(GateEvent, kind="gate.denied"):
    by: str
    taint: Label | None = None
    clearance: Label | None = None
    why: str | None = None
    uses: Sequence[HeldUse] = ()
    untrusted: bool = False


class GateAnswered(AuditEvent, kind="gate.answered"):
    prompt: str
    run: str
    agent: str
    answer: str


class GateWithdrawn(AuditEvent, kind="gate.withdrawn"):
    run: str
    agent: str
    tool: str


class GrantEvent(AuditEvent):
    grant: str
    agent: str
    tool: str
    up_to: Label
    covers: str


class GrantAdded(GrantEvent, kind="grant.added"):
    pass


class GrantRevoked(GrantEvent, kind="grant.revoked"):
    pass


class GrantSaved(GrantEvent, kind="grant.saved"):
    pass


class LabelRose(AuditEvent, kind="label.rose"):
    run: str
    agent: str
    taint: Label
    trail: Sequence[str]


class LabelMarked(AuditEvent, kind="label.marked"):
    run: str
    agent: str
    trail: Sequence[str]


class LabelSet(AuditEvent, kind="label.set"):
    path: str
    taint: Label
    run: str
    untrusted: bool


class LabelCleared(AuditEvent, kind="label.cleared"):
    path: str
    by: str
