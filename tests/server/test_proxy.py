import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import MCPError

from tests.support.guarded_server import GuardedServer
from tests.support.mcp_client import connected
from tests.support.processes import is_alive, is_frozen
from tests.support.waiting import until

pytestmark = pytest.mark.slow

TRACKER = Path(__file__).parents[1] / "support/tracker.py"
TOKEN = {"TRACKER_TOKEN": "tok-hunter2-hunter2"}
OPEN = '[taint.tools."tracker.*"]\nclearance = "internal"\n'
STDIO = f"""
    [agents.coder]
    entry = true
    [agents.coder.mcp.tracker]
    command = ["{{python}}", "{TRACKER}"]
    env = {{ REGION = "east" }}
    env_from = ["TRACKER_TOKEN"]
"""


@pytest.mark.anyio
async def test_tools_resources_and_prompts_pass_through_and_the_credential_does_not(tower):
    shop = tower(STDIO + OPEN, env=TOKEN)
    coder = shop.fly("coder")
    for mode in ("auto", "legacy"):
        async with connected(coder, "tracker", mode) as tracker:
            assert {tool.name for tool in (await tracker.list_tools()).tools} == {
                "file_issue",
                "whoami",
                "crash",
            }
            assert [each.uri for each in (await tracker.list_resources()).resources] == ["tracker://readme"]
            assert (await tracker.read_resource("tracker://readme")).contents[0].text == "Be brief."
            assert (await tracker.get_prompt("triage", {"issue": "7"})).messages[
                0
            ].content.text == "Triage 7."
            seen = (await tracker.call_tool("whoami")).structured_content
    assert (seen["TRACKER_TOKEN"], seen["REGION"], "TOWER_TOKEN" in seen) == ("[secret]", "east", False)
    assert not {"TRACKER_TOKEN", "REGION"} & set(coder.env)
    assert coder.label == "internal"
    assert [event["tool"] for event in shop.events("gate.")][:3] == [
        "tracker.resources/read",
        "tracker.prompts/get",
        "tracker.whoami",
    ]


@pytest.mark.anyio
async def test_a_read_of_a_resource_is_gated_since_its_address_can_carry_data(tower):
    shop = tower(STDIO.replace("entry = true", 'entry = true\ntaint = "private"'), env=TOKEN)
    async with connected(shop.fly("coder", attended=False), "tracker") as tracker:
        with pytest.raises(MCPError, match=r"\[blocked\] tracker.resources/read"):
            await tracker.read_resource("tracker://hunter2")
        denied = await tracker.call_tool("file_issue", {"title": "hunter2"})
    assert (denied.is_error, denied.content[0].text[:9]) == (True, "[blocked]")


def test_a_call_is_held_once_and_runs_only_if_allowed(tower):
    shop = tower(STDIO, env=TOKEN, files={"cart.py": ""})
    coder = shop.fly("coder")
    coder.read("cart.py")
    for answer in ("deny", "once"):
        call = coder.later("tracker.file_issue", title=answer)
        assert shop.answer(answer)["input"] == {"title": answer}
        result = call.result(60)
    assert result["content"] == [{"type": "text", "text": "filed once"}]
    assert (shop.folder / "issues.log").read_text() == "once\n"


def test_a_server_is_frozen_with_its_run_restarted_when_it_dies_and_ended_with_the_run(tower):
    shop = tower(STDIO + OPEN, env=TOKEN)
    coder = shop.fly("coder")
    crashed = coder.call("tracker.crash")
    assert crashed["refused"] == "tool_error"
    assert "exited with code 9: out of cheese" in crashed["message"]
    pid = int(coder.call("tracker.whoami")["structuredContent"]["pid"])
    assert coder.call("tracker.file_issue", title="x" * 1_000_000)["content"][0]["text"].endswith(
        "x" * 1_000_000
    )
    shop.ask("ground_stop.engage")
    assert is_frozen(pid)
    shop.ask("ground_stop.release")
    assert coder.exit()["state"] == "succeeded"
    until(lambda: not is_alive(pid) and not shop.home.live_folders())


def test_a_server_that_cannot_start_is_a_tool_error_and_an_undeclared_one_is_not_there(tower):
    coder = tower('[agents.coder]\nentry = true\nmcp.gone.command = ["no-such-server"]').fly("coder")
    assert "no-such-server was not found" in coder.call("gone.anything")["message"]
    assert coder.call("other.anything")["refused"] == "no_such_tool"
    assert coder.post("/mcp/other", {})[0] == 404


