"""Pausing and taking over work, for the panes that list it."""

import contextlib
from typing import Any

from textual.app import App, SuspendNotSupported

from tower.client.board import Board
from tower.protocol import requests, results, unreached
from tower.protocol.errors import TowerError
from tower.ui.desk import Desk
from tower.ui.dialogs.base import confirm

_COST = (
    "Its runs end, and this screen gives way to the agent's own CLI, or to a shell for a script. "
    "The gate, the sandbox and the meter are off there. When you leave, you say where the work goes."
)


def is_paused(board: Board, id: str) -> bool:
    """Return whether any part of a run, an itinerary or a task is paused."""
    task = board.tasks.get(id)
    key = task["itineraries"][-1] if task and task["itineraries"] else id
    runs = (each for each in board.runs.values() if key in (each["id"], each["itinerary"]))
    return any(each and each["paused"] for each in (task, board.itineraries.get(key), *runs))


def pause_or_resume(desk: Desk, id: str) -> None:
    def report(paused: results.PauseChange) -> None:
        silent = paused["unanswered"]
        desk.say(f"Paused. {unreached.not_paused(silent) if silent else 'The same key resumes it.'}")

    if is_paused(desk.board, id):
        desk.do(requests.ResumeWork(id=id), "Resumed.")
    else:
        desk.do(requests.PauseWork(id=id), report)


def take_over(app: App[Any], desk: Desk, id: str, title: str) -> None:
    def give_way() -> None:
        from tower.client import takeover

        said, trouble = f"This screen cannot be suspended; run `tower takeover {id}` in a terminal.", True
        with contextlib.suppress(SuspendNotSupported), app.suspend():
            # Caught in here, since Textual does not come back from a block that raises.
            try:
                said, trouble = takeover.take_over(desk.link.home, id), False
            except TowerError as error:
                said = error.message
        desk.say(said, trouble=trouble)

    cost = f"{id}: {title}\n\n{_COST}"
    app.push_screen(
        confirm(
            desk, "Take this work over?", cost, "Take over", lambda: app.call_later(give_way), harmful=False
        )
    )
