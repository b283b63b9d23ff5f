"""How the screen shows work that is paused, parked or taken over."""

import pytest

from tests.support import scenes
from tests.support.scenes import NOW
from tests.ui import backlogs

pytestmark = pytest.mark.anyio

PARKED = {"state": "parked", "ended_at": NOW - 1}


async def test_a_working_task_says_why_it_stands_still_and_its_keys_follow(screen, tmp_path):
    scene = backlogs.morning(tmp_path)
    scene.board.tasks.clear()
    for key in ("a", "b", "c", "d"):
        scene.task(key, "working", itineraries=[key])
        scene.itinerary(key, key, 9, taken_over=key == "c")
    scene.run("run-a", "builder", "a", 5, "", state="frozen", paused=True)
    scene.run("run-b", "builder", "b", 5, "", held_for="help", **PARKED)
    scene.run("run-d", "builder", "d", 5, "", **PARKED)
    async with screen(scene, (80, 24)) as operator:
        await operator.sees("was parked")
        await operator.press("b")
        await operator.sees("‖ Task a", "◇ Task b", "◆ Task c", "● Task d", "‖ paused", "P Resume")
        await operator.press("j", "m")
        await operator.sees("◇ parked", "a message is no answer")


async def test_the_hints_keep_the_filter_and_the_palette_beside_the_keys_that_steer(screen, tmp_path):
    async with screen(scenes.busy(tmp_path)) as operator:
        await operator.sees("/ Filter", "m Tell", "P Pause", "^p Commands")
