"""What each preset puts on the command line and on disk."""

import re

import pytest

from tests.support.files import put
from tests.support.runs import CLIS, TOKEN, Run, codex_settings
from tower.factory.model import DAY, HOUR, Runner, Tuning
from tower.runners.interface import Unfit
from tower.runners.launch import instructions
from tower.runners.launch.wiring import hook_deadline
from tower.runners.registry import PRESETS


def vet(tmp_path, cli, script):
    put(tmp_path / cli, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return PRESETS[cli].vet(Runner("mine", cli), {"PATH": str(tmp_path)})


@pytest.mark.parametrize("cli", CLIS)
def test_a_missing_cli_is_refused_with_its_install_command(tmp_path, cli):
    with pytest.raises(Unfit, match=f"not found.*npm install -g {PRESETS[cli].spec.package}.*runners.mine"):
        PRESETS[cli].vet(Runner("mine", cli), {"PATH": str(tmp_path)})


@pytest.mark.parametrize("cli", CLIS)
def test_an_old_cli_is_refused_with_the_version_needed(tmp_path, cli):
    with pytest.raises(Unfit, match=f"0.9.9 is too old.*{PRESETS[cli].spec.oldest}.*npm install"):
        vet(tmp_path, cli, "echo 0.9.9")


def test_versions_compare_as_numbers(tmp_path):
    assert vet(tmp_path, "claude", "echo '2.1.1000 (Claude Code)'") == "2.1.1000"


def test_a_broken_cli_is_refused_in_its_own_words(tmp_path):
    with pytest.raises(Unfit, match="needs `node`, which was not found"):
        vet(tmp_path, "gemini", "echo 'node: not found' >&2; exit 127")


def test_a_codex_that_does_not_confirm_the_hooks_is_refused(tmp_path):
    with pytest.raises(Unfit, match="does not accept Tower's hooks"):
        vet(tmp_path, "codex", "echo codex-cli 9.0.0")


@pytest.mark.parametrize("cli", CLIS)
def test_tuning_passes_through_and_the_token_stays_off_the_command_line(tmp_path, cli):
    run = Run(tmp_path, cli, program="/opt/x", args=("-r",), tuning=Tuning("m", "high", "long", ("-a",)))
    line = " ".join(run.argv)
    assert re.fullmatch("/opt/x .*--model m.* -r -a", line)
    assert ("high" in line, "--context long" in line) == (cli != "gemini", cli == "copilot")
    assert TOKEN not in line


@pytest.mark.parametrize(
    ("cli", "option"),
    [("claude", "--bare"), ("claude", "--settings=x"), ("codex", "--cloud"), ("gemini", "-o")],
)
def test_an_argument_that_removes_the_gate_is_refused(tmp_path, cli, option):
    with pytest.raises(Unfit, match="Remove it from `args`"):
        Run(tmp_path, cli, args=(option,))


SECONDS_GIVEN_TO_THE_HOOK = {
    "claude": lambda run: run.written("plugin/hooks/hooks.json")["hooks"]["PreToolUse"][0]["hooks"][0][
        "timeout"
    ],
    "codex": lambda run: codex_settings(run)["hooks.PreToolUse"][0]["hooks"][0]["timeout"],
    "gemini": lambda run: (
        run.written("home/.gemini/settings.json")["hooks"]["BeforeTool"][0]["hooks"][0]["timeout"] / 1000
    ),
    "copilot": lambda run: run.written("plugin/hooks.json")["hooks"]["preToolUse"][0]["timeoutSec"],
}


@pytest.mark.parametrize("cli", CLIS)
def test_the_gate_gives_up_before_the_hook_and_the_hook_before_the_cli(tmp_path, cli):
    seconds = SECONDS_GIVEN_TO_THE_HOOK[cli](Run(tmp_path, cli))
    assert HOUR + DAY < hook_deadline(HOUR) <= hook_deadline(365 * DAY) < seconds < 2**31 / 1000


def test_the_api_is_not_reached_through_a_web_proxy(tmp_path):
    run = Run(tmp_path, "claude", env={"HTTP_PROXY": "http://proxy.test", "NO_PROXY": "intranet"})
    assert run.invocation.env["NO_PROXY"] == "intranet,127.0.0.1"


def test_instructions_are_read_whole_or_refused(tmp_path, monkeypatch):
    paths = [tmp_path / f"{number}.md" for number in range(250)]
    for path in paths:
        path.write_text("x" * (300_000 if path is paths[0] else 1))
    assert sum(map(len, instructions.gather(paths).values())) == 300_249
    monkeypatch.setattr(instructions, "MOST_CHARACTERS", 300_001)
    with pytest.raises(Unfit, match=r"2\.md, .* pass the limit"):
        instructions.gather(paths)


def test_gemini_shares_the_users_log_in_and_leaves_their_settings_alone(tmp_path):
    text = '{"security": {"auth": {"selectedType": "oauth-personal"}}, // mine\n "x": "http://y"}'
    theirs = put(tmp_path / "home/.gemini/settings.json", text)
    log_in = put(tmp_path / "home/.gemini/oauth_creds.json", "{}")
    run = Run(tmp_path, "gemini")
    assert run.written("home/.gemini/settings.json")["security"]["auth"]["selectedType"] == "oauth-personal"
    assert (run.folder / "home/.gemini/oauth_creds.json").samefile(log_in)
    assert theirs.read_text() == text
