"""The installed command, in a real pseudo-terminal."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.hostile import HOSTILE
from tests.support.processes import is_frozen
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tower.client.start import is_running

pytestmark = pytest.mark.slow

TOWER = str(Path(sys.executable).with_name("tower"))
FACTORY = '[agents.coder]\nentry = true\ntaint = "private"\n'


def test_an_operator_sends_a_flight_answers_the_gate_stops_everything_and_leaves(factory):
    shop = factory(FACTORY)
    with Terminal([TOWER, "factory.toml"], env=shop.env, cwd=shop.folder) as terminal:
        terminal.expect("Nothing has run yet.")
        terminal.press("n")
        terminal.expect("Message")
        terminal.press("Fix it\x13")
        coder = shop.puppet("coder")
        assert coder.flights[0]["body"] == "Fix it"

        coder.say(HOSTILE)
        verdict = coder.ask_gate("web", url="https://example.com", note=HOSTILE)
        terminal.expect("Allow for this session")
        assert ("\x1b]2;1 waiting" in terminal.raw, "\x1b]52" in terminal.raw, "\u202e" in terminal.raw) == (
            True,
            False,
            False,
        )
        # Escape is Deny, and unlike a digit it does not put off the moment at which the prompt listens.
        until(lambda: verdict.done() or terminal.press("\x1b[27u"))
        assert not verdict.result()["allowed"]

        terminal.press("\x18")
        terminal.expect("ALL STOPPED")
        assert is_frozen(coder.row["pid"])
        terminal.press("q")
        terminal.expect("Stop now")
        terminal.press("\x1b[D\r")
        assert terminal.finish() == 0
        assert "\x1b[?1049l" in terminal.raw
    assert (is_running(shop.home), shop.runs()[0]["state"]) == (False, "aborted")


@pytest.mark.parametrize("fate", ["hung up", signal.SIGTERM, signal.SIGKILL])
def test_when_the_screen_vanishes_the_engine_finishes_what_flies_and_ends(factory, fate):
    shop = factory(FACTORY)
    with Terminal([TOWER], env=shop.env, cwd=shop.folder) as terminal:
        terminal.expect("Nothing has run yet.")
        coder = shop.fly("coder")
        terminal.hang_up() if fate == "hung up" else terminal.process.send_signal(fate)
        terminal.process.wait(30)
    assert coder.call("status")["taint"] == "private"
    coder.order("exit 0")
    until(lambda: not is_running(shop.home), "the engine to end")
    assert shop.runs()[0]["state"] == "succeeded"


def test_the_screen_ends_as_on_sighup_when_its_terminal_closes_and_no_signal_reaches_it(factory):
    shop = factory(FACTORY)
    leader = ["sh", "-c", 'trap : HUP; "$0"; exit $?', TOWER]
    with Terminal(leader, env=shop.env, cwd=shop.folder) as terminal:
        terminal.expect("Nothing has run yet.")
        terminal.hang_up()
        assert terminal.process.wait(30) == 128 + signal.SIGHUP
    until(lambda: not is_running(shop.home), "the engine to end")


def test_the_demo_is_removed_when_its_terminal_closes(tmp_path):
    scratch, state = tmp_path / "tmp", tmp_path / "demo-state"
    scratch.mkdir()
    env = {**os.environ, "TMPDIR": str(scratch), "TOWER_HOME": str(state)}
    with Terminal([TOWER, "demo"], env=env, cwd=tmp_path) as terminal:
        terminal.expect("pretend costs")
        terminal.hang_up()
        terminal.process.wait(60)
    assert [*scratch.glob("tower-demo-*"), *state.glob("tower-demo-*")] == []


def test_a_damaged_store_closes_the_screen_with_its_name(factory):
    shop = factory(FACTORY)
    shop.home.create()
    Path(shop.home.store).touch()
    with Terminal([TOWER], env=shop.env, cwd=shop.folder) as terminal:
        assert terminal.finish() == 1
        assert "tower.db is damaged" in terminal.text
