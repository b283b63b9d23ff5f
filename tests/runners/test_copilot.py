"""Copilot's settings, policies and tools, without the CLI. tests/agents/parity/test_copilot.py runs it."""

import pytest

from tests.support.files import put, put_all
from tests.support.runs import Run, only, payload
from tower.factory.model import Runner
from tower.rules.calls import EDIT, READ
from tower.rules.health.blame import Blame, Failure, diagnose
from tower.runners.copilot import policy
from tower.runners.copilot.preset import Copilot
from tower.runners.interface import Obstacle, Unfit

OWN = "home/.copilot"
LOCAL = "work/.github/copilot/settings.local.json"
HOOKS = {"hooks": {"sessionStart": [{"bash": "true"}]}}


def inspect(root, **runner):
    return list(
        Copilot().inspect(Runner("r", "copilot", **runner), {"HOME": str(root / "home")}, root / "work")
    )


def test_settings_cannot_disable_towers_tools_or_enable_updates(tmp_path):
    theirs = {"disabledMcpServers": ["tower", "shop"], "autoUpdate": True, "proxyUrl": "http://proxy.test"}
    put_all(tmp_path, {f"{OWN}/settings.json": theirs, f"{OWN}/permissions-config.json": {}})
    run = Run(tmp_path, "copilot")
    made = run.written("home/settings.json")
    assert (made["disabledMcpServers"], made["autoUpdate"]) == (["shop"], False)
    assert run.invocation.env["NO_PROXY"] == "127.0.0.1"
    assert not (run.folder / "home/permissions-config.json").exists()


@pytest.mark.parametrize("trusted", ["work", ".", "wor", "other"])
def test_load_brings_in_only_a_trusted_repositorys_programs(tmp_path, trusted):
    put_all(tmp_path, {f"{OWN}/config.json": {"trustedFolders": [str(tmp_path / trusted)]}})
    run = Run(tmp_path, "copilot", load=("hooks", "mcp", "plugins"))
    opted = [value == "true" for name, value in run.invocation.env.items() if "PROMPT_MODE" in name]
    assert [*opted, "--trust-folder" in run.argv] == [trusted in ("work", ".")] * 3


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        (f"{OWN}/settings.json", '/* a\nb */ {"deniedUrls": [}', "line 2 column 22"),
        (f"{OWN}/config.json", "[]", "JSON object"),
        (f"{OWN}/providers.json", "{", "line 1"),
        (f"{OWN}/agents/a.md", '---\n"mcp\\x2dservers": {}\n---', "plain text"),
        (f"{OWN}/agents/a.md", '---\nname: "\\x41"\nhooks: {}\n---', "plain text"),
        (f"{OWN}/agents/a.md", "---\nname: Two\n  lines\nhooks: {}\n---", "plain text"),
        (LOCAL, '{"deniedUrls": "shop.test"}', "`deniedUrls` is not a list"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, text, why):
    file = put(tmp_path / name, text)
    with pytest.raises(Unfit, match=why) as raised:
        Run(tmp_path, "copilot")
    [obstacle] = inspect(tmp_path)
    assert str(raised.value) == f"{obstacle.cause} {obstacle.fix}"
    assert str(file) in obstacle.cause


def test_doctor_lists_what_is_left_out(tmp_path):
    files = {
        "hooks": {f"{OWN}/hooks/a.json": HOOKS, LOCAL: HOOKS, "work/.github/hooks/b.json": HOOKS},
        "mcp": {f"{OWN}/mcp-config.json": {"mcpServers": {"a": {}}}, "work/.mcp.json": {}},
        "plugins": {f"{OWN}/settings.json": {"enabledPlugins": {"a@b": True}}, f"{OWN}/extensions/a": {}},
    }
    for group in files.values():
        put_all(tmp_path, group)
    expected = {(kind, name) for kind, group in files.items() for name in group}

    def found(**runner):
        remarks = inspect(tmp_path, **runner)
        return {(each.difference.load, str(each.file.relative_to(tmp_path))) for each in remarks}

    assert found() == {each for each in expected if each[1].startswith(OWN)}
    put_all(tmp_path, {f"{OWN}/config.json": {"trustedFolders": [str(tmp_path)]}})
    assert found() == expected
    assert found(load=("hooks", "plugins")) == {each for each in expected if each[0] == "mcp"}


