"""Runs on a node that is in the engine's process. All that they ask crosses its channel."""

from pathlib import Path

import pytest

from tests.support.mcp_client import connected
from tests.support.nodes import TABLE, Nodes
from tests.support.puppets import Holder, in_background
from tests.support.waiting import until
from tower.client import tools
from tower.protocol.wire import MAX_REQUEST

TRACKER = Path(__file__).parents[1] / "support/tracker.py"
FACTORY = f"""
{TABLE}
[pipelines.build]
entry = "coder"
workspace = "per-itinerary"
nodes = ["*"]
[agents.local]
entry = true
[agents.coder]
"""
PREVIEW = """
deploy = ["preview"]
[templates.preview]
command = ["{python}", "-m", "http.server", "{port}", "--bind", "127.0.0.1"]
ready = "port"
workspace = "caller"
env_from = ["ON_THE_NODE"]
"""


@pytest.fixture
def fly(factory, monkeypatch):
    """Returns the engine, its nodes, and a run of `coder` on the node `a`."""

    def begin(toml="", *, env=None, node_env=None):
        shop = factory(FACTORY + toml, env=env, files={"page": "Hi"}).commit_all()
        nodes = Nodes(shop, monkeypatch)
        shop.start()
        nodes.add("a", env=node_env)
        shop.send("build")
        return shop, nodes, shop.puppet("coder")

    return begin


@pytest.mark.slow
def test_a_token_counts_only_on_its_own_node_and_bad_requests_are_refused_as_at_home(fly):
    shop, _, coder = fly()
    local = shop.fly("local")
    assert coder.url != local.url
    assert coder.gate("read", path="page")["allowed"]
    for url, token in ((coder.url, local.token), (local.url, coder.token)):
        assert Holder(url, token).post("/call/services", {})[0] == 401
    for path, body, headers in (
        ("/call/gate", b"[", {}),
        ("/call/gate", b" " * (MAX_REQUEST + 1), {}),
        ("/call/services", {}, {"Origin": "http://shop.test"}),
        ("/nowhere", {}, {}),
        ("/hook", {}, {}),
        ("/hook", {}, {}),
    ):
        assert coder.post(path, body, headers) == local.post(path, body, headers)


def test_a_prompt_is_withdrawn_when_its_caller_goes(fly):
    shop, _, coder = fly()
    coder.read("page")
    asking = coder.request("/call/gate", {"tool": "web", "input": {"url": "http://shop.test"}})
    shop.prompt()
    asking.close()
    until(lambda: shop.events("gate.withdrawn"))


@pytest.mark.slow
def test_calls_wait_through_a_silence_and_the_port_outlives_both_processes(fly):
    shop, nodes, coder = fly()
    shop.inside(nodes.wires["a"].cut)
    reading = coder.ask_gate("read", path="page")
    shop.inside(nodes.wires["a"].mend)
    assert reading.result(30)["allowed"]

    asking = in_background(tools.call, coder.url, coder.token, "help", {"question": "Which way?"})
    until(lambda: shop.status()["questions"])
    shop.wait_inside(nodes.wires["a"].restart())
    assert coder.sh("tower call services")[0] == 0
    shop.restart()
    assert coder.sh("tower call services")[0] == 0
    shop.ask("answer", id=until(lambda: shop.status()["questions"])[0]["id"], text="Left.")
    assert asking.result(30) == (True, {"answer": "Left."})


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_stdio_server_has_its_nodes_variables_and_their_secrets_are_blanked(fly):
    server = f"""
        [agents.coder.mcp.tracker]
        command = ["{{python}}", "{TRACKER}"]
        env = {{ REGION = "${{PLACE}}", TRACKER_TOKEN = "${{HELD}}" }}
        [taint.tools."tracker.*"]
        clearance = "internal"
    """
    _, _, coder = fly(
        server, env={"PLACE": "home"}, node_env={"PLACE": "east", "HELD": "tok-hunter2-hunter2"}
    )
    async with connected(coder, "tracker") as tracker:
        seen = (await tracker.call_tool("whoami")).structured_content
    assert (seen["REGION"], seen["TRACKER_TOKEN"]) == ("east", "[secret]")


@pytest.mark.slow
def test_a_worktrees_service_runs_on_its_node_is_adopted_there_and_stops_with_it(fly):
    shop, _, coder = fly(PREVIEW, node_env={"ON_THE_NODE": "1"})
    coder.edit("page", "Changed")
    key = coder.call("register", template="preview", name="site")["id"]
    address = coder.call("start", id=key)["address"]
    assert coder.call("wait", target=key) == {"ready": True}
    shop.restart()
    assert coder.sh(f"curl -s --noproxy '*' {address}/page") == (0, "Changed")
    (service,) = shop.ask("services.list")["services"]
    assert (service["state"], service["history"][1]["note"]) == ("live", "on the node a")
    coder.exit()
    until(lambda: not shop.ask("services.list")["services"][0]["running"])
