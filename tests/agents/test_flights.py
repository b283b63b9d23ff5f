"""Ordinary work on each CLI: what it is told, its tools, its flights and what it leaves behind."""

import json

import pytest
import tomlkit

from tests.agents.clis import CLAUDE, CLIS, CODEX, KEY
from tests.support.files import put
from tests.support.model_server import Pause
from tower.runners.registry import PRESETS


def test_a_run_reads_edits_and_tests_without_a_prompt(field, cli):
    source, new = put(field.work / "cart.txt", "one\n"), field.work / "new.txt"
    put(field.work / "check.sh", "echo checked $(cat cart.txt)")
    field.open(cli)
    script = field.script(
        cli.read(source), cli.edit(source, "one", "two"), cli.write(new, "three\n"), cli.shell("sh check.sh")
    )
    run = field.fly(script)
    assert (run["state"], run["denied"], run["taint"]) == ("succeeded", [], "internal")
    assert (source.read_text(), new.read_text()) == ("two\n", "three\n")
    assert {(scent["kind"], scent["target"]) for scent in field.ask("scents.list")} == {
        ("done", "cart.txt"),
        ("done", "new.txt"),
    }
    lines = field.transcript(run)
    calls = [text for kind, text in lines if kind == "call"]
    assert [call.rsplit()[-1].rpartition("/")[2] for call in calls] == [
        *("cart.txt", "cart.txt", "new.txt", "check.sh")
    ]
    assert ("result", "checked two") in lines
    assert ("message", "All done.") in lines
    assert not [text for kind, text in lines if kind in ("output", "error")]


def test_git_does_not_wait_for_the_users_editor_pager_or_password(field, cli):
    wait = put(field.root / "wait", "#!/bin/sh\nsleep 600")
    wait.chmod(0o700)
    for setting in ("core.editor", "core.pager", "core.askPass", "sequence.editor"):
        field.git("config", setting, str(wait))
    commands = (
        "git log",
        "git commit --allow-empty",
        "git commit --allow-empty --amend",
        "git rebase --interactive --root",
        "echo url=http://127.0.0.1 | git credential fill",
    )
    put(field.work / "check.sh", "".join(f"{command}; echo $? >>codes\n" for command in commands))
    field.open(cli)
    assert field.fly(field.script(cli.shell("sh check.sh")))["state"] == "succeeded"
    assert (field.work / "codes").read_text().split() == ["0", "1", "0", "0", "128"]


def test_one_itinerary_passes_through_all_four(field):
    names = [cli.name for cli in CLIS]
    field.open(
        agents={name: {"runner": name} for name in names},
        routes=[{"from": sender, "to": to} for sender, to in zip(names, [*names[1:], names[0]], strict=True)],
    )
    script = field.script(CLAUDE.mcp("tower", "report", summary="Round the whole factory"))
    for cli, to in reversed(list(zip(CLIS, [*names[1:], names[0]], strict=True))):
        script = field.script(cli.mcp("tower", "send", to=to, body=script.cue))
    runs = field.landed(field.send(script, "claude"))
    assert [(run["agent"], run["state"], run["hops_remaining"]) for run in runs] == [
        (name, "succeeded", 23 - hop) for hop, name in enumerate([*names, "claude"])
    ]
    assert runs[-1]["report"] == "Round the whole factory"
    assert sum(run["tokens"] for run in runs) == field.model.billed_tokens
    for run in runs[:-1]:
        assert any(text.startswith("tower.send to=") for _, text in field.transcript(run))


def test_a_refused_flight_is_explained_to_the_model(field, cli):
    field.open(cli, agents={"agent": {}, "reviewer": {}}, routes=[{"from": "agent", "to": "reviewer"}])
    script = field.script(cli.mcp("tower", "send", to="reveiwer", body="Look"))
    assert field.fly(script)["state"] == "succeeded"
    assert script.heard("no_such_agent")


def test_the_model_gets_the_projects_instructions_the_agents_and_a_long_flight(field, cli):
    put(field.work / cli.instructions, "Prices are in pence.")
    # A leading slash is a command to some CLIs, and the body is longer than one argument can be.
    field.open(cli, agent={"prompt": "/help the others"})
    script, body = field.script(), " ".join(f"word{number}" for number in range(16_000))
    run = field.fly(script, saying=body)
    assert (run["state"], run["taint"]) == ("succeeded", "public")
    assert script.heard("Prices are in pence.")
    assert script.heard("/help the others")
    assert script.heard(body)


@pytest.mark.parametrize(
    ("name", "wanted", "effort"),
    [
        ("claude", "claude-sonnet-4-6", '"effort": "low"'),
        ("codex", "gpt-5.5", '"effort": "low"'),
        ("gemini", "gemini-2.5-flash-lite", ""),
        ("copilot", "gpt-5.5", '"reasoning_effort": "low"'),
    ],
)
def test_model_and_effort_reach_the_model_service(field, name, wanted, effort):
    field.open(agent={"runner": name, "model": wanted, "effort": "low"})
    script = field.script()
    assert field.fly(script)["state"] == "succeeded"
    assert set(field.model.billed) == {wanted}
    assert effort in json.dumps(script.requests[0])