@pytest.mark.parametrize(
    ("key", "value", "blocks"),
    [
        ("allowManagedHooksOnly", True, True),
        ("strictPluginOnlyCustomization", True, True),
        ("strictPluginOnlyCustomization", ["hooks"], False),
        ("allowedMcpServers", [], True),
        ("allowedMcpServers", [{"serverName": "tower"}], False),
        ("allowedMcpServers", [{"serverName": "tower"}, {"serverUrl": "https://shop.test/*"}], True),
        ("allowedMcpServers", [{"serverUrl": "http://127.0.0.1:4100/*"}], False),
        ("deniedMcpServers", [{"serverUrl": "http://*"}], True),
        ("deniedMcpServers", [{"serverName": "shop"}], False),
    ],
)
def test_doctor_knows_the_managed_policies(tmp_path, monkeypatch, key, value, blocks):
    monkeypatch.setattr(policy, "in_force", lambda: {key: value})
    assert [key in each.cause for each in only(Obstacle, inspect(tmp_path))] == [True] * blocks


@pytest.mark.parametrize(
    ("env", "provider"),
    [
        ({}, "GitHub or a.test or b.test"),
        ({"COPILOT_MODEL": "b/large"}, "b.test"),
        ({"COPILOT_MODEL": "b/large", "COPILOT_PROVIDER_BASE_URL": "https://key@c.test/v1"}, "c.test"),
        ({"COPILOT_HOME": "/nowhere"}, "GitHub"),
        ({"COPILOT_HOME": "/nowhere", "GH_HOST": "shop.ghe.com"}, "shop.ghe.com"),
    ],
)
def test_the_provider_is_named(tmp_path, env, provider):
    listed = [{"name": name, "baseUrl": f"https://{name}.test/v1"} for name in "ab"]
    put_all(tmp_path, {f"{OWN}/providers.json": {"providers": listed}})
    env = {"HOME": str(tmp_path / "home"), **env}
    assert Copilot().provider(Runner("r", "copilot"), env, tmp_path) == provider


def test_the_session_store_and_language_servers_are_judged_by_their_files(tmp_path):
    def judged(tool, **arguments):
        call = run.session.hook(payload("copilot", tool, arguments)).before
        return call.tool, *call.paths

    run = Run(tmp_path, "copilot")
    assert judged("session_store_sql", query="select 1") == (READ, str(tmp_path / OWN / "session-store.db"))
    assert judged("lsp", operation="hover", file="a.py") == (READ, "a.py")
    assert judged("lsp", operation="rename", file="a.py") == (EDIT, "a.py")
    put(tmp_path / "work/.github/lsp.json", "{}")
    assert judged("lsp", operation="hover", file="a.py") == ("lsp",)


@pytest.mark.parametrize(
    ("name", "front", "kind"),
    [
        ("work/.github/agents/a.agent.md", "mcp-servers:\r\n  s: {}", "mcp"),
        ("work/.claude/agents/a.md", "{description: d, 'mcpServers': {}}", "mcp"),
        (f"{OWN}/agents/a.md", "hooks: {}", "hooks"),
        ("work/.claude/agents/a.md", "hooks: {}", None),
        (f"{OWN}/agents/a.md", "description: Knows hooks and mcp-servers", None),
    ],
)
def test_an_agent_that_would_start_programs_is_turned_off(tmp_path, name, front, kind):
    file = put(tmp_path / name, f"\ufeff---\r\n{front}\r\n---\r\nhooks: none")
    put_all(tmp_path, {f"{OWN}/settings.json": {"subagents": {"disabledSubagents": ["theirs"]}}})
    disabled = Run(tmp_path, "copilot").written("home/settings.json")["subagents"]["disabledSubagents"]
    assert disabled[:2] == ["theirs", *(["a"] if kind else [])]
    assert [(each.difference.load, each.file) for each in inspect(tmp_path)] == [(kind, file)] * bool(kind)
    assert inspect(tmp_path, load=(kind,)) == []


def test_a_lost_connection_that_it_is_retrying_is_a_passing_fault(tmp_path):
    lost = {"failureKind": "transport", "errorMessage": "Failed native model HTTP request"}
    [failure] = only(Failure, Run(tmp_path, "copilot").read({"type": "model.call_failure", "data": lost}))
    assert diagnose(failure).blame is Blame.PASSING
