"""Friction: counted signs that agents are getting in each other's way, or their own."""

from enum import StrEnum, auto

MAX_EVENTS = 100_000


class FrictionSignal(StrEnum):
    CLAIM_CONFLICT = auto()
    CLAIM_EXPIRED = auto()
    CLAIM_REFUSED_PERMIT = auto()
    CLAIM_REFUSED_PRESENCE = auto()
    CLAIM_REFUSED_ROLE = auto()
    EDIT_FAILED = auto()
    FLIGHT_REFUSED = auto()
    GATE_DENIED = auto()
    MERGE_CONFLICT = auto()
    OVERLAP = auto()
    RATE_LIMITED = auto()
    REGISTRATION_RENEWED = auto()
    RUN_FAILED = auto()
    WAIT_TIMEOUT = auto()
