"""What the screen says once, says whole, or leaves out; and keys that arrive together."""

import pytest

from tests.support import scenes
from tests.support.scenes import NOW
from tests.ui import states

pytestmark = pytest.mark.anyio


async def test_flights_and_banners_say_only_what_tells_something_and_say_it_whole(screen, tmp_path):
    scene = scenes.busy(tmp_path)
    scene.itinerary("itn-2", "Publish", 50, state="failed", ended_at=NOW, fault="publisher failed: no disk")
    scene.run("run-4", "publisher", "itn-2", 50, "no disk", state="failed", ended_at=NOW, taint="private")
    scene.run("run-5", "reviewer", "itn-1", 2, "", state="frozen", paused=True)
    scene.board.factory["problems"] = [states.PROBLEM | {"text": f"{'a long cause ' * 9}and the fix"}]
    async with screen(scene, (80, 30)) as operator:
        await operator.sees("1 flying  1 paused", "private  failed", "▸ build  Add a gift", "the fix")
        said = [operator.text.count(words) for words in ("flying", "no disk", "internal", "Added it")]
        assert said == [1, 1, 0, 0]
        await operator.press("end", "space")
        await operator.sees("Added it")
        scene.board.runs["run-4"]["doing"] = "no disk: 0"
        operator.app.desk.changed(frozenset({"runs"}))
        await operator.no_longer_sees("publisher failed:")
        assert operator.text.count("no disk") == 1


async def test_with_two_agents_the_flights_get_the_room(screen, tmp_path):
    scene, report = scenes.busy(tmp_path), "The total was rounded twice, and now it is not"
    scene.routes(("analyst", "developer"))
    scene.board.runs["run-1"]["doing"] = report
    async with screen(scene, (160, 45)) as operator:
        await operator.sees(report)
        await operator.until(lambda: operator.app.main.deck.panes["flights"].region.height >= 33)


async def test_text_in_the_same_burst_as_the_key_that_opens_its_field_is_kept(screen, tmp_path):
    async with screen(states.flying(tmp_path), (80, 24)) as operator:
        await operator.burst(*"/failed", "enter")
        await operator.sees("/failed ─", "✗ publisher")
        await operator.burst(*"nquick")
        await operator.sees("New flight", "quick")
        await operator.press("escape")
        await operator.no_longer_sees("quick")
        await operator.burst(*"mquiet")
        await operator.sees("quiet")
