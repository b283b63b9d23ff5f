"""Signals, crashes, a full disk, and what is there afterwards."""

import os
import resource
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.support.processes import is_alive, is_frozen, kill_each, working_in
from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.client.start import Starter, is_running

pytestmark = pytest.mark.slow

FACTORY = """
    [agents.coder]
    entry = true
    [agents.tester]
    [[routes]]
    from = "coder"
    to = "tester"
    [pipelines.hourly]
    entry = "coder"
    trigger = { every = "1h" }
"""


def test_a_killed_engines_runs_freeze_and_the_next_takes_them_back_as_they_were(factory):
    shop = factory(FACTORY, files={".env": ""}).serve()
    coder = shop.fly("coder")
    coder.read(".env")
    coder.spend(0.5)
    coder.call("claim", target="cart.py")
    coder.say("before")
    held = coder.ask_gate("web", url="https://example.com")
    shop.prompt()
    before = coder.row
    shop.kill()
    until(lambda: is_frozen(before["pid"]))
    assert held.exception(30)
    assert (shop.status()["pid"], shop.runs()[0]["state"]) == (None, "frozen")
    shop.serve()
    assert [coder.row[key] for key in ("pid", "cost_usd", "taint", "state")] == [
        before["pid"],
        0.5,
        "private",
        "running",
    ]
    assert (shop.scents(), shop.ask("gate.list")) == ({("claimed", "cart.py"): 2.0}, [])
    coder.send("tester")
    coder.say("after")
    assert (coder.exit(7)["exit_code"], shop.transcript(coder.id)) == (7, "before\nafter")
    assert shop.puppet("tester").label == "private"


