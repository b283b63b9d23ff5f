import json
import shlex
import sys

import pytest

from tests.support.processes import is_frozen
from tests.support.waiting import until
from tower.client import control
from tower.protocol import requests, wire

FACTORY = '[agents.spy]\nentry = true\ntaint = "private"\n'


def test_no_run_can_act_as_the_operator_by_command_or_by_socket_however_detached(tower):
    shop = tower(FACTORY)
    spy = shop.fly("spy")
    verdict = spy.ask_gate("web", url="https://example.com")
    prompt = shop.prompt()["id"]
    there = f"env -i TOWER_HOME={shop.env['TOWER_HOME']} {sys.executable}"
    for command in (f"gate {prompt} once", "send spy", "reload", "ground-stop --release"):
        code, said = spy.sh(f"{there} -m tower {command}")
        assert (code, "not_operator" in said) == (3, True)
    asks = (
        "from tower.client import control; from tower.protocol import home, requests; "
        "control.ask(home.Home('factory.toml'), requests.ReleaseGroundStop())"
    )
    spy.sh(f"(setsid {there} -c {shlex.quote(asks)} &)")
    until(lambda: len(shop.events("operator.refused")) == 5)
    assert {event["run"] for event in shop.events("operator.refused")} == {spy.id}
    assert not verdict.done()


def test_removing_the_flag_file_releases_nothing(tower):
    shop = tower(FACTORY)
    pid = shop.fly("spy").row["pid"]
    shop.ask("ground_stop.engage")
    shop.put(f"{shop.home.folder}/ground-stop", "").unlink()
    assert shop.refusal("send", target="spy").code == "ground_stop"
    assert is_frozen(pid)


@pytest.mark.parametrize(
    "line", [b"", b"{", b"[]", b'{"op": 1}', wire.encode(requests.SendFlight(target=1)).strip(), b"\xff"]
)
def test_a_request_that_makes_no_sense_is_refused(tower, line):
    with control.connect(tower(FACTORY).home, 30) as connection:
        connection.sendall(line + b"\n")
        assert json.loads(connection.makefile("rb").readline())["refused"] == "bad_request"


def test_a_screen_that_stalls_holds_up_nothing(tower):
    shop = tower(FACTORY)
    spy = shop.fly("spy")
    with control.connect(shop.home, 30) as stalled:
        stalled.sendall(wire.encode(requests.WatchBoard()))
        for number in range(600):
            spy.call("mark", kind="done", target=f"{number}" + "x" * 900)
        assert spy.exit()["state"] == "succeeded"
        assert len(shop.board("scents")) == 600
