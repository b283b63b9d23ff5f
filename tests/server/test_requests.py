"""The declared requests, and the limits on what a request may hold."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.tower import COMMAND
from tower.cli import reach
from tower.protocol import requests, task_requests
from tower.protocol.cluster import ListNodes
from tower.protocol.errors import BadUsage, Refused
from tower.rules.refusal import Refusal
from tower.server import arguments, json_codec
from tower.server.control.handlers import ControlHandlers

FACTORY = "[agents.a]\nentry = true"
TEXT = st.text('\\",[{a')
VALUES = st.recursive(
    TEXT | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=5
)


def test_every_request_is_validated_and_served_and_every_query_also_without_an_engine(tower):
    shop = tower(FACTORY)
    assert set(ControlHandlers(shop.engine, None).by_request) == set(requests.BY_NAME.values())
    assert all(isinstance(arguments.build(kind, {"?": 1}), Refusal) for kind in requests.BY_NAME.values())
    shop.stop()
    by_id = {requests.GetRun, task_requests.GetTask, task_requests.GetTaskPatch}
    for kind in set(requests.StoreQuery.__subclasses__()) - by_id - {ListNodes}:
        assert reach.query(shop.home, kind()) is not None
    with pytest.raises(BadUsage, match="no cluster"):
        reach.query(shop.home, ListNodes())
    for kind in by_id:
        with pytest.raises(Refused, match="unknown-0"):
            reach.query(shop.home, kind(id="unknown-0"))


def test_the_requests_are_cheap_to_import():
    code = "import sys, tower.client.control, tower.protocol.requests; print(*sys.modules)"
    floor, ours = (
        set(subprocess.check_output([sys.executable, "-c", each], text=True).split())
        for each in ("import sys; print(*sys.modules)", code)
    )
    assert (ours - floor).isdisjoint({"typing", "dataclasses", "pydantic", "tower.protocol.views"})


def test_what_is_past_a_limit_is_refused_and_not_cut(tower):
    shop = tower(FACTORY)
    assert "1000" in shop.refusal("status", recent=1001).message
    assert "10000" in shop.refusal("friction.summary", buckets=10_001).message
    assert shop.refusal("labels.clear", paths=["a"] * 100_001).code == "too_large"
    run = shop.fly("a")
    for path in ("/hook", "/mcp", "/call/gate"):
        assert run.post(path, {"input": [0] * 100_001})[0] == 413
    assert run.post("/call/report", {"summary": "x" * 20_001})[1] == {"kept": True, "cut_at": 20_000}
    assert len(run.row["report"]) == 20_000


def test_a_long_briefing_says_that_it_is_cut(tower):
    shop = tower(FACTORY)
    shop.ask("send", target="a", message="a, b, " * 150_000)
    briefing = shop.ask("run", id=shop.puppet("a").id)["briefing"]
    assert briefing.endswith("only the first 200 kB are shown.]")


@pytest.mark.parametrize("command", ["send a -", "run a -", "answer ID -", "call report -"])
def test_endless_standard_input_is_too_large(tmp_path, monkeypatch, command):
    (tmp_path / "factory.toml").write_text(FACTORY)
    monkeypatch.setenv("TOWER_MCP_URL", "unused")
    monkeypatch.setenv("TOWER_TOKEN", "unused")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, *command.split()], cwd=tmp_path, **pipes) as process:
        with suppress(BrokenPipeError):
            for _ in range(64):
                process.stdin.write(b"y" * 2**20)
        # The input is still open.
        assert process.wait(30) == 3
        assert b"refused (too_large)" in process.stderr.read()


@given(VALUES)
@example({"rows": list(range(45))})
def test_a_reply_encoded_in_steps_is_the_same_json(value):
    assert json.loads(asyncio.run(json_codec.result_line(value))) == {"result": value}


@pytest.mark.parametrize("shift", range(6))
def test_only_values_outside_strings_count_wherever_a_chunk_ends(shift):
    text = "x" * shift + '\\",' * 150_000
    assert asyncio.run(json_codec.parse(json.dumps({"a": text}).encode())) == {"a": text}
    assert (
        asyncio.run(json_codec.parse(json.dumps({"a": [text, *[0] * 100_000]}).encode())).code == "too_large"
    )


def test_a_status_and_a_feed_built_in_steps_are_whole(tower, monkeypatch):
    monkeypatch.setattr("tower.engine.status.pacing._STEP", 0)
    shop = tower(FACTORY)
    run = shop.fly("a")
    deferred = [run.call("defer", after="1h", body=str(number))["flight"] for number in range(3)]
    assert [flight["id"] for flight in shop.ask("status")["flights"]] == deferred
    assert list(shop.board("flights")) == deferred
