"""The Ground Stop as a client works it, whether the engine is well, wedged or dead."""

from __future__ import annotations

import os

from tower.client.control import ask
from tower.protocol import requests
from tower.protocol.errors import NoAnswer, NoEngine, Refused, TowerError
from tower.protocol.home import Home, StopFlag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tower.protocol.views import GroundStop


def engage(home: Home) -> GroundStop:
    try:
        answer: GroundStop = ask(home, requests.EngageGroundStop(), patience=1.0)
    except (NoEngine, NoAnswer):
        return _engage_alone(home)
    return answer


def release(home: Home) -> GroundStop:
    try:
        answer: GroundStop = ask(home, requests.ReleaseGroundStop())
    except NoEngine:
        refuse_agents(home)
        StopFlag(home).clear()
        return {"engaged": False, "frozen": 0, "engine": False}
    return answer


def refuse_agents(home: Home) -> None:
    """Keep runs out of what a client does without an engine."""
    from tower.process.rescue import owner_among

    if owner_among(home.live_folders(), os.getpid()):
        raise Refused("only the operator may do this, and this process belongs to a run", "not_operator")


def _engage_alone(home: Home) -> GroundStop:
    from tower.process.rescue import freeze_folders

    refuse_agents(home)
    freeze_folders(home.live_folders())
    try:
        home.create()
        StopFlag(home).set()
    except OSError as error:
        raise TowerError(f"the runs are frozen, but the stop could not be recorded: {error}") from None
    # A slow engine may have started a run before it could see the flag.
    return {"engaged": True, "frozen": freeze_folders(home.live_folders()), "engine": False}
