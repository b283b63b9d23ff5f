"""The one list of what waits for the operator."""

import pytest

from tests.ui import states
from tower.ui.waits import waits

pytestmark = pytest.mark.anyio


async def test_the_opening_screen_has_the_whole_night_and_a_letter_opens_each_wait(screen, tmp_path):
    scene = states.after_a_night(tmp_path)
    async with screen(scene, (80, 24)) as operator:
        await operator.sees("18 merged", "9 for you", "$2.10 spent", "Merged into main", "Add a gift wrap")
        await operator.sees("a  ◆ Call", "b  ◆ Question", "c  ◆ Budget", "d  ‖ Runner", "e  ‖ Merging")
        await operator.sees("f  ! Node", "g  ◆ Review", "h  ◆ Review", "i  ✗ Blocked")
        await operator.press("i")
        await operator.sees("Task: euro")
        await operator.press("r", "g", "e", "y")
        await operator.until(lambda: scene.changes[1:])
        await operator.press("g", "c")
        await operator.sees("^r Cancel the itinerary")
        await operator.press("ctrl+r")
        await operator.sees("y Cancel it")
        await operator.press("escape", "escape", "g", "f")
        await operator.sees("State: full")
    assert [change.ids for change in scene.changes] == [["euro"], ["csv"]]


async def test_a_row_keeps_its_letter_when_those_above_it_go(screen, tmp_path):
    scene = states.tasks(tmp_path)
    async with screen(scene) as operator:
        await operator.press("g")
        await operator.sees("b  ◆ Review   Fix the rounding")
        scene.update("tax", state="merging")
        await operator.no_longer_sees("b  ◆ Review")
        await operator.press("b", "c")
        await operator.sees("Task: stock")


def test_a_host_that_is_not_known_is_said_to_be(tmp_path):
    (wait,) = waits(states.empty(tmp_path).prompt(destination="?").board)
    assert wait.summary == "publisher wants shell → an unknown host with private data"
