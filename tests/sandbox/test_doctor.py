import os
from pathlib import Path

import pytest

from tests.support.files import put
from tower.cli.starting.checkup import examine
from tower.factory.clis import CLIS
from tower.runners.launch import credentials

BEDROCK, VERTEX, FOUNDRY = ({f"CLAUDE_CODE_USE_{name}": "1"} for name in ("BEDROCK", "VERTEX", "FOUNDRY"))
ADC = ".config/gcloud/application_default_credentials.json"
FACTORY = """
[runners.claude]
cli = "claude"
program = "{}"
[agents.coder]
runner = "claude"
entry = true
prompt = "Code."
sandbox = true
"""


@pytest.mark.parametrize(
    ("folder", "first", "said"),
    [("bin", ":", None), (".aws/bin", ":", "the sandbox hides"), ("bin", "touch ~/cache", "`writable`")],
)
def test_doctor_tries_the_cli_in_the_sandbox(tmp_path, folder, first, said):
    script = f"#!/bin/sh\n{first} && echo {CLIS['claude'].tested}"
    (program := put(Path(os.environ["HOME"], folder, "claude"), script)).chmod(0o755)
    checkup = examine(str(put(tmp_path / "shop/factory.toml", FACTORY.format(program))))
    [trial] = checkup.sandbox_trials
    assert (checkup.runners[0].fault, checkup.ok) == (None, said is None)
    assert said in trial.fault if said else trial.fault is None
    assert "the sandbox hides the keychain" in " ".join(trial.warnings)


def test_doctor_names_a_hidden_program_that_the_cli_starts(tmp_path):
    (hidden := put(Path(os.environ["HOME"], ".aws/real"), f"#!/bin/sh\necho {CLIS['claude'].tested}")).chmod(
        0o755
    )
    (wrapper := put(tmp_path / "bin/claude", f"#!/bin/sh\nexec {hidden}")).chmod(0o755)
    [trial] = examine(str(put(tmp_path / "shop/factory.toml", FACTORY.format(wrapper)))).sandbox_trials
    assert f"It needs {hidden}, and the sandbox hides" in trial.fault


@pytest.mark.parametrize(
    ("cli", "env", "files", "fix"),
    [
        ("claude", BEDROCK, {}, "AWS_BEARER_TOKEN_BEDROCK"),
        ("claude", BEDROCK, {".aws/config": "[default]\ncredential_process = vault"}, "export-credentials"),
        ("claude", BEDROCK, {".aws/config": "not a profile"}, "export-credentials"),
        ("claude", BEDROCK | {"AWS_PROFILE": "a"}, {".aws/config": "[profile a]\nsso_session = b"}, None),
        ("claude", VERTEX, {}, "gcloud auth"),
        ("claude", VERTEX, {ADC: "{}"}, None),
        ("claude", FOUNDRY, {}, "ANTHROPIC_FOUNDRY_API_KEY"),
        ("claude", FOUNDRY | {"AZURE_CLIENT_SECRET": "dummy"}, {}, None),
        ("codex", {}, {}, "cli_auth_credentials_store"),
        ("codex", {"GH_TOKEN": "dummy"}, {}, "cli_auth_credentials_store"),
        ("codex", {}, {".codex/auth.json": '{"tokens": {}}'}, None),
        ("copilot", {}, {".copilot/config.json": '{"loggedInUsers": []}'}, "COPILOT_GITHUB_TOKEN"),
        ("copilot", {"GH_TOKEN": "dummy"}, {}, None),
    ],
)
def test_a_log_in_that_the_sandbox_would_hide_is_named_with_its_fix(tmp_path, cli, env, files, fix):
    for name, text in files.items():
        put(tmp_path / name, text)
    said = " ".join(credentials.out_of_reach(cli, env | {"HOME": str(tmp_path)}))
    assert fix in said if fix else not said


@pytest.mark.parametrize("env", [{}, {"CLAUDE_CODE_USE_BEDROCK": "0"}, BEDROCK | {"AWS_ACCESS_KEY_ID": "a"}])
def test_a_clouds_files_stay_hidden_unless_the_log_in_needs_them(env):
    assert credentials.cloud_files(env) == ()
