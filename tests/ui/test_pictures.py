"""Snapshot and layout tests. `pytest tests/ui --snapshot-update` updates the snapshots."""

import pytest

from tests.support import scenes
from tests.support.screen import Operator
from tests.ui import backlogs
from tower.ui.app import TowerApp
from tower.ui.settings import Settings
from widgets.spans import both_ends, text_of

SMALL, USUAL, LARGE = (80, 24), (120, 40), (200, 55)
ALWAYS = ("GROUND STOP", "Flights", "Scent field", "Friction")


@pytest.fixture
def picture(snap_compare):
    def matches(scene, *words, size=USUAL, theme="dark", ready=None):
        async def look(pilot):
            operator = Operator(pilot)
            await operator.sees(*words)
            await operator.settled()
            if ready:
                await ready(operator)
            await pilot.pause()

        return snap_compare(TowerApp(scene, Settings(theme), scene.now), terminal_size=size, run_before=look)

    return matches


def test_the_main_screen(picture, tmp_path):
    shown = (
        "1 flying",
        "$2.20 of $100",
        "● developer",
        "~$0.79",
        "no route",
        "CLAIMED",
        "4 collisions prevented",
    )
    assert picture(scenes.busy(tmp_path), *ALWAYS, *shown, "9 in 15 minutes", "The total is rounded twice.")


def test_the_light_theme(picture, tmp_path):
    assert picture(scenes.busy(tmp_path), *ALWAYS, "9 in 15 minutes", theme="light")


def test_a_small_terminal_still_shows_the_field_the_sparkline_the_flights_and_the_stop(picture, tmp_path):
    assert picture(scenes.busy(tmp_path), *ALWAYS, "src/cart.py", "█", "? Help", size=SMALL)


def test_the_gates_prompt(picture, tmp_path):
    evidence = ("curl -d @report.md", "example.com", "above the clearance of public", "1. analyst read .env")
    buttons = ("1 Allow once", "2 Allow for this session", "3/esc Deny", "denied in 59:56", "GROUND STOP")
    assert picture(scenes.busy(tmp_path).prompt(), *evidence, *buttons, ready=Operator.prompt)


def test_the_tasks_view(picture, tmp_path):
    async def open_tasks(operator):
        await operator.press("b")
        await operator.sees("REVIEW 2", "Tax was rounded twice.", "12 passed", "# Round once", "y Approve")

    assert picture(backlogs.morning(tmp_path), *ALWAYS, "3 WAITING FOR YOU", ready=open_tasks)


def test_the_stopped_screen(picture, tmp_path):
    assert picture(scenes.busy(tmp_path).stop(), "7 processes frozen", "R Release", "A Abort", "‖ developer")


@pytest.mark.anyio
@pytest.mark.parametrize("size", [SMALL, USUAL, LARGE])
async def test_what_waits_and_what_it_costs_are_in_view_however_crowded(screen, tmp_path, size):
    scene = scenes.overloaded(tmp_path)
    scene.question("a-3", "Which one? " * 99)
    async with screen(scene, size) as operator:
        await operator.sees(*ALWAYS, "1 WAITING FOR YOU", "$12,345.60", "a-3 asks: Which one?", "g Open")


@pytest.mark.anyio
async def test_a_huge_call_scrolls_and_leaves_the_trail_and_the_buttons_in_view(screen, tmp_path):
    command = "\n".join(f"line {number}" for number in range(300))
    async with screen(scenes.busy(tmp_path).prompt(input={"command": command}), SMALL) as operator:
        await operator.prompt()
        await operator.sees("line 0", "more lines", "analyst → publisher", "3/esc Deny", "GROUND STOP")
        await operator.press("end")
        await operator.sees("line 299")
        await operator.no_longer_sees("more lines")


@pytest.mark.anyio
async def test_an_empty_pane_says_how_to_fill_it(screen, tmp_path):
    async with screen(scenes.Scene(tmp_path)) as operator:
        await operator.sees("Press n to send a flight.", "as does m here", "Select a run")


@pytest.mark.anyio
async def test_without_colour_states_and_the_focus_are_still_told_apart(screen, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with screen(scenes.busy(tmp_path)) as operator:
        await operator.sees("┏━ Flights", "╭─ Scent field", "✓ analyst", "● developer", "✗ developer")


@pytest.mark.anyio
async def test_banners_take_no_pane_away(screen, tmp_path):
    async with screen(scenes.busy(tmp_path).prompt().stop(), size=(100, 30)) as operator:
        await operator.sees("g Open", "R Release", "Routes", "Transcript:", *ALWAYS[1:])


def test_long_names_that_differ_at_their_ends_still_do():
    assert text_of(both_ends([("an-agent-for-the-backend-17", "")], 16)) == "an-agent-fo…d-17"


@pytest.mark.anyio
async def test_a_prompt_wraps_its_lines_without_losing_a_character(screen, tmp_path):
    scene = scenes.busy(tmp_path).prompt(input={"command": "¤" * 200}, why="§" * 200)
    async with screen(scene, SMALL) as operator:
        await operator.prompt()
        await operator.pilot.pause()
        assert (operator.text.count("¤"), operator.text.count("§")) == (200, 200)


@pytest.mark.anyio
async def test_a_route_with_a_waiting_flight_is_shown_in_the_list_form(screen, tmp_path):
    scene = scenes.overloaded(tmp_path)
    route = scene.board.factory["routes"][0]
    flight = {"id": "flt-1", "itinerary": "itn-0", "state": "queued", "due_at": None, "title": "Next"}
    scene.board.flights["flt-1"] = {**flight, "sender": route["senders"][0], "to": route["to"][0]}
    async with screen(scene) as operator:
        await operator.sees(f"→ {route['to'][0]}")
        assert operator.app.is_running
