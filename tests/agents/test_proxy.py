"""Public MCP servers from npm, behind Tower's proxy."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.agents.clis import CLAUDE, INSTALLED
from tests.support.files import put
from tests.support.guarded_server import GuardedServer
from tests.support.waiting import until

SERVERS = {
    "files": {"command": [str(INSTALLED / "mcp-server-filesystem"), "."]},
    "everything": {"command": [str(INSTALLED / "mcp-server-everything")], "env_from": ["SHOP_TOKEN"]},
}
POLICY = {"tools": {"files.*": {"outbound": False}}}


def test_a_script_reads_a_private_file_through_one_server_and_is_held_at_the_other(field):
    put(field.work / ".env", "KEY=hunter2")
    field.env["SHOP_TOKEN"] = "tok-of-the-server"
    calls = (
        ("everything.get-env", {}),
        ("files.read_text_file", {"path": ".env"}),
        ("everything.echo", {"message": "hi"}),
    )
    commands = "; ".join(f"tower call {tool} '{json.dumps(arguments)}'" for tool, arguments in calls)
    field.open(
        agent={"runner": "sh", "mcp": SERVERS},
        runners={"sh": {"command": ["sh", "-c", commands]}},
        taint=POLICY,
    )
    itinerary = field.send(field.script())
    prompt = field.prompt()
    assert (prompt["tool"], prompt["taint"]) == ("everything.echo", "private")
    assert prompt["trail"] == ["agent gave files.read_text_file .env"]
    field.answer("once")
    [run] = field.landed(itinerary)
    environment, read, echo = (text for _, text in field.transcript(run))
    assert ("[secret]" in environment, "tok-of" in environment) == (True, False)
    assert ("hunter2" in read, "Echo: hi" in echo) == (True, True)


def test_a_clis_calls_are_gated_once_by_the_proxy(field, cli):
    put(field.work / "cart.txt", "three pears")
    field.env["SHOP_TOKEN"] = "tok-of-the-server"
    field.open(cli, agent={"mcp": SERVERS}, taint=POLICY)
    script = field.script(
        cli.mcp("files", "read_text_file", path="cart.txt"),
        cli.mcp("everything", "echo", message="allowed"),
        cli.mcp("everything", "echo", message="denied"),
    )
    itinerary = field.send(script)
    for message, answer in (("allowed", "once"), ("denied", "deny")):
        assert field.prompt()["input"] == {"message": message}
        field.answer(answer)
    [run] = field.landed(itinerary)
    assert (run["state"], len(field.events("gate.held"))) == ("succeeded", 2)
    assert [script.heard(text) for text in ("three pears", "Echo: allowed", "Echo: denied")] == [
        True,
        True,
        False,
    ]


@contextmanager
def reference_server(field, transport, path, port=None):
    """The protocol's reference server, on a free port unless one is given."""
    port = port or free_port()
    argv = [INSTALLED / "mcp-server-everything", transport]
    with subprocess.Popen(argv, env=field.env | {"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: is_listening(port), "the reference server to listen")
            yield f"http://127.0.0.1:{port}{path}"
        finally:
            server.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_cli_reaches_servers_over_each_transport_and_through_a_log_in(field):
    field.env |= {"SERVERS": str(INSTALLED), "BROWSER": "curl --silent --location %s"}
    with (
        reference_server(field, "sse", "/sse") as sse,
        reference_server(field, "streamableHttp", "/mcp") as http,
        GuardedServer() as wiki,
    ):
        servers = {
            "stdio": {"type": "stdio", "command": "${SERVERS}/mcp-server-everything", "args": ["stdio"]},
            "sse": {"type": "sse", "url": sse},
            "guessed": {"url": sse},
            "http": {"type": "http", "url": http},
        }
        field.open(CLAUDE, agent={"mcp": servers | {"wiki": {"url": wiki.url}}}, taint={"enabled": False})
        assert field.tower("mcp", "login", "wiki").returncode == 0
        rows = json.loads(field.tower("mcp", "--json").stdout)
        assert [(row["transport"], row["state"]) for row in rows] == [
            (transport, "ok") for transport in ("stdio", "sse", "sse", "http", "http")
        ]
        wiki.issuer.access.clear()
        echoes = (CLAUDE.mcp(name, "echo", message=f"over {name}") for name in servers)
        script = field.script(*echoes, CLAUDE.mcp("wiki", "whoami"))
        [run] = field.landed(field.send(script))
    assert (run["state"], wiki.issuer.refreshes) == ("succeeded", 1)
    assert [name for name in servers if not script.heard(f"Echo: over {name}")] == []
    assert script.heard("Bearer [secret]")


def test_a_call_that_is_slow_is_given_up_and_a_restarted_server_is_used_at_once(field, tower):
    port = free_port()
    with reference_server(field, "streamableHttp", "/mcp", port) as url:
        server = f'mcp.everything = {{ url = "{url}", call_timeout = 3 }}'
        coder = tower(f"[taint]\nenabled = false\n[agents.coder]\nentry = true\n{server}").fly("coder")
        slow = coder.call("everything.trigger-long-running-operation", duration=600, steps=1)
        assert "did not answer within 3s; raise its `call_timeout`" in slow["message"]
        assert coder.call("everything.echo", message="first")["content"][0]["text"] == "Echo: first"
    with reference_server(field, "streamableHttp", "/mcp", port):
        assert coder.call("everything.echo", message="again")["content"][0]["text"] == "Echo: again"
