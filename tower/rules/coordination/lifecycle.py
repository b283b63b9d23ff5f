"""The state machine of a service."""

import re
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum, auto

from tower.factory.model import Agent
from tower.factory.service_template import Template
from tower.rules.records import Service, ServiceState
from tower.rules.refusal import Refusal, listing, nearest, quoted

ASLEEP, LIVE, HELD, RETIRED = ServiceState
_KEPT_HISTORY = 200


class Move(StrEnum):
    START = auto()
    READY = auto()
    STOP = auto()
    EXIT = auto()
    RETIRE = auto()


# (state, whether its process runs, move): the next state. Any other move is refused.
TRANSITIONS: Mapping[tuple[ServiceState, bool, Move], ServiceState] = {
    (ASLEEP, False, Move.START): ASLEEP,
    (HELD, False, Move.START): ASLEEP,
    (ASLEEP, True, Move.READY): LIVE,
    (ASLEEP, True, Move.STOP): HELD,
    (LIVE, True, Move.STOP): HELD,
    (ASLEEP, True, Move.EXIT): ASLEEP,
    (LIVE, True, Move.EXIT): ASLEEP,
    (HELD, True, Move.EXIT): HELD,
    (RETIRED, True, Move.EXIT): RETIRED,
    (ASLEEP, False, Move.RETIRE): RETIRED,
    (ASLEEP, True, Move.RETIRE): RETIRED,
    (LIVE, True, Move.RETIRE): RETIRED,
    (HELD, False, Move.RETIRE): RETIRED,
    (HELD, True, Move.RETIRE): RETIRED,
}


def moved(service: Service, move: Move, *, by: str, at: float, note: str | None = None) -> Service | Refusal:
    state = TRANSITIONS.get((service.state, service.running, move))
    if state is None:
        doing = (
            {ASLEEP: " and starting", HELD: " and stopping"}.get(service.state, "") if service.running else ""
        )
        return Refusal("not_now", f"{service.name} is {service.state}{doing}, so `{move}` does not apply")
    history = service.history
    if state is service.state and move is Move.START:
        note = note or "started"
    if state is not service.state or note:
        history = (*history, entry(service.state, state, by, at, note))[-_KEPT_HISTORY:]
    return replace(
        service,
        state=state,
        running={Move.START: True, Move.EXIT: False}.get(move, service.running),
        starts=service.starts + (move is Move.START),
        history=history,
    )


def entry(
    old: ServiceState | None, new: ServiceState, by: str, at: float, note: str | None = None
) -> dict[str, object]:
    return {"from": old, "to": new, "by": by, "at": at, **({"note": note} if note else {})}


def may_register(
    templates: Mapping[str, Template], template: str, name: str, agent: Agent | None
) -> Refusal | None:
    """Check whether an agent may register a service. `agent` is `None` for the operator, who always may."""
    if template not in templates:
        known = templates if agent is None else agent.deploy
        hint = f"{quoted(template)}{nearest(template, known)}"
        return Refusal("no_such_template", f"there is no template {hint}; choose from: {listing(known)}")
    if refusal := may_change(template, agent):
        return refusal
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return Refusal("bad_name", f"{quoted(name)} is no name; use up to 64 letters, digits, `-` and `_`")
    return None


def may_change(template: str, agent: Agent | None) -> Refusal | None:
    if agent is None or template in agent.deploy:
        return None
    return Refusal(
        "not_permitted", f"{agent.name} lacks {template} in its `deploy`; ask an agent that has it"
    )


def serves_another(service: Service, itinerary: str | None) -> bool:
    """Whether a service is running in a worktree that is not this itinerary's. `None` is the operator."""
    return service.running and itinerary is not None and service.itinerary not in (None, itinerary)


def may_see(service: Service, agent: Agent | None) -> bool:
    return agent is None or service.registrar == agent.name or service.template in agent.call
