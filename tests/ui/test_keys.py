from pathlib import Path

import pytest

from tests.support import scenes
from tower.protocol.errors import BadUsage
from tower.ui.app import TowerApp
from tower.ui.keys import KEYS
from tower.ui.settings import Settings, _checked, read_settings, settings_file


def settle(text):
    path = Path(settings_file())
    path.parent.mkdir(parents=True)
    path.write_text(text)
    return read_settings()


def test_settings_take_ids_with_or_without_quotes():
    settings = settle('theme = "light"\n[keys]\napp.new_flight = "N"\n"gate.once" = "y,f5"')
    assert settings == Settings("light", {"app.new_flight": "N", "gate.once": "y,f5", "app.notes": "alt+N"})


def test_a_newer_binding_gives_way_to_the_settings():
    assert settle('[keys]\nview.audit = "b"\napp.new_flight = "i"').keys == {
        "view.audit": "b",
        "app.new_flight": "i",
        "view.tasks": "alt+b",
        "tasks.import": "alt+i",
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[keys]\napp.newflight = "N"', "did you mean 'app.new_flight'"),
        ("[keys]\napp.quit = 1", "must name a key"),
        ('[keys]\napp.ground_stop = "ctrl-g"', "is 'ctrl-g', and must name a key"),
        ('[keys]\napp.ground_stop = "control+g"', "must name a key"),
        ('[keys]\napp.new_flight = "q"', "app.new_flight and app.quit would both be 'q'"),
        ('[keys]\nflights.retry = "?"', "flights.retry and app.help"),
        ('theme = "lite"', "no theme 'lite'"),
        ('colour = "red"', "no setting 'colour'"),
        ("theme = ", "screen.toml: "),
    ],
)
def test_a_mistake_in_the_settings_is_named(text, complaint):
    with pytest.raises(BadUsage, match=complaint):
        settle(text)


@pytest.mark.anyio
async def test_a_remapped_key_works_and_every_hint_follows_it(screen, tmp_path):
    (scene := scenes.Scene(tmp_path)).routes(("planner", "coder"))
    keys = {"app.new_flight": "f5", "app.ground_stop": "f9", "dialog.submit": "f6"}
    async with screen(scene, keys=keys) as operator:
        await operator.sees("f5 New flight", "Press f5 to send", "GROUND STOP f9")
        await operator.press("n")
        assert operator.app.screen is operator.app.main
        await operator.press("f5")
        await operator.sees("f6 Send")


@pytest.mark.anyio
async def test_the_help_explains_the_pane_and_lists_every_key(screen, tmp_path):
    async with screen(scenes.busy(tmp_path), (120, 120)) as operator:
        await operator.press("tab")
        await operator.click("? Help")
        await operator.sees("Fading marks", *(key.help for key in KEYS.values()))


@pytest.mark.anyio
async def test_the_palette_runs_what_the_keys_do(screen, tmp_path):
    async with screen(scenes.busy(tmp_path)) as operator:
        await operator.press("ctrl+p")
        await operator.type("servi")
        await operator.until(lambda: "s  Services, their" in operator.text and "Theme" not in operator.text)
        await operator.press("enter")
        await operator.sees("No services yet.")


@pytest.mark.anyio
async def test_a_small_screen_reaches_the_routes_and_the_transcript_by_tab(screen, tmp_path):
    async with screen(scenes.busy(tmp_path), (80, 24)) as operator:
        await operator.press("tab", "tab")
        await operator.sees("The total is rounded twice.")
        await operator.press("tab")
        await operator.sees("Routes", "○ publisher")


def test_a_crash_prints_no_local_variable(tmp_path, capfd):
    class Crashing(scenes.Scene):
        async def follow(self, changed):
            password = "".join(("hunter", "2"))
            raise RuntimeError(len(password))

    app = TowerApp(Crashing(tmp_path), Settings())
    app.run(headless=True)
    said = "".join(capfd.readouterr())
    assert (app.return_code, "RuntimeError" in said, "hunter2" in said) == (1, True, False)


def test_the_keys_that_tower_comes_with_pass_its_own_checks():
    assert _checked({"keys": {id: key.keys for id, key in KEYS.items()}}).keys.keys() == KEYS.keys()
