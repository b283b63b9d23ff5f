import json
from contextlib import closing

import pytest

from tests.support.mcp_client import connected
from tests.support.puppets import Holder
from tests.support.waiting import until

FACTORY = """
    [agents.coder]
    entry = true
    [agents.reader]
    entry = true
    access = "read-only"
    clearance = "public"
    [agents.spy]
    entry = true
    taint = "private"
    [[routes]]
    from = ["coder", "spy"]
    to = "reader"
"""
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
FAIL_ONE_IMPORT = """
import sys
class FailOnce:
    def find_spec(self, name, *_):
        if name == "mcp.server.transport_security":
            sys.meta_path.remove(self)
            raise OSError(24, "Too many open files")
sys.meta_path.insert(0, FailOnce())
"""


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_result_comes_structured_and_as_text_and_a_refusal_is_an_error_with_a_code(shop, mode):
    async with connected(shop.fly("coder"), mode=mode) as tower:
        sent = await tower.call_tool("send", {"to": "reader", "body": "Read."})
        refused = await tower.call_tool("send", {"to": "raeder", "body": ""})
        wrong = await tower.call_tool("send", {"to": "reader", "body": "", "hops": 99})
    assert (
        json.loads(sent.content[0].text)
        == sent.structured_content
        == {"flight": next(iter(shop.board("flights")))}
    )
    assert (refused.is_error, refused.structured_content["refused"]) == (True, "no_such_agent")
    assert "reader" in refused.structured_content["message"]
    assert wrong.structured_content["refused"] == "bad_request"


@pytest.mark.anyio
async def test_an_agent_is_shown_only_the_tools_that_it_can_use_with_strict_schemas(shop):
    async with connected(shop.fly("reader")) as tower:
        tools = (await tower.list_tools()).tools
    assert {"send", "peers", "claim", "start", "ready"}.isdisjoint(tool.name for tool in tools)
    assert {"status", "report", "sync"} < {tool.name for tool in tools}
    assert all(tool.input_schema["additionalProperties"] is False for tool in tools)


def test_a_missing_wrong_forged_or_dead_token_gets_401(shop):
    coder, spy = shop.fly("coder"), shop.fly("spy")
    for token in ("", "nonsense", coder.token.replace(coder.id, spy.id)):
        assert Holder(coder.url, token).post("/mcp", {})[0] == 401
    coder.exit()
    assert [coder.post(path, {"target": "a"})[0] for path in ("/mcp", "/hook", "/call/claim")] == [401] * 3
    assert shop.friction() == {"claim_refused_presence": 1}


@pytest.mark.parametrize(
    "header", [{"Host": "evil.example"}, {"Origin": "https://evil.example"}, {"Origin": "null"}]
)
def test_a_foreign_host_or_origin_is_refused(shop, header):
    assert shop.fly("coder").post("/call/status", {}, header)[0] == 403


def test_a_call_held_over_mcp_is_withdrawn_when_its_connection_closes(shop):
    call = {"name": "send", "arguments": {"to": "reader", "body": "secret"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    connection = shop.fly("spy").request("/mcp", request, ACCEPT)
    prompt = shop.prompt()
    connection.close()
    until(lambda: not shop.ask("gate.list"), "the prompt to be withdrawn")
    assert shop.refusal("gate.answer", id=prompt["id"], answer="once").code == "not_found"
    assert shop.board("flights") == {}


def test_each_limit_on_a_request_has_its_refusal(shop):
    coder = shop.fly("coder")
    assert "4 MB" in coder.call("send", to="reader", body="x" * (4 * 2**20 + 1))["message"]
    assert coder.post("/call/report", b" " * (16 * 2**20 + 1))[0] == 413
    for body in (b"[]", b"{", b"\xff", b"[" * 100_000):
        assert coder.post("/call/status", body)[0] == 400
    assert coder.post("/call/report", b'{"summary": "\\ud800"}') == (200, {"kept": True})


def test_a_run_that_calls_too_fast_is_told_to_slow_down_and_no_other_is(shop, monkeypatch):
    monkeypatch.setattr("tower.server.toolbox.monotonic", lambda: 1.0)
    coder = shop.fly("coder")
    allowance = shop.engine.live_runs.runs[coder.id].allowance
    assert [allowance.spend(1.0) for _ in range(1999)] == [None] * 1999
    assert ["refused" in coder.call("status") for _ in range(2)] == [False, True]
    assert "refused" not in shop.fly("spy").call("status")


def test_a_failed_import_of_the_mcp_server_is_an_error_and_the_next_request_works(factory, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAIL_ONE_IMPORT)
    run = factory(FACTORY, env={"PYTHONPATH": str(tmp_path)}).serve().fly("coder")
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    status, refusal = run.post("/mcp", request, ACCEPT)
    assert (status, "Too many open files" in refusal["message"]) == (503, True)
    with closing(run.request("/mcp", request, ACCEPT)) as connection:
        assert b'"report"' in connection.getresponse().read()
