"""The stop commands with an engine that is stalled, dead or out of descriptors."""

import errno
import inspect
import json
import os
import resource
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
from tower.protocol.home import StopFlag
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
    assert shop.process.wait(30) == -signal.SIGKILL
    assert is_alive(pid) is False
    assert shop.runs()[0]["state"] == "aborted"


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
