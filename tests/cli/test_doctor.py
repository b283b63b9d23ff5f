"""What `tower doctor` says of the machine and its CLIs."""

import json
import os
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tower.factory.clis import CLIS
from tower.factory.loader import load
from tower.runners.differences import Difference
from tower.runners.interface import LeftOut, Obstacle
from tower.runners.registry import PRESETS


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
