"""A client and an engine of different versions."""

import json
import socket

import pytest

from tests.support.puppets import in_background
from tests.support.waiting import until
from tower import __version__
from tower.cli.operating import lifetime
from tower.client import control
from tower.client.start import is_running
from tower.protocol import requests, wire
from tower.protocol.errors import Refused
from tower.protocol.home import Home
from tower.protocol.sockets import at_address

FACTORY = "[agents.a]\nentry = true"


def ask_as(shop, version, op, **arguments):
    """Ask as a client of another version does. Release 1, which is None, states none."""
    stated = {"client_version": version} if version else {}
    with control.connect(shop.home, 30) as connection:
        connection.sendall(json.dumps({"op": op, "arguments": arguments | stated}).encode() + b"\n")
        return json.loads(connection.makefile("rb").readline())


@pytest.mark.parametrize(("version", "named"), [(None, "0.1.0"), ("9.0", "9.0")])
def test_a_client_of_another_version_is_refused_but_can_stop_everything(tower, version, named):
    shop = tower(FACTORY)
    for op in ("send", "a.later.request"):
        reply = ask_as(shop, version, op, target="a")
        assert reply["refused"] == "version_mismatch"
        assert all(words in reply["message"] for words in (named, __version__, "tower stop"))
    assert shop.ask("status")["itineraries"] == []
    for op, engaged in (("engage", True), ("abort", True), ("release", False)):
        assert ask_as(shop, version, f"ground_stop.{op}")["result"]["engaged"] is engaged
    assert ask_as(shop, version, "watch", topics=["summary", "prompts"])["result"]["summary"]["pid"]
    assert ask_as(shop, version, "stop", now=True) == {"result": None}
    until(lambda: not is_running(shop.home), "the engine to end")


def test_the_stop_command_ends_an_engine_of_another_version(tower, monkeypatch):
    shop = tower(FACTORY)
    monkeypatch.setattr(wire, "__version__", "9.0")
    monkeypatch.setattr(lifetime, "wait_for_exit", lambda pid: None)  # the engine's process is this one
    with pytest.raises(Refused, match="this command is Tower 9"):
        control.ask(shop.home, requests.GetStatus())
    lifetime.stop_engine(shop.home, now=False)
    until(lambda: not is_running(shop.home), "the engine to end")


def test_a_release_1_engine_is_named_and_does_nothing_but_stop(tmp_path):
    home, done = Home(tmp_path / "factory.toml"), []
    home.create()
    known = {"send": {"target"}, "ground_stop.engage": set(), "stop": {"now"}, "watch": {"topics"}}

    def release_1(listener):
        """Rejects an unknown argument, and states no version."""
        for _ in known:
            with listener.accept()[0] as connection:
                request = json.loads(connection.makefile("rb").readline())
                reply = {"refused": "bad_request", "message": "extra inputs are not permitted"}
                if set(request["arguments"]) <= known[request["op"]]:
                    reply = {"result": done.append(request["op"])}
                connection.sendall(json.dumps(reply).encode() + b"\n")

    with socket.socket(socket.AF_UNIX) as listener:
        at_address(home.socket, listener.bind)
        listener.listen()
        listener.settimeout(30)
        engine = in_background(release_1, listener)
        with pytest.raises(Refused, match=f"{__version__}.*engine is Tower {wire.RELEASE_1}.*tower stop"):
            control.ask(home, requests.SendFlight(target="a"))
        control.ask(home, requests.EngageGroundStop())
        control.ask(home, requests.WatchBoard(topics=["summary", "prompts"]))
        control.ask(home, requests.StopEngine(now=True))
        engine.result(30)
    assert done == ["ground_stop.engage", "watch", "stop"]
