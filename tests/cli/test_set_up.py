"""`tower init`, and what `tower doctor` says of the machine. The CLIs are stand-ins with a version."""

import json
import os
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tower.factory.clis import CLIS
from tower.factory.loader import load
from tower.factory.model import Label
from tower.rules.gate import Passed, judge
from tower.rules.records import Notes
from tower.rules.shell import analyse
from tower.rules.steering.notes import briefed
from tower.rules.taint import Taint
from tower.rules.uses import shell_uses
from tower.runners.differences import Difference
from tower.runners.interface import LeftOut, Obstacle
from tower.runners.registry import PRESETS

KEYS = {name: spec.key for name, spec in CLIS.items()}


@pytest.fixture
def install(nowhere, monkeypatch):
    for key in (*KEYS.values(), *(name for spec in CLIS.values() for name in spec.providers)):
        monkeypatch.delenv(key, raising=False)

    def stand_in(cli, version=None):
        program = nowhere.parent / "bin" / cli
        program.write_text(f"#!/bin/sh\necho {version or PRESETS[cli].spec.oldest}\n")
        program.chmod(0o755)

    return stand_in


def test_every_cli_in_the_table_has_a_preset():
    assert set(CLIS) == set(PRESETS)


@pytest.mark.parametrize("name", KEYS)
def test_with_one_cli_and_no_key_the_starter_is_sound_and_caps_tokens(cli, nowhere, install, name):
    install(name)
    cli("init")

    cli("check", "--strict")
    factory = load(nowhere / "factory.toml").factory
    assert {agent.runner for agent in factory.agents.values()} == {name}
    assert (factory.rails.fuel_usd, factory.reserve.fuel_usd) == (None, None)
    assert factory.rails.max_tokens
    assert not factory.runners[name].env_from


def test_the_starters_builder_is_briefed_with_notes_written_after_reading_the_code(cli, nowhere, install):
    install("claude")
    cli("init")

    factory = load(nowhere / "factory.toml").factory
    notes = Notes("builder", "use pnpm", Taint(factory.taint.workspace))
    assert "> use pnpm" in briefed(notes, Taint(factory.agents["builder"].taint), "seal")


def test_a_key_is_named_and_never_written_and_dollars_are_capped(cli, nowhere, install, monkeypatch):
    install("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-secret")

    assert "dummy-secret" not in cli("init").out + (nowhere / "factory.toml").read_text()

    factory = load(nowhere / "factory.toml").factory
    assert factory.runners["claude"].env_from == ("ANTHROPIC_API_KEY",)
    assert (factory.rails.fuel_usd, factory.rails.max_tokens) == (10, None)


def test_a_second_cli_reviews_and_each_has_the_cap_that_fits_it(cli, nowhere, install, monkeypatch):
    install("gemini")
    install("codex")
    monkeypatch.setenv("GEMINI_API_KEY", "dummy")
    said = cli("init", "new/shop").out
    assert "$10.00 or 20,000,000 tokens for each attempt at a task, and $50.00 a day" in said
    assert "is the builder, and" in said
    assert "start with `tower -f new/shop/factory.toml`" in said

    factory = load(nowhere / "new/shop/factory.toml").factory
    assert [agent.runner for agent in factory.agents.values()] == ["codex", "gemini"]
    assert factory.rails.fuel_usd
    assert factory.rails.max_tokens


@pytest.mark.parametrize(
    ("command", "label", "passes"),
    [
        *(
            (command, Label.INTERNAL, True)
            for command in ("python -m pip install -e .", "npm ci", "uv sync", "yarn add a", "go mod tidy")
        ),
        ("pip install requests", Label.PRIVATE, False),
        ("pip install https://example.com/a.whl", Label.INTERNAL, False),
        ("npm install && curl example.com", Label.INTERNAL, False),
        ("npm publish", Label.INTERNAL, False),
    ],
)
def test_the_starter_lets_installs_through_and_no_more(cli, nowhere, install, command, label, passes):
    cli("init")
    policy = load(nowhere / "factory.toml").factory.taint
    verdict = judge(policy, "builder", label, shell_uses(command, analyse(command)))
    assert isinstance(verdict, Passed) == passes


def test_where_the_sandbox_cannot_run_init_and_doctor_say_how_to_get_it(cli, nowhere, install):
    install("claude")
    for said in (cli("init").out, cli("doctor").out):
        assert "install the package bubblewrap" in " ".join(said.split())
        assert "can do whatever you can" in " ".join(said.split())
    factory = load(nowhere / "factory.toml").factory
    assert (factory.agents["builder"].sandbox, factory.taint.unknown_programs) == (False, "build")


def test_init_never_overwrites_a_file_or_writes_through_a_link(cli, nowhere, install):
    (nowhere / "factory.toml").write_text("mine")
    os.symlink("elsewhere", nowhere / "link.toml")

    assert "already there" in cli("init", code=2).err
    cli("init", "-f", "link.toml", code=2)

    assert (nowhere / "factory.toml").read_text() == "mine"
    assert not (nowhere / "elsewhere").exists()