def test_a_line_that_a_dying_engine_wrote_without_saving_its_place_is_not_written_twice(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    cursor = Path(shop.home.live, coder.id, "cursor")
    before = cursor.read_bytes()
    coder.say("once")
    coder.until(doing="once")
    shop.vanish()
    cursor.write_bytes(before)
    shop.start()
    coder.exit()
    assert shop.transcript(coder.id) == "once"


@pytest.mark.parametrize(("recovery", "attempts"), [("automatic", 3), ("manual", 1), ("never", 1)])
def test_a_run_whose_shim_is_killed_is_swept_up_interrupted_and_recovered_as_its_agent_says(
    tower, recovery, attempts
):
    shop = tower(FACTORY.replace("entry = true", f'entry = true\nrecovery = "{recovery}"'))
    key = shop.send("coder")
    for attempt in range(1, attempts + 1):
        coder = shop.puppet("coder")
        coder.sh("setsid sleep 600 &")
        assert (f"This is attempt {attempt}" in coder.stdin) == (attempt > 1)
        psutil.Process(coder.row["pid"]).parent().kill()
        assert coder.ended()["state"] == "interrupted"
    assert (shop.ended(key)["state"], working_in(shop.folder)) == ("failed", [])
    if recovery == "never":
        assert shop.refusal("retry", run=coder.id).code == "not_permitted"


def test_after_a_reboot_a_run_is_interrupted_and_the_new_holder_of_its_pid_is_left_alone(tower):
    shop = tower(FACTORY)
    coder = shop.fly("coder")
    program = psutil.Process(coder.row["pid"])
    shim = program.parent()
    shop.vanish()
    kill_each([shim, program])
    until(lambda: not is_alive(shim.pid) and not is_alive(program.pid))
    with subprocess.Popen(["sleep", "600"]) as innocent:
        try:
            record = Path(shop.home.live, coder.id, "shim")
            text = record.read_text().replace(f" {shim.pid} ", f" {innocent.pid} ")
            record.write_text(text.replace(f" {program.pid} ", f" {innocent.pid} "))
            shop.start()
            assert (coder.ended()["state"], shop.puppet("coder").row["attempt"]) == ("interrupted", 2)
            shop.ask("ground_stop.abort")
            assert (is_alive(innocent.pid), is_frozen(innocent.pid)) == (True, False)
        finally:
            innocent.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_drains_the_engine(factory, number):
    shop = factory(FACTORY).serve()
    coder = shop.fly("coder")
    shop.process.send_signal(number)
    until(lambda: shop.board("summary")["draining"])
    assert shop.refusal("send", target="coder").code == "draining"
    coder.send("tester")
    coder.order("exit 0")
    shop.puppet("tester").order("exit 0")
    assert (shop.process.wait(30), shop.status()["itineraries"][0]["state"]) == (0, "succeeded")


def test_a_second_sigterm_ends_the_runs_now(factory):
    shop = factory(FACTORY).serve()
    shop.fly("coder")
    shop.process.terminate()
    until(lambda: shop.board("summary")["draining"])
    shop.process.terminate()
    assert (shop.process.wait(30), shop.runs()[0]["state"], working_in(shop.folder)) == (0, "aborted", [])


def test_of_engines_that_start_together_one_serves_and_without_its_screen_it_finishes_and_ends(factory):
    shop = factory(FACTORY)
    starters = [Starter(shop.home, "screen") for _ in range(3)]
    assert sorted(starter.wait_until_open() for starter in starters) == [False, False, True]
    assert (
        "already running"
        in subprocess.run([*COMMAND, "serve", "-f", shop.file], capture_output=True, text=True).stderr
    )
    coder = shop.fly("coder")
    assert shop.board("summary")["next_firings"]
    for starter in starters:
        starter.let_go()
    until(lambda: not shop.board("summary")["next_firings"])
    coder.order("exit 0")
    assert [starter.process.wait(30) for starter in starters] == [0, 0, 0]
    assert (is_running(shop.home), shop.runs()[0]["state"]) == (False, "succeeded")


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")
def test_an_engine_that_can_write_nothing_refuses_work_fails_closed_still_stops_and_loses_nothing(factory):
    shop = factory(FACTORY, files={".env": ""}).serve()
    sender, reader = shop.fly("coder"), shop.fly("coder")
    sender.send("tester")
    _, hard = resource.prlimit(shop.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    assert "free some disk space" in shop.refusal("send", target="coder").message
    assert "free some disk space" in reader.call("send", to="tester", body="")["message"]
    assert not reader.gate("read", path=".env")["allowed"]
    assert reader.call("claim", target="cart.py")["claimed"]
    shop.ask("ground_stop.engage")
    assert is_frozen(reader.row["pid"])
    assert os.path.exists(f"{shop.home.folder}/ground-stop")
    shop.ask("ground_stop.release")
    pid = sender.row["pid"]
    sender.order("exit 0")
    until(lambda: not is_alive(pid))
    assert "free some disk space" in shop.status()["notices"][0]
    resource.prlimit(shop.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert sender.ended()["state"] == "succeeded"
    assert shop.puppet("tester")
    until(lambda: not shop.status()["notices"])


KEY = "sk-made-up-123456789"
KEYED = '[defaults]\nmax_concurrent_runs = 1\n[agents.coder]\nentry = true\nenv_from = ["MY_API_KEY"]'


def holders_of_the_key(shop):
    kept = Path(shop.home.folder).rglob("*")
    return [path for path in kept if path.is_file() and KEY.encode() in path.read_bytes()]


def test_an_engine_without_the_key_keeps_the_queue_and_still_blanks_the_key(factory):
    shop = factory(KEYED, env={"MY_API_KEY": KEY}).start()
    coder, queued = shop.fly("coder"), shop.send("coder")
    del shop.env["MY_API_KEY"]
    shop.restart()
    coder.order('echo "it is $MY_API_KEY"')
    coder.exit()
    assert "stays in the queue" in until(lambda: shop.status()["refusals"])[0]["message"]
    shop.stop(now=False)
    assert (shop.transcript(coder.id), holders_of_the_key(shop)) == ("it is [secret]", [])
    shop.env["MY_API_KEY"] = KEY
    assert shop.start().puppet("coder").row["itinerary"] == queued


def test_what_a_dead_engine_left_is_blanked_by_a_shell_that_lacks_the_key(factory):
    shop = factory(KEYED, env={"MY_API_KEY": KEY}).serve()
    shop.fly("coder").order('echo "it is $MY_API_KEY"')
    until(lambda: holders_of_the_key(shop))
    shop.kill()
    del shop.env["MY_API_KEY"]
    shop.cli("stop", "--now")
    assert holders_of_the_key(shop) == []


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")
def test_a_run_whose_cost_cannot_be_stored_stands_still_until_it_can(factory):
    shop = factory(FACTORY + "[defaults]\nfuel_usd = 1.0").serve()
    thrifty, lavish = shop.fly("coder"), shop.fly("coder")
    _, hard = resource.prlimit(shop.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    for coder, usd in ((thrifty, 0.5), (lavish, 20)):
        coder.say(f'{{"total_cost_usd": {usd}}}')
        until(partial(is_frozen, coder.row["pid"]))
    resource.prlimit(shop.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert (thrifty.exit()["cost_usd"], is_frozen(lavish.until(held_for="fuel")["pid"])) == (0.5, True)
