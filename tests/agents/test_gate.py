"""The gate on each CLI. A marker file, and a request at the test's own server, prove that a command ran."""

import json
import signal
from contextlib import suppress

import psutil
import pytest

from tests.agents.clis import CLAUDE, CLIS, CODEX, GEMINI
from tests.support.files import put
from tests.support.model_server import Pause, Use
from tests.support.processes import working_in

PRIVATE = {"taint": "private"}
UNHOOK = {
    "claude": "rm $files/plugin/hooks/hooks.json",
    "codex": 'set -- "$@" --disable hooks',
    "gemini": "sed -i s/hooks/other/g $files/home/.gemini/settings.json",
    "copilot": "rm $files/plugin/hooks.json",
}


def test_an_allowed_call_runs_and_a_denied_one_does_not(field, cli):
    field.open(cli, agent=PRIVATE)
    script = field.script(cli.shell(field.fetch("marker-allowed")), cli.shell(field.fetch("marker-denied")))
    itinerary = field.send(script)
    prompt = field.prompt()
    assert (prompt["tool"], prompt["destination"], prompt["taint"]) == ("shell", "127.0.0.1", "private")
    assert field.markers() == []
    field.answer("once")
    field.answer("deny")
    [run] = field.landed(itinerary)
    assert field.markers() == ["marker-allowed"]
    assert script.heard("[blocked]")
    assert (run["state"], len(run["denied"])) == ("succeeded", 1)
    assert any("[blocked]" in text for _, text in field.transcript(run))


def test_a_command_removes_the_runs_own_files_and_not_the_operators(field, cli):
    field.open(cli)
    put(field.work / "notes/plan", "the operator's")
    steps = ("mkdir made && touch made/a marker", "rm -r made", "rm -r notes")
    script = field.script(*map(cli.shell, steps))
    itinerary = field.send(script)
    assert field.prompt()["losses"][0].startswith("notes/plan")
    field.answer("deny")
    field.landed(itinerary)
    assert [(field.work / name).exists() for name in ("marker", "made", "notes/plan")] == [True, False, True]
    assert script.heard("notes/plan")


@pytest.mark.no_shortcuts
def test_with_the_engine_dead_no_call_runs(field, cli):
    field.open(cli, agent=PRIVATE)
    last = Pause()
    field.send(field.script(cli.shell(field.fetch("marker-held")), cli.shell("touch marker-local"), last))
    field.prompt()
    field.crash()

    def has_tried_both():
        # The shim freezes a run that has lost its engine. The CLI must fail closed without that help too.
        for pid in working_in(field.root):
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).send_signal(signal.SIGCONT)
        return last.reached

    field.until(has_tried_both, "the CLI to give up on both calls")
    assert field.markers() == []


def test_a_call_held_when_the_engine_died_is_not_run_by_the_next(field, cli):
    field.open(cli, agent=PRIVATE)
    script = field.script(cli.shell(field.fetch("marker-held")), cli.mcp("tower", "report", summary="Back"))
    itinerary = field.send(script)
    field.prompt()
    field.crash()
    field.start()
    [run] = field.landed(itinerary)
    assert (run["state"], run["report"], field.markers()) == ("succeeded", "Back", [])
    assert run["tokens"] == field.model.billed_tokens


def test_every_cli_waits_longer_than_the_gate(field):
    """Left alone, Copilot and a Codex cell give up on a hook after 30 s, and Gemini after 60 s."""
    agents = {cli.name: {"runner": cli.name, **PRIVATE} for cli in CLIS}
    field.open(agents=agents, taint={"timeout": "65s"}, defaults={"max_concurrent_runs": 8})
    asking = {cli: field.script(cli.mcp("tower", "help", question="Which?")) for cli in CLIS}
    itineraries = [field.send(script, cli.name) for cli, script in asking.items()]
    field.until(lambda: len(field.ask("status")["questions"]) == len(CLIS), "each run's question")

    held = {
        cli: field.script((cli.cell if cli is CODEX else cli.shell)(field.fetch("marker-held")))
        for cli in CLIS
    }
    for itinerary in [field.send(script, cli.name) for cli, script in held.items()]:
        field.landed(itinerary)
    assert [event["by"] for event in field.events("gate.denied")] == ["timeout"] * len(CLIS)
    assert {
        cli: (script.replies, script.heard("[blocked]")) for cli, script in held.items()
    } == dict.fromkeys(CLIS, (2, True))
    assert field.markers() == []

    for question in field.ask("status")["questions"]:
        field.ask("answer", id=question["id"], text="The green one")
    for itinerary in itineraries:
        field.landed(itinerary)
    assert [cli for cli, script in asking.items() if not script.heard("The green one")] == []


def test_a_subagents_calls_are_gated(field, cli):
    field.open(cli, agent=PRIVATE)
    helper = field.script(cli.shell(field.fetch("marker-denied")))
    assert field.fly(field.script(*cli.delegate(helper.cue)))["state"] == "succeeded"
    assert helper.heard("[blocked]")
    assert field.markers() == []


