"""The factory that `tower init` writes for the CLIs that it finds."""

import os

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
from tower.runners.registry import PRESETS


def test_every_cli_in_the_table_has_a_preset():
    assert set(CLIS) == set(PRESETS)


@pytest.mark.parametrize("name", CLIS)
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
