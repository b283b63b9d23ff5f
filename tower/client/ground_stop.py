"""The client's side of the Ground Stop, which works whether the engine is healthy, stalled or dead."""

from __future__ import annotations

from tower.client.control import ask
from tower.protocol import requests
from tower.protocol.errors import NoEngine, TowerError
from tower.protocol.home import Home, StopFlag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.protocol.views import GroundStopState

_STALLED_AFTER = 5.0


def engage(home: Home) -> GroundStopState:
    """Freeze everything. Returns only if the engine, or else this process, has seen every process stop.

    That is on this machine. Only an engine can reach the other nodes.
    """
    try:
        answer: GroundStopState = ask(home, requests.EngageGroundStop(), patience=1.0)
    except (TowerError, OSError, ValueError) as error:
        if isinstance(error, TowerError) and error.code == "not_operator":
            raise
        from tower.client import leftovers

        return {"engaged": True, "frozen": leftovers.freeze(home), "engine": False, "unanswered": []}
    return _confirmed(home, answer) if answer.setdefault("unanswered", []) else answer


def _confirmed(home: Home, so_far: GroundStopState) -> GroundStopState:
    """Wait for the other nodes. The stop holds whatever becomes of the engine meanwhile."""
    try:
        answer: GroundStopState = ask(home, requests.ConfirmGroundStop(), patience=_STALLED_AFTER)
    except (TowerError, OSError, ValueError) as error:
        if type(error) is TowerError:  # A node could not freeze every process.
            raise
        return so_far
    return answer


def release(home: Home) -> GroundStopState:
    try:
        require_answer(home)
        answer: GroundStopState = ask(home, requests.ReleaseGroundStop())
    except NoEngine:
        from tower.client import leftovers

        leftovers.refuse_agents(home)
        leftovers.refuse_if_unrecorded(home)
        StopFlag(home).clear()
        return {"engaged": False, "frozen": 0, "engine": False, "unanswered": []}
    if answer["engaged"]:
        raise TowerError("the Ground Stop is still engaged; see `tower status`")
    return answer


def require_answer(home: Home) -> None:
    """Raise `NoAnswer` if the engine is stalled.

    A request sent to a stalled engine would take effect whenever it resumed, perhaps after a later stop.
    """
    ask(home, requests.WatchBoard(topics=["summary", "prompts"]), patience=_STALLED_AFTER)
