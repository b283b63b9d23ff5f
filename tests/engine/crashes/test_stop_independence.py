"""The stop commands with an engine that is stalled, out of descriptors or without its folders."""

import errno
import inspect
import json
import os
import resource
import shutil
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from tests.support.processes import is_alive, is_frozen, kill_tree
from tests.support.waiting import until
from tower.cli.operating import lifetime
from tower.client import control, ground_stop
from tower.engine.runs import headroom
from tower.process.descriptors import RESERVE
from tower.process.interface import Launch
from tower.process.listener import Listener
from tower.protocol.errors import NoAnswer
from tower.protocol.home import AbortMark, Home, StopFlag
from tower.protocol.sockets import at_address

pytestmark = pytest.mark.slow

FACTORY = "[agents.coder]\nentry = true"


def test_an_engine_that_resumes_notices_the_stop_without_being_asked(factory):
    shop = factory(FACTORY).serve()
    coder = shop.fly("coder")
    pid = coder.row["pid"]
    shop.process.send_signal(signal.SIGSTOP)
    try:
        shop.cli("ground-stop")
    finally:
        shop.process.send_signal(signal.SIGCONT)
    until(lambda: shop.events("ground_stop.engaged"))
    assert is_frozen(pid)
    shop.cli("ground-stop", "--release")
    assert coder.exit()["state"] == "succeeded"


def test_a_timeout_that_falls_due_in_a_stall_under_the_stop_neither_fires_nor_loses_time(tower):
    shop, fired = tower(FACTORY), []

    def stall():
        shop.engine.ground_stop.is_engaged()
        countdown = shop.engine.context.timers.after(0.05, lambda: fired.append(True))
        StopFlag(shop.home).set()
        until(lambda: countdown.left == 0, "the timeout to fall due")
        return countdown

    countdown = shop.inside(stall)
    until(lambda: shop.engine.context.stopped, "the engine to notice")
    assert (fired, shop.inside(lambda: countdown.left)) == ([], pytest.approx(0.05))
    shop.ask("ground_stop.release")
    until(lambda: fired)


def test_a_start_that_was_prepared_before_the_stop_waits_for_the_release(tower):
    shop = tower(FACTORY)
    (folder := Path(shop.home.live, "job")).mkdir()

    def start():
        StopFlag(shop.home).set()
        trees = shop.engine.context.node.trees
        tree = trees.start(Launch(folder, ("touch", "started"), {"PATH": os.defpath}, shop.folder))
        return tree, shop.engine.context.stopped

    tree, stopped = shop.inside(start)
    assert (stopped, shop.ask("ground_stop.engage")["frozen"], tree.pid) == (True, 0, None)
    shop.ask("ground_stop.release")
    until((shop.folder / "started").exists)


def test_a_stalled_engine_is_sent_no_release_and_stop_now_ends_it(factory, monkeypatch):
    monkeypatch.setattr(ground_stop, "_STALLED_AFTER", 0.05)
    shop = factory(FACTORY).serve()
    pid = shop.fly("coder").row["pid"]
    shop.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(NoAnswer, match="stop --now"):
            ground_stop.release(shop.home)
        inspect.unwrap(lifetime.stop.callback)(shop.home, now=True)
    finally:
        shop.process.send_signal(signal.SIGCONT)
    assert (shop.process.wait(30), is_alive(pid), shop.runs()[0]["state"]) == (
        -signal.SIGKILL,
        False,
        "aborted",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_the_stop_holds_with_the_engine_out_of_descriptors(factory):
    shop = factory(FACTORY).serve()
    coder = shop.fly("coder")
    pid, engine = coder.row["pid"], psutil.Process(shop.process.pid)
    used = {int(name) for name in os.listdir(f"/proc/{engine.pid}/fd")}
    limit, (soft, hard) = max(used) + 1, engine.rlimit(resource.RLIMIT_NOFILE)
    engine.rlimit(resource.RLIMIT_NOFILE, (limit, hard))
    with ExitStack() as connections:
        for _ in range(limit - len(used) + 2):
            at_address(shop.home.socket, connections.enter_context(socket.socket(socket.AF_UNIX)).connect)
        until(lambda: engine.num_fds() >= limit, "the engine to run out")
        stop = shop.ask("ground_stop.engage")
        assert (stop["frozen"] >= 1, is_frozen(pid)) == (True, True)
        shop.ask("ground_stop.release")
        until(lambda: not is_frozen(pid))
    engine.rlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert coder.exit()["state"] == "succeeded"


def test_a_listener_that_is_out_of_descriptors_ends_asyncios_round_of_accepts(monkeypatch):
    monkeypatch.setattr(
        socket.socket, "accept", Mock(side_effect=OSError(errno.EMFILE, "Too many open files"))
    )
    with Listener(socket.socket()) as listener:
        for _ in range(2):
            with pytest.raises(OSError, match="Too many"):
                listener.accept()
            with pytest.raises(BlockingIOError):
                listener.accept()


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


def test_status_without_an_engine_calls_a_run_frozen_only_while_it_has_a_process(factory):
    shop = factory(FACTORY).serve()
    run = psutil.Process(shop.fly("coder").row["pid"])
    shim = run.ppid()
    shop.kill()
    assert "Runs are frozen" in shop.cli("status").stdout
    kill_tree(shim)
    until(lambda: not is_alive(shim) and not is_alive(run.pid))
    said = shop.cli("status").stdout
    assert ("frozen" in said, "0 flying" in said, "no process" in said) == (False, True, True)


def test_an_abort_that_finds_no_state_does_not_claim_to_have_aborted_work(factory):
    done = factory(FACTORY).cli("ground-stop", "--abort")
    assert ("aborted" in done.stdout, "no stored work" in done.stderr) == (False, True)


def test_no_answer_names_the_fixes_and_only_a_log_that_exists(factory):
    home = factory(FACTORY).home
    said = control.no_answer(home, "timed out").message
    assert ("tower ground-stop" in said, "tower stop --now" in said, home.log in said) == (True, True, False)
    home.create()
    Path(home.log).touch()
    assert home.log in control.no_answer(home, "timed out").message


def test_a_shortage_of_descriptors_names_the_limit_that_the_user_set(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (64 - RESERVE, 64))
    assert "limit of 64 open files" in headroom._descriptor_shortage(in_use=0, alive=8, sandboxed=0)


def test_a_stop_without_an_engine_leaves_other_factories_alone(tower, factory):
    pid = tower(FACTORY).fly("coder").row["pid"]
    other = factory(FACTORY, folder="other")
    assert json.loads(other.cli("ground-stop", "--abort", "--json").stdout)["frozen"] == 0
    assert (is_alive(pid), is_frozen(pid)) == (True, False)