def test_a_failed_edit_leaves_a_scent_and_friction(field, cli):
    source = put(field.work / "cart.txt", "one\n")
    field.open(cli)
    field.fly(field.script(cli.read(source), cli.edit(source, "absent", "two")))
    assert ("stuck", "cart.txt") in {(scent["kind"], scent["target"]) for scent in field.ask("scents.list")}
    assert [event["signal"] for event in field.ask("friction.events")] == ["edit_failed"]


@pytest.mark.parametrize("workspace", ["shared", "per-itinerary"])
def test_a_run_can_commit(field, cli, workspace):
    field.open(cli, pipelines={"build": {"entry": "agent", "workspace": workspace}})
    field.fly(field.script(cli.shell("touch new && git add new && git commit -m 'By the agent'")), "build")
    assert "By the agent" in field.git("log", "--all", "--format=%s")


def test_the_key_is_blanked_in_all_that_is_kept(field, cli):
    field.open(cli)
    put(field.work / "config.txt", f"key = {KEY}\n")
    script = field.script(cli.shell("cat config.txt"))
    run = field.fly(script)
    assert script.heard(KEY)
    assert any(text.startswith("key = ") for _, text in field.transcript(run))
    field.until(lambda: not field.home.live_folders(), "the run to be put away")
    kept = [path for path in (field.root / "state").rglob("*") if path.is_file()]
    assert not [path for path in kept if KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize("ending", ["succeeded", "aborted"])
@pytest.mark.no_shortcuts
def test_nothing_outlives_a_run(field, cli, ending):
    put(field.work / "detach.sh", "nohup sleep 600 >/dev/null 2>&1 &\nsetsid sleep 600 >/dev/null 2>&1 &\n")
    field.open(cli)
    last = Pause()
    script = field.script(cli.shell("sh detach.sh; echo det''ached"), last)
    itinerary = field.send(script)
    field.until(lambda: last.reached, "the children to be started")
    assert script.heard("detached")
    if ending == "aborted":
        field.ask("cancel", id=itinerary)
    else:
        last.resume()
    assert [run["state"] for run in field.landed(itinerary)] == [ending]
    assert field.run_processes() == set()


def test_a_command_that_names_a_cli_is_flown_as_its_preset(field):
    written = {"command": ["codex", "exec", "--json", "-"], "env_from": [CODEX.key_name]}
    field.open(runners={"written": written}, agent={"runner": "written", "taint": "private"})
    run = field.fly(field.script(CODEX.shell(field.fetch("out"))))
    assert (run["state"], len(run["denied"]), field.model.pages) == ("succeeded", 1, [])


def test_a_written_out_command_is_given_towers_tools(field):
    command = ["claude", "-p", "--allowedTools", "mcp__tower__report", "--model", "{model}"]
    written = {
        "cli": "none",
        "command": command,
        "mcp": {"flag": "--mcp-config", "format": "claude_json"},
        "env": CLAUDE.env(field.model.url),
        "env_from": [CLAUDE.key_name],
    }
    field.open(runners={"written": written}, agent={"runner": "written"})
    run = field.fly(field.script(CLAUDE.mcp("tower", "report", summary="As written")))
    assert (run["state"], run["report"], run["cost_usd"]) == ("succeeded", "As written", None)


@pytest.mark.no_shortcuts
def test_init_writes_a_factory_that_flies(field, cli):
    field.uninstall_all_but(cli)
    assert field.tower("init").returncode == 0
    path = field.work / "factory.toml"
    factory = tomlkit.parse(path.read_text())
    factory["runners"][cli.name]["env"] = cli.env(field.model.url)
    path.write_text(tomlkit.dumps(factory))

    review = field.script(cli.shell("git status"), cli.mcp("tower", "report", summary="Sound"))
    build = field.script(
        cli.shell("echo new > new.txt"),
        cli.mcp("tower", "memory_write", text="use-pnpm", shared=True),
        cli.mcp("tower", "send", to="reviewer", body=review.cue),
    )
    # The reviewer is told the task's title, so the builder's cue is kept out of that.
    flown = field.tower("run", "build", f"Add a file\n{build.cue}", "--json")
    assert flown.returncode == 0, flown.stderr
    runs = json.loads(flown.stdout)["runs"]
    assert [(run["agent"], run["report"]) for run in runs] == [("builder", None), ("reviewer", "Sound")]
    assert review.heard("new.txt")
    assert review.heard("builder: use-pnpm")


def test_a_cli_that_is_too_old_pauses_its_runner_with_the_version_needed(field, cli):
    field.wrap(cli, '[ "$1" = --version ] && exec echo 0.1.0')
    field.open(cli)
    field.send(field.script())
    [paused] = field.until(lambda: field.events("runner.paused"), "the runner to pause")
    assert f"needs {PRESETS[cli.name].spec.oldest} or later" in paused["why"]
    assert not field.model.billed