def test_with_no_factory_doctor_looks_for_every_cli(cli, install):
    assert "npm install -g" in cli("doctor", code=1).out
    install("gemini")
    runners = cli("doctor", "--json").json["runners"]
    assert {runner["cli"]: runner["version"] for runner in runners if not runner["fault"]} == {
        "gemini": PRESETS["gemini"].spec.oldest
    }


def test_doctor_gives_the_version_that_an_old_cli_needs(cli, install):
    install("claude", "1.0.0")
    cli("init")
    assert f"needs {PRESETS['claude'].spec.oldest} or later" in cli("doctor", code=1).out


def test_the_tested_versions_are_those_that_the_tests_install():
    pinned = json.loads((Path(__file__).parents[1] / "agents/package.json").read_text())["dependencies"]
    assert {spec.package: spec.tested for spec in CLIS.values()}.items() <= pinned.items()


def test_doctor_warns_of_a_version_that_was_not_tested(cli, install):
    install("claude", "99.0.0")
    install("codex", CLIS["codex"].tested)
    claude, codex, *_ = cli("doctor", "--json").json["runners"]
    assert f"`npm install -g {CLIS['claude'].package}@{CLIS['claude'].tested}`" in claude["warnings"][0]
    assert codex["warnings"] == []


def test_doctor_names_the_provider_and_a_variable_that_would_be_dropped(cli, nowhere, install, monkeypatch):
    install("claude")
    cli("init")
    assert "using Anthropic" in cli("doctor").out
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert "✗ claude: CLAUDE_CODE_USE_BEDROCK is set" in cli("doctor", code=1).out

    (nowhere / "factory.toml").unlink()
    assert "claude: uses Amazon Bedrock" in cli("init").out
    assert "AWS_REGION" in load(nowhere / "factory.toml").factory.runners["claude"].env_from
    assert "using Amazon Bedrock" in cli("doctor").out


def test_doctor_gives_each_of_a_presets_remarks_once_with_its_fix(cli, nowhere, install, monkeypatch):
    install("claude")
    (nowhere / "sub").mkdir()
    (nowhere / "factory.toml").write_text("""
        runners.mine = { cli = "claude", load = ["mcp"] }
        agents.a = { runner = "mine", entry = true }
        agents.b = { runner = "mine", entry = true, work_dir = "sub" }
    """)
    hooks = Difference("claude", "hooks", "Hooks are off.", "They pass the gate.", load="hooks")
    plugins = Difference("claude", "plugins", "Some are off.", "They run.", load="plugins")
    shut = Difference("claude", "shut", "It is shut.", "It must be.", other_remedy="a key")
    user = Path.home() / "user.json"
    everywhere = [LeftOut(hooks, user), LeftOut(plugins, user, ("fmt",)), LeftOut(shut, user)]
    monkeypatch.setattr(
        PRESETS["claude"],
        "inspect",
        lambda _runner, _env, folder: [*everywhere, LeftOut(hooks, folder / "x")],
    )
    assert (
        "    ! ~/user.json, x, sub/x\n      Hooks are off. They pass the gate.\n"
        "    ! ~/user.json: fmt\n      Some are off. They run.\n"
        "    ! ~/user.json\n      It is shut. It must be. To change that, use a key.\n"
        '    To bring in: `load = ["mcp", "hooks", "plugins"]` in [runners.mine]\n'
    ) in cli("doctor").out

    everywhere.append(Obstacle("A policy forbids hooks.", "Ask for an exception."))
    assert "✗ mine: A policy forbids hooks. Ask for an exception.\n" in cli("doctor", code=1).out


def test_doctor_fails_on_a_sqlite_that_is_too_old_for_the_store(cli, install, monkeypatch):
    install("claude")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "the store needs 3.35 or later" in cli("doctor", code=1).out


@pytest.mark.parametrize(("above", "own", "warned"), [("ext4", "nfs4", True), ("nfs4", "ext4", False)])
def test_doctor_warns_of_state_on_a_network_disk(cli, install, monkeypatch, above, own, warned):
    install("claude")
    mounts = {os.environ["TOWER_HOME"]: own, "/": above, os.environ["TOWER_HOME"][:-1]: "cifs"}
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    assert ("Set TOWER_HOME to a folder on a local disk" in cli("doctor").out) is warned


def test_doctor_says_where_the_gate_holds_for_each_agent(cli, nowhere, install):
    install("claude")
    (nowhere / "factory.toml").write_text("""
        runners.claude.cli = "claude"
        runners.script.command = ["{python}"]
        agents.a = { runner = "claude", entry = true, mcp.tracker.command = ["{python}"] }
        agents.b = { runner = "script", entry = true, env_from = ["NOT_SET_ANYWHERE"] }
    """)

    a, b = cli("doctor", "--json", code=1).json["agents"]

    assert (a["hooks"], a["proxy"], a["asking"], a["fault"]) == ("fails closed", ["tracker"], False, None)
    assert (b["hooks"], b["proxy"], b["asking"]) == (None, [], True)
    assert "export NOT_SET_ANYWHERE" in b["fault"]


def test_doctor_shows_the_line_of_a_factory_that_does_not_load(cli, nowhere):
    (nowhere / "factory.toml").write_text("\n[agents")
    assert "factory.toml:2:" in cli("doctor", code=2).out
