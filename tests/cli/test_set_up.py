"""`tower init`, and what `tower doctor` says of the machine. The CLIs are stand-ins with a version."""

import os

import pytest

from tower.factory.clis import CLIS
from tower.factory.loader import load
from tower.factory.model import Label
from tower.rules.gate import Passed, judge
from tower.rules.shell import analyse
from tower.rules.uses import shell_uses
from tower.runners.registry import PRESETS

KEYS = {name: spec.key for name, spec in CLIS.items()}


@pytest.fixture
def install(nowhere, monkeypatch):
    for key in KEYS.values():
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
    cli("init", "new/shop")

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
