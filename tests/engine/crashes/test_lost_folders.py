"""The stop commands after the state folder or the factory's folder has been moved or deleted."""

import json
import os
import shutil
import signal

import psutil
import pytest

from tests.support.processes import is_alive, is_frozen, kill_tree
from tests.support.waiting import until
from tower.protocol.home import AbortMark, Home

pytestmark = pytest.mark.slow

FACTORY = "[agents.coder]\nentry = true"


def delete_state(shop):
    os.rename(shop.home.folder, gone := shop.home.folder + ".gone")
    until(lambda: shutil.rmtree(gone, ignore_errors=True) or not os.path.exists(gone))


def move_state(shop):
    os.rename(shop.home.folder, shop.home.folder + ".moved")


def rename_factory(shop):
    shop.folder = shop.folder.rename(shop.folder.with_name("renamed"))
    shop.home = Home(shop.folder / "factory.toml")


@pytest.mark.parametrize(
    ("mishap", "engine"),
    [
        (delete_state, "alive"),
        (delete_state, "stalled"),
        (move_state, "dead"),
        (rename_factory, "alive"),
        (rename_factory, "stalled"),
    ],
)
def test_runs_are_stopped_and_ended_though_a_folder_has_gone(factory, mishap, engine):
    shop = factory(FACTORY).serve()
    run = psutil.Process(shop.fly("coder").row["pid"])
    shim = run.parent()
    try:
        if engine == "stalled":
            shop.process.send_signal(signal.SIGSTOP)
        elif engine == "dead":
            shop.kill()
            until(lambda: is_frozen(run.pid) and shim.status() == "sleeping")
        mishap(shop)
        if engine == "alive":
            assert shop.process.wait(30) == 1
            assert (is_frozen(run.pid), "was moved, deleted or replaced" in shop.log) == (True, True)
        assert json.loads(shop.cli("ground-stop", "--json").stdout)["frozen"] >= 1
        assert is_frozen(run.pid)
        assert "still alive" in shop.cli("serve", code=3).stderr
        (notice,) = json.loads(shop.cli("status", "--json").stdout)["notices"]
        assert all(words in notice for words in (str(run.pid), "move it back", "tower stop --now"))
        said = shop.cli("stop", "--now").stderr
        assert "1 run or service" in said
        for text in (notice, said):
            assert (f"engine (pid {shop.process.pid})" in text) == (engine == "stalled")
        assert ("The abort is not recorded" in said) == (mishap is delete_state)
        assert not any(map(is_alive, (run.pid, shim.pid, shop.process.pid)))
    finally:
        shop.kill()
        if shim.is_running():
            kill_tree(shim.pid)


def test_a_state_folder_that_is_put_back_has_its_runs_and_its_stop(factory):
    shop = factory(FACTORY).serve()
    coder = shop.fly("coder")
    move_state(shop)
    shop.process.wait(30)
    assert "still alive" in shop.cli("stop", code=3).stderr
    shop.cli("ground-stop")
    assert "still alive" in shop.cli("ground-stop", "--release", code=3).stderr
    shutil.rmtree(shop.home.folder)
    os.rename(shop.home.folder + ".moved", shop.home.folder)
    assert shop.serve().status()["ground_stop"]
    shop.ask("ground_stop.release")
    assert coder.exit()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("mishap", "command"), [(rename_factory, ("stop", "--now")), (move_state, ("ground-stop", "--abort"))]
)
def test_work_that_is_ended_while_a_folder_is_away_stays_aborted(factory, mishap, command):
    shop = factory(FACTORY).serve()
    folder, home = shop.folder, shop.home
    for _ in range(2):
        shop.fly("coder")
    mishap(shop)
    shop.process.wait(30)
    assert "aborts all the work there" in shop.cli(*command).stderr
    if mishap is move_state:
        shutil.rmtree(home.folder)
        os.rename(home.folder + ".moved", home.folder)
    else:
        shop.folder, shop.home = shop.folder.rename(folder), home
    status = json.loads(shop.cli("status", "--json").stdout)
    assert [run["state"] for run in status["runs"]] == ["aborted"] * 2
    assert "frozen" not in str(status["notices"])
    shop.serve().ask("ground_stop.release")
    until(lambda: [each["state"] for each in shop.status()["itineraries"]] == ["aborted"] * 2)
    assert [run["state"] for run in shop.runs()] == ["aborted"] * 2
    assert not AbortMark(home.folder).is_set()
    assert shop.fly("coder").exit()["state"] == "succeeded"


def test_an_abort_that_finds_no_state_does_not_claim_to_have_aborted_work(factory):
    done = factory(FACTORY).cli("ground-stop", "--abort")
    assert ("aborted" in done.stdout, "no stored work" in done.stderr) == (False, True)
