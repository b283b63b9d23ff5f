"""What the screen says once, says whole, or leaves out; and keys that arrive together."""

import pytest

from tests.support import scenes
from tests.support.scenes import NOW
from tests.ui import backlogs, states
from tower.ui.panes import flight_rows

pytestmark = pytest.mark.anyio


async def test_flights_and_banners_say_only_what_tells_something_and_say_it_whole(screen, tmp_path):
    scene = scenes.busy(tmp_path)
    scene.itinerary("itn-2", "Publish", 50, state="failed", ended_at=NOW, fault="publisher failed: no disk")
    scene.run("run-4", "publisher", "itn-2", 50, "no disk", state="failed", ended_at=NOW, taint="private")
    scene.run("run-5", "reviewer", "itn-1", 2, "", state="frozen", paused=True)
    scene.board.factory["problems"] = [states.PROBLEM | {"text": f"{'a long cause ' * 9}and the fix"}]
    async with screen(scene, (99, 30)) as operator:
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


def test_a_report_is_not_dimmed(tmp_path):
    scene = states.empty(tmp_path)
    scene.run("run-1", "coder", "itn-1", 9, "Fixed it", state="succeeded", ended_at=NOW, report="Fixed it")
    entry = flight_rows.FlightEntry("run-1", None, run=scene.board.runs["run-1"])
    *_, doing = flight_rows.render(entry, scene.board, NOW, folded=False)
    assert doing == [("Fixed it", "")]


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


async def test_in_80_columns_a_title_takes_the_room_of_a_note_and_a_failure_is_in_view(screen, tmp_path):
    scene, title = backlogs.morning(tmp_path), "Warn the buyer when stock is low"
    scene.task("stock", "review", title)
    scene.task("web", "review", "Import the prices of the web shop", untrusted=True)
    async with screen(scene, (80, 24)) as operator:
        await operator.press("b")
        await operator.sees(title, "rounding of tax      +4 -1", "… untrusted")
        await operator.press("down", "down", "down")
        await operator.sees("│ E   assert 18 == 19", "│ 1 failed  ")
        await operator.no_longer_sees("collected")
        await operator.press("?")
        await operator.sees("Merge or push the change", "pgdn scroll")


async def test_an_event_begins_with_its_subject_and_its_outcome_and_is_found_by_its_ids(screen, tmp_path):
    scene = backlogs.morning(tmp_path)
    scene.task("tsk-1", "blocked", "Show VAT")
    scene.board.tasks["tsk-1"]["key"] = None
    moved = {"kind": "task.moved", "task": "tsk-1", "move": "block", "state": "blocked", "detail": "no rate"}
    ended = {"kind": "run.ended", "agent": "coder", "state": "succeeded", "exit_code": 0, "cost_usd": 0.168}
    scene.answers["events"] = [{"id": 1, "at": NOW - 86400, **ended}, {"id": 2, "at": NOW, **moved}]
    async with screen(scene, (80, 24)) as operator:
        await operator.press("e")
        await operator.sees(
            "Show VAT    ✗ blocked  no rate", "coder       ✓ succeeded  $0.17", "14 Jan 08:00"
        )
        await operator.no_longer_sees("tab Pane")
        await operator.burst(*"/tsk-1", "enter")
        await operator.sees("/tsk-1 · 1 event")
