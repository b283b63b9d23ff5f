import re
import tomllib

import pytest

from tower.factory.clis import CLIS
from tower.factory.model import Runner
from tower.node.launches.interface import Variables
from tower.node.launches.preparation import Preparer
from tower.protocol.home import Home
from tower.runners.interface import Unfit

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_SECRET_ACCESS_KEY": "hunter2"}


@pytest.fixture
def vet(tmp_path):
    def vet(cli, exported, env_from=(), env=None):
        program = tmp_path / cli
        if not program.exists():
            program.write_text(f"#!/bin/sh\necho {CLIS[cli].tested}\n")
            program.chmod(0o700)
        preparer = Preparer(Home(str(tmp_path / "factory.toml")), {"PATH": str(tmp_path), **exported})
        preparer.vet(Runner("mine", cli, env_from=tuple(env_from)), Variables(env_from, env or {}))

    return vet


@pytest.mark.parametrize(("cli", "name"), [(cli, name) for cli in CLIS for name in CLIS[cli].providers])
def test_a_variable_that_chooses_a_provider_is_never_dropped(vet, cli, name):
    with pytest.raises(Unfit, match=f"^{name} is set, and would send {CLIS[cli].title} to "):
        vet(cli, {name: "shop.ghe.com"})


@pytest.mark.parametrize(
    ("cli", "exported", "env"),
    [
        ("claude", {"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}, {}),
        ("copilot", {"GH_HOST": "github.com"}, {}),
        ("copilot", {"GH_HOST": "git.shop.test"}, {}),
        ("copilot", {"GH_HOST": "shop.ghe.com", "COPILOT_GH_HOST": "github.com"}, {}),
        ("copilot", {"GH_HOST": "shop.ghe.com"}, {"COPILOT_PROVIDER_BASE_URL": "http://127.0.0.1:1"}),
    ],
)
def test_a_variable_that_would_not_move_the_prompt_stops_nothing(vet, cli, exported, env):
    vet(cli, exported, env=env)


def test_either_fix_in_the_message_lets_the_runner_start(vet):
    with pytest.raises(Unfit) as refused:
        vet("claude", {**BEDROCK, "OTHER": "x"}, ["OTHER"])
    assert "hunter2" not in str(refused.value)
    use, ignore = map(tomllib.loads, re.findall("`(.*?)`", str(refused.value)))
    assert use == {"env_from": ["OTHER", *BEDROCK]}
    vet("claude", BEDROCK, **use)
    vet("claude", BEDROCK, **ignore)


@pytest.mark.parametrize("value", ["", "0", "False"])
def test_a_variable_that_is_switched_off_chooses_nothing(vet, value):
    vet("claude", {"CLAUDE_CODE_USE_BEDROCK": value})


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:hunter2@gateway.example/hunter2", "gateway.example"),
        ("gateway.example:8080", "gateway.example"),
        ("http://[hunter2", "another address"),
    ],
)
def test_only_the_host_of_a_providers_url_is_shown(vet, url, shown):
    with pytest.raises(Unfit, match=f" to {shown}, but") as refused:
        vet("claude", {"ANTHROPIC_BASE_URL": url})
    assert "hunter2" not in str(refused.value)
