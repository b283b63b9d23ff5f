"""The Ground Stop freezes every process, with or without an engine that answers."""

import os
import signal
import subprocess

import pytest

from tests.support.processes import is_alive, is_frozen, working_in
from tests.support.tower import COMMAND
from tests.support.waiting import until

FACTORY = """
    [defaults]
    max_concurrent_runs = 2
    [agents.coder]
    entry = true
    taint = "private"
    [pipelines.hourly]
    entry = "coder"
    trigger = { every = "1h" }
"""
HEARTBEATS = """
    setsid sh -c 'while :; do echo >> detached; sleep 0.01; done' &
    (env -i /bin/sh -c 'while :; do echo >> orphan; /bin/sleep 0.01; done' &)
"""


def beats(shop):
    return [
        len(path.read_text()) if path.exists() else 0
        for path in (shop.folder / "detached", shop.folder / "orphan")
    ]


def beating(shop):
    coder = shop.fly("coder")
    coder.order(HEARTBEATS)
    until(lambda: all(beats(shop)))
    return coder


def all_frozen(shop):
    """A parent that waits for a child which it has just forked cannot stop, but neither can it run."""
    pids = [pid for pid in working_in(shop.folder) if not shop.process or pid != shop.process.pid]
    return len(pids) >= 3 and all(map(is_frozen, pids))


def test_no_heartbeat_advances_until_release_and_then_the_run_finishes_normally(tower):
    shop = tower(FACTORY)
    coder = beating(shop)
    assert shop.ask("ground_stop.engage")["frozen"] >= 3
    stopped_at = beats(shop)
    assert all_frozen(shop)
    shop.hurry(7200)
    assert "engaged" in shop.cli("ground-stop").stdout
    assert (beats(shop), coder.row["state"]) == (stopped_at, "frozen")
    shop.cli("ground-stop", "--release")
    until(lambda: all(now > then for now, then in zip(beats(shop), stopped_at, strict=True)))
    assert coder.exit()["state"] == "succeeded"


def test_abort_kills_the_runs_and_cancels_the_queue_and_the_stop_stays(tower):
    shop = tower(FACTORY)
    beating(shop)
    shop.fly("coder")
    shop.send("coder")
    shop.cli("ground-stop", "--abort")
    status = shop.status()
    assert (working_in(shop.folder), status["ground_stop"], status["queued"]) == ([], True, 0)
    assert [each["state"] for each in status["itineraries"]] == ["aborted"] * 3


def test_nothing_starts_after_a_send_a_tick_or_a_restart_and_the_queue_keeps_its_place(tower):
    shop = tower(FACTORY)
    first, second = shop.fly("coder"), shop.fly("coder")
    shop.send("coder", "queued")
    shop.ask("ground_stop.engage")
    shop.ask("cancel", id=first.id)
    assert shop.refusal("send", target="coder").code == "ground_stop"
    shop.pass_time(3601)
    shop.file.write_text("broken")
    shop.restart()
    assert (len(shop.runs()), is_frozen(second.row["pid"])) == (2, True)
    shop.ask("ground_stop.release")
    assert shop.puppet("coder").flights[0]["body"] == "queued"


def test_calls_and_answers_wait_for_the_release_and_a_prompts_clock_stops(tower):
    shop = tower(FACTORY)
    asker, claimer = shop.fly("coder"), shop.fly("coder")
    verdict = asker.ask_gate("web", url="https://example.com")
    shop.prompt()
    shop.ask("ground_stop.engage")
    claim = claimer.later("claim", target="cart.py")
    shop.hurry(7200)
    assert shop.answer("once")["expires_at"] is None
    assert (shop.scents(), verdict.done(), claim.done()) == ({}, False, False)
    shop.ask("ground_stop.release")
    assert (verdict.result(30)["allowed"], claim.result(30)["claimed"]) == (True, True)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "wedged"])
def test_the_command_stops_the_runs_of_an_engine_that_does_not_answer(factory, fate):
    shop = factory(FACTORY).serve()
    coder = beating(shop)
    os.kill(shop.process.pid, fate)
    try:
        assert '"engine": false' in shop.cli("ground-stop", "--json").stdout
        assert all_frozen(shop)
    finally:
        os.kill(shop.process.pid, signal.SIGCONT)
    if fate == signal.SIGKILL:
        shop.process.wait()
        shop.serve()
    assert shop.refusal("send", target="coder").code == "ground_stop"
    assert all_frozen(shop)
    shop.ask("ground_stop.release")
    assert coder.exit()["state"] == "succeeded"


def test_with_no_engine_a_release_thaws_nothing_and_an_abort_leaves_nothing(tower):
    shop = tower(FACTORY)
    pid = shop.fly("coder").row["pid"]
    shop.ask("ground_stop.engage")
    shop.vanish()
    shop.cli("ground-stop", "--release")
    assert (is_frozen(pid), shop.status()["ground_stop"]) == (True, False)
    shop.cli("ground-stop", "--abort")
    assert (is_alive(pid), shop.runs()[0]["state"], shop.status()["ground_stop"]) == (False, "aborted", True)


def test_the_command_finds_a_flown_factory_from_a_folder_below_it(tower):
    shop = tower("[agents.coder]\nentry = true", files={"src/deep/a.py": ""})
    subprocess.run([*COMMAND, "ground-stop"], cwd=shop.folder / "src/deep", env=shop.env, check=True)
    assert shop.status()["ground_stop"]


@pytest.mark.parametrize(("command", "kept"), [(("stop", "--now"), 1), (("ground-stop", "--abort"), 0)])
def test_with_the_engine_dead_an_abort_cancels_deferred_work_and_a_stop_keeps_it(tower, command, kept):
    shop = tower("[agents.a]\nentry = true")
    first = shop.fly("a")
    first.call("defer", after="1h", body="later")
    first.exit()
    shop.fly("a")
    shop.vanish()
    shop.cli(*command)
    assert len(shop.status()["flights"]) == kept
