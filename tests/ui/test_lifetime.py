"""The screen and the engine that it starts."""

import os
import shutil
import signal

import pytest

from tests.support.processes import is_alive, is_frozen
from tests.support.waiting import until
from tower.client import control
from tower.client.start import is_running
from tower.protocol import requests
from tower.protocol.errors import TowerError
from tower.ui import link

pytestmark = pytest.mark.anyio

FACTORY = "[agents.coder]\nentry = true\n"


async def test_a_broken_factory_shows_its_line_opens_once_fixed_and_its_engine_ends_with_it(screen, factory):
    shop = factory("[agents.coder]\nentry = true\nentri = 1\n")
    async with screen(shop) as operator:
        await operator.sees("does not load", "factory.toml:3:1", "3 │ entri = 1", "GROUND STOP")
        shop.rewrite(FACTORY)
        await operator.sees("Nothing has run yet.")
        await operator.press("q")
    until(lambda: not is_running(shop.home), "the engine to end")


async def test_work_left_flying_is_there_for_the_next_screens_and_a_crashed_engine_restarts(screen, factory):
    shop = factory(FACTORY)
    async with screen(shop) as operator:
        coder = shop.fly("coder")
        await operator.sees("1 flying")
        await operator.press("q")
        await operator.sees("There is work ahead: 1 live run.")
        await operator.choose("Leave it flying")
        await operator.until(lambda: operator.app.return_value)
    async with screen(shop) as operator:
        await operator.sees("● coder")
        first = shop.status()["pid"]
        os.kill(first, signal.SIGKILL)
        await operator.sees("has been started again")
        await operator.until(lambda: not is_frozen(coder.row["pid"]))
        assert shop.status()["pid"] != first
    assert shop.board("summary")["detached"]
    assert coder.exit()["state"] == "succeeded"


async def test_draining_keeps_the_screen_until_the_last_run_has_landed(screen, tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    async with screen(shop) as operator:
        await operator.press("q")
        await operator.choose("Drain")
        await operator.sees("Draining")
        coder.order("exit 0")
        await operator.until(lambda: operator.app.return_value == "The engine has stopped.")
    assert shop.runs()[0]["state"] == "succeeded"


async def test_the_screen_ends_with_the_cause_and_the_fix_when_the_state_folder_is_deleted(screen, factory):
    shop = factory(FACTORY).serve()
    shop.fly("coder")
    try:
        async with screen(shop) as operator:
            await operator.sees("1 flying")
            shutil.rmtree(shop.home.folder, ignore_errors=True)
            await operator.until(lambda: operator.app.return_value)
        error = operator.app.return_value
        assert isinstance(error, TowerError)
        assert ("was moved, deleted" in error.message, "tower stop --now" in error.message) == (True, True)
    finally:
        shop.process.wait(30)
        shop.cli("stop", "--now")


async def test_stop_now_ends_the_runs_and_every_screen(screen, tower):
    shop = tower(FACTORY)
    pid = shop.fly("coder").row["pid"]
    async with screen(shop) as operator:
        next(other := control.stream(shop.home, requests.WatchBoard(screen=True)))
        await operator.press("ctrl+c")
        await operator.choose("Stop now")
        await operator.until(lambda: operator.app.return_value)
    assert list(other)[-1]["ended"]
    assert not is_alive(pid)


async def test_an_engine_that_does_not_answer_is_reported_until_it_does(screen, factory, monkeypatch):
    monkeypatch.setattr(link, "STALLED_AFTER", 0.2)
    shop = factory(FACTORY).serve()
    async with screen(shop) as operator:
        shop.process.send_signal(signal.SIGSTOP)
        try:
            await operator.sees("The engine does not answer")
        finally:
            shop.process.send_signal(signal.SIGCONT)
        await operator.no_longer_sees("The engine does not answer")
