"""Public MCP servers from npm, behind Tower's proxy."""

import json

from tests.agents.clis import INSTALLED
from tests.support.runs import put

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
