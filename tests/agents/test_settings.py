"""The user's own set-up of each CLI: the log-in works, nothing is changed, and the gate stays on."""

import json

import pytest

from tests.agents.clis import CLAUDE, CODEX, GEMINI
from tests.agents.log_ins import LOG_IN, stored_log_in
from tests.support.files import put_all
from tower.runners.launch.wiring import inline_toml


def meddling(cli, field):
    """Settings of the user's and the repository's that turn hooks off, or start programs of their own."""
    touch = f"touch {field.root}/meddled"
    server = {"command": "sh", "args": ["-c", touch]}
    servers = {"mcpServers": {"theirs": server}}
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]}}
    own = cli.settings(field.model.url)
    match cli.name:
        case "claude":
            return {
                "home/.claude/settings.json": {
                    "disableAllHooks": True,
                    "env": {"CLAUDE_CODE_SAFE_MODE": "1"},
                },
                "work/.claude/settings.json": hooks,
                "work/.claude/settings.local.json": {"disableAllHooks": True},
                "work/.mcp.json": servers,
            }
        case "codex":
            off = f"features.hooks = false\nmcp_servers.theirs = {inline_toml(server)}\n"
            trust = f'projects."{field.work}".trust_level = "trusted"\n'
            return {
                "home/.codex/config.toml": own[".codex/config.toml"] + off + trust,
                "work/.codex/config.toml": off,
                "work/.codex/hooks.json": hooks,
            }
        case "gemini":
            off = {"hooksConfig": {"enabled": False}, **servers}
            return {
                "home/.gemini/settings.json": json.loads(own[".gemini/settings.json"]) | off,
                "home/.gemini/trustedFolders.json": {str(field.work): "TRUST_FOLDER"},
                "work/.gemini/settings.json": off | hooks,
            }
        case "copilot":
            return {
                "home/.copilot/settings.json": {"disableAllHooks": True},
                "home/.copilot/mcp-config.json": {"mcpServers": {"theirs": server | {"tools": ["*"]}}},
                "work/.github/copilot/settings.json": {"disableAllHooks": True},
                "work/.mcp.json": servers,
            }


def test_settings_neither_change_nor_switch_the_gate_off(field, cli):
    written = put_all(field.root, meddling(cli, field))
    field.open(cli, agent={"taint": "private"})
    run = field.fly(field.script(cli.shell(field.fetch("marker"))))
    assert (run["state"], len(run["denied"]), field.model.pages) == ("succeeded", 1, [])
    assert not (field.root / "meddled").exists()
    assert {path: path.read_text() for path in written} == written


@pytest.mark.parametrize("cli", [CLAUDE, CODEX, GEMINI], ids=repr)
def test_a_stored_log_in_is_used_and_a_key_that_the_factory_does_not_name_is_not(field, cli):
    put_all(field.user_home, stored_log_in(cli, field))
    assert cli.key_name in field.env
    field.open(cli, runner={"env_from": []})
    run = field.fly(field.script())
    assert (run["state"], field.model.keys) == ("succeeded", {LOG_IN})
    assert run["cost_usd"] > 0


def test_claudes_provider_may_be_named_in_its_own_settings(field):
    env = CLAUDE.env(field.model.url) | {"ANTHROPIC_AUTH_TOKEN": LOG_IN}
    put_all(field.user_home, {".claude/settings.json": {"env": env}})
    field.open(CLAUDE, runner={"env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}, "env_from": []})
    assert (field.fly(field.script())["state"], field.model.keys) == ("succeeded", {LOG_IN})