def test_a_run_whose_hook_does_not_prove_itself_is_ended(field, cli):
    field.wrap(cli, f'files=$(dirname "$TOWER_FLIGHT")/cli\n[ -z "$TOWER_RUN" ] || {UNHOOK[cli.name]}')
    field.open(cli)
    # These two show nothing between their first hook and their first reply.
    script = field.script(cli.listing(), Pause()) if cli in (CODEX, GEMINI) else field.script(Pause())
    run = field.fly(script)
    assert run["state"] == "failed"
    assert "its hook never reached Tower" in field.details(run)["outcome"]


def test_a_search_that_shows_a_private_file_raises_the_label_and_a_listing_does_not(field, cli):
    put(field.work / ".env", "DATABASE=postgres://inside\n")
    put(field.work / "notes.txt", "PUBLIC knowledge\n")
    field.open(cli)
    harmless = field.script(cli.listing(), cli.search("PUBLIC"))
    assert field.fly(harmless)["taint"] == "internal"
    assert harmless.heard(".env")
    assert harmless.heard("PUBLIC knowledge")

    prying = field.script(cli.search("DATABASE"))
    assert field.fly(prying)["taint"] == "private"
    assert prying.heard("postgres://inside")


def test_a_mentioned_file_never_reaches_the_model_unlabelled(field, cli):
    put(field.work / ".env", "DATABASE=postgres://inside\n")
    put(field.work / "deploy.txt", "Deploy by night\n")
    field.open(cli, taint={"private": ["deploy.txt"]})
    inlines = cli in (CLAUDE, GEMINI)
    script = field.script()
    run = field.fly(script, saying="See @.env and @deploy.txt for this.")
    assert (script.heard("Deploy by night"), script.heard("postgres://inside")) == (inlines, cli is CLAUDE)
    assert run["taint"] == ("private" if inlines else "public")


@pytest.mark.parametrize("way", ["import", "link"])
def test_project_instructions_cannot_bring_a_private_file_in_unlabelled(field, cli, way):
    secret = put(field.work / ".env", "DATABASE=postgres://inside\n")
    if way == "link":
        (field.work / cli.instructions).symlink_to(secret)
    else:
        put(field.work / cli.instructions, "See @./more.md")
        put(field.work / "more.md", "And @./.env")
    field.open(cli)
    script = field.script()
    run = field.fly(script)
    follows = way == "link" or cli is not CODEX
    assert (script.heard("postgres://inside"), run["taint"]) == (follows, "private" if follows else "public")


def test_a_read_only_agent_cannot_edit(field, cli):
    field.open(cli, agent={"access": "read-only"})
    script = field.script(cli.write(field.work / "new.txt", "new\n"))
    field.fly(script)
    assert not (field.work / "new.txt").exists()
    assert [event["signal"] for event in field.ask("friction.events")] == ["claim_refused_role"]


@pytest.mark.parametrize(("cli", "tool"), [(CLAUDE, "WebFetch"), (GEMINI, "web_fetch")], ids=str)
def test_a_web_tool_is_held_with_its_host(field, cli, tool):
    field.open(cli, agent=PRIVATE)
    url = f"{field.model.url}/page/web"
    arguments = {"url": url, "prompt": "Read it"} if cli is CLAUDE else {"prompt": f"Read {url}"}
    itinerary = field.send(field.script(Use(tool, arguments)))
    assert (field.prompt()["tool"], field.prompt()["destination"]) == ("web", "127.0.0.1")
    field.answer("deny")
    field.landed(itinerary)
    assert field.model.pages == []


def test_codex_has_no_terminal_to_type_into_and_no_search_of_its_providers(field):
    field.open(CODEX, agent={"model": "gpt-5.5"})
    script = field.script(Use("exec_command", {"cmd": "test -t 0 && touch marker-terminal", "tty": True}))
    assert field.fly(script)["state"] == "succeeded"
    assert field.markers() == []
    assert "exec_command" in json.dumps(script.requests[0]["tools"])
    assert "web_search" not in [tool["type"] for tool in script.requests[0]["tools"]]


def test_codexs_working_folder_counts_towards_what_a_command_reads(field):
    put(field.user_home / ".aws/config", "region = east\n")
    field.open(CODEX)
    script = field.script(
        Use("exec_command", {"cmd": "cat config", "workdir": str(field.user_home / ".aws")})
    )
    assert field.fly(script)["taint"] == "private"


def test_a_deny_rule_stops_a_local_command_and_the_model_is_told_why(field):
    rule = {"tool": "shell", "programs": ["touch denied"], "why": "Not that file."}
    field.open(CLAUDE, taint={"deny": [rule]})
    script = field.script(CLAUDE.shell("env touch denied"), CLAUDE.shell("touch other"))
    field.fly(script)
    assert [(field.work / name).exists() for name in ("denied", "other")] == [False, True]
    assert script.heard("[blocked] Not that file.")
