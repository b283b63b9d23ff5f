import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import MCPError

from tests.support.mcp_client import connected
from tests.support.processes import is_alive, is_frozen
from tests.support.waiting import until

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
    assert "tracker is down" in coder.call("tracker.whoami")["message"]
    assert coder.row["state"] == "running"