def test_a_server_over_http_is_sent_the_headers_that_the_agent_never_sees(tower, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            [sys.executable, TRACKER, str(listener.fileno())], pass_fds=[listener.fileno()]
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    try:
        declared = f'url = "{url}"\nenv_from = ["TRACKER_TOKEN"]\nheaders.Authorization = "Bearer ${{TRACKER_TOKEN}}"\n'
        coder = tower(
            f"[agents.coder]\nentry = true\n[agents.coder.mcp.tracker]\n{declared}{OPEN}", env=TOKEN
        ).fly("coder")
        assert coder.call("tracker.whoami")["structuredContent"]["sent"] == "Bearer [secret]"
    finally:
        server.kill()
        server.wait()
    assert "tracker cannot be reached at 127.0.0.1" in coder.call("tracker.whoami")["message"]
    assert coder.row["state"] == "running"


@pytest.mark.anyio
async def test_a_pasted_entry_has_its_variables_filled_in_and_its_tools_narrowed(tower):
    entry = """
        [agents.coder]
        entry = true
        [agents.coder.mcp.tracker]
        type = "stdio"
        command = "${PYTHON}"
        args = ["${SCRIPTS}/${SCRIPT:-tracker.py}"]
        cwd = "elsewhere"
        excludeTools = ["crash"]
        env = { API_KEY = "${MINE}", HOOK = "${HOOK}", REGION = "${AT:-east} ${workspaceFolder}", AS_IS = "$${HOME}" }
    """
    env = {
        "PYTHON": sys.executable,
        "SCRIPTS": str(TRACKER.parent),
        "MINE": "pear7",
        "HOOK": "https://h/a1b2c3",
    }
    shop = tower(entry + OPEN, env=env, files={"elsewhere/issues.log": ""})
    coder = shop.fly("coder")
    seen = coder.call("tracker.whoami")["structuredContent"]
    assert seen["API_KEY"] == seen["HOOK"] == "[secret]"
    assert (seen["REGION"], seen["AS_IS"]) == (f"east {shop.folder}", "${HOME}")
    assert not {*env, "API_KEY"} & set(coder.env)
    assert coder.call("tracker.file_issue", title=env["SCRIPTS"])["content"][0]["text"].endswith("/support")
    assert (shop.folder / "elsewhere/issues.log").read_text()
    assert coder.call("tracker.crash")["refused"] == "blocked"
    async with connected(coder, "tracker") as tracker:
        assert {tool.name for tool in (await tracker.list_tools()).tools} == {"file_issue", "whoami"}


def test_a_flight_is_refused_by_the_name_of_an_unset_variable(tower):
    shop = tower('[agents.coder]\nentry = true\nmcp.s.command = ["sh", "${FIRST}", "${SECOND:-2}"]')
    assert shop.refusal("send", target="coder", message="work").message.startswith("coder needs FIRST in")


@pytest.mark.anyio
async def test_a_server_that_is_slow_to_start_or_has_no_folder_is_named_and_fails_the_run_if_required(tower):
    shop = tower("""
        [agents.coder]
        entry = true
        mcp.slow = { command = ["sh", "-c", "cat >/dev/null"], startup_timeout_sec = 0.2 }
        mcp.lost = { command = "sh", cwd = "nowhere", required = true }
    """)
    coder = shop.fly("coder")
    for name, cause in (("slow", "raise its `start_timeout`"), ("lost", "/nowhere")):
        async with connected(coder, name) as server:
            with pytest.raises(MCPError, match=cause):
                await server.list_tools()
        assert cause in shop.transcript(coder.row["id"])
    assert coder.ended()["state"] == "failed"
    assert "ending this run: The MCP server lost could not start" in shop.transcript(coder.row["id"])


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_refusal_in_the_middle_of_a_session_gives_its_status_and_the_next_call_works(tower, transport):
    with GuardedServer(transport, guarded=False) as server:
        headers = '{ Authorization = "Bearer $TRACKER_TOKEN", X-Price = "$$5 $OTHER" }'
        declared = f'{{ url = "{server.url}", env_from = ["TRACKER_TOKEN"], headers = {headers} }}'
        coder = tower(f"[agents.coder]\nentry = true\nmcp.tracker = {declared}\n{OPEN}", env=TOKEN).fly(
            "coder"
        )
        for status, cause in ((401, "HTTP 401 Unauthorized; check the credential"), (503, "HTTP 503")):
            seen = coder.call("tracker.whoami")["structuredContent"]
            assert (seen["authorization"], seen["x-price"]) == ("Bearer [secret]", "$5 $OTHER")
            server.status = status
            assert cause in coder.call("tracker.whoami")["message"]
            server.status = None
