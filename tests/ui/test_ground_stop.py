import os
import signal

import pytest

from tests.support.processes import is_alive, is_frozen
from tower.engine.core.ground_stop import GroundStop

pytestmark = pytest.mark.anyio

FACTORY = "[agents.coder]\nentry = true\n"


@pytest.mark.parametrize(
    ("before", "key"),
    [("", "ctrl+x"), ("", "f2"), ("n", "ctrl+x"), ("/", "ctrl+x"), ("?", "f2"), ("ctrl+p", "ctrl+x")],
)
async def test_the_key_freezes_from_anywhere_and_asks_nothing(screen, tower, before, key):
    shop = tower(FACTORY)
    pid = shop.fly("coder").row["pid"]
    async with screen(shop) as operator:
        await operator.press(*filter(None, (before, key)))
        await operator.sees("ALL STOPPED", "1 frozen")
        assert is_frozen(pid)


@pytest.mark.parametrize("before", ["down", "n", "ctrl+p"])
async def test_the_button_can_be_clicked_over_any_dialog(screen, tower, before):
    shop = tower(FACTORY)
    async with screen(shop) as operator:
        await operator.press(before)
        await operator.click("GROUND STOP")
        await operator.sees("ALL STOPPED")
    assert shop.status()["ground_stop"]


async def test_the_key_cuts_while_text_is_selected_and_the_other_still_stops(screen, tower):
    shop = tower(FACTORY)
    async with screen(shop) as operator:
        await operator.press("n", "a", "b", "shift+left", "ctrl+x")
        assert (operator.app.focused.text, shop.status()["ground_stop"]) == ("a", False)
        await operator.press("shift+left", "f2")
        await operator.sees("ALL STOPPED")


async def test_release_and_abort_ask_first(screen, tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    pid = coder.row["pid"]
    async with screen(shop) as operator:
        await operator.press("ctrl+x")
        await operator.sees("ALL STOPPED")
        await operator.press("ctrl+x", "ctrl+x", "enter")
        await operator.no_longer_sees("Stay stopped")
        assert is_frozen(pid)
        await operator.press("R")
        await operator.choose("Release")
        await operator.until(lambda: "ALL STOPPED" not in operator.text and not is_frozen(pid))
        await operator.press("f2")
        await operator.sees("A Abort")
        await operator.press("A")
        await operator.choose("Abort")
        await operator.sees("aborted", "ALL STOPPED")
    assert not is_alive(pid)


async def test_the_screen_stops_the_runs_of_a_wedged_engine_itself(screen, factory):
    shop = factory(FACTORY).serve()
    pid = shop.fly("coder").row["pid"]
    async with screen(shop) as operator:
        os.kill(shop.process.pid, signal.SIGSTOP)
        try:
            await operator.press("ctrl+x")
            await operator.sees("1 process frozen")
            assert is_frozen(pid)
        finally:
            os.kill(shop.process.pid, signal.SIGCONT)


async def test_the_banner_names_a_node_that_did_not_answer(screen, tower, monkeypatch):
    monkeypatch.setattr(GroundStop, "unanswered", ["build-2"])
    shop = tower(FACTORY)
    shop.ask("ground_stop.engage")
    async with screen(shop) as operator:
        await operator.sees("GROUND STOP: no answer from build-2")
