"""A Ground Stop, and the engine's death, in the middle of a CLI's work."""

import pytest

from tests.support.files import put
from tests.support.model_server import Pause
from tests.support.processes import is_frozen
from tower.client import ground_stop

pytestmark = pytest.mark.no_shortcuts

SLOW_TOOL = "touch started; until [ -e go ]; do sleep 0.05; done; touch finished; echo the tool finished"


def start_slow_tool(field, cli, *later_steps):
    put(field.work / "slow.sh", SLOW_TOOL)
    script = field.script(cli.shell("sh slow.sh"), *later_steps)
    itinerary = field.send(script)
    field.until((field.work / "started").exists, "the tool to start")
    return script, itinerary


def test_a_ground_stop_in_mid_tool_loses_nothing(field, cli):
    field.open(cli)
    script, itinerary = start_slow_tool(field, cli)
    assert ground_stop.engage(field.home)["frozen"] >= 2
    field.until(lambda: all(map(is_frozen, field.run_processes())), "every process to stop")
    (field.work / "go").touch()
    assert field.run(itinerary)["state"] == "frozen"
    assert not (field.work / "finished").exists()

    ground_stop.release(field.home)
    [run] = field.landed(itinerary)
    assert (run["state"], run["tokens"]) == ("succeeded", field.model.billed_tokens)
    assert script.heard("the tool finished")


def test_an_abort_in_mid_tool_leaves_no_process(field, cli):
    field.open(cli)
    _, itinerary = start_slow_tool(field, cli)
    ground_stop.engage(field.home)
    field.ask("ground_stop.abort")
    assert [run["state"] for run in field.landed(itinerary)] == ["aborted"]
    assert field.run_processes() == set()


def test_a_run_outlives_its_engine_and_then_sends_its_flight(field, cli):
    field.open(cli, agents={"agent": {}, "next": {}}, routes=[{"from": "agent", "to": "next"}])
    sending = Pause(cli.mcp("tower", "send", to="next", body=field.script().cue))
    itinerary = field.send(field.script(cli.mcp("tower", "status"), sending))
    field.until(lambda: sending.reached, "the second request")
    pid = field.run(itinerary)["pid"]
    field.crash()
    field.until(lambda: is_frozen(pid), "the shim to freeze the run")
    sending.resume()

    field.start()
    first, second = field.landed(itinerary)
    assert (first["pid"], first["state"], second["state"]) == (pid, "succeeded", "succeeded")
    assert first["tokens"] + second["tokens"] == field.model.billed_tokens
    assert [text.split()[0] for kind, text in field.transcript(first) if kind == "call"] == [
        *("tower.status", "tower.send")
    ]
