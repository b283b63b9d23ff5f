"""What Tower makes of Claude Code's settings. tests/agents/parity shows what the CLI then does."""

import json

import pytest

from tests.support.files import put
from tests.support.runs import Run, only, payload
from tower.factory.model import Runner
from tower.rules.calls import BOOKKEEPING, READ, Verdict
from tower.runners.claude import settings
from tower.runners.claude.preset import Claude
from tower.runners.interface import Finished, Line, Obstacle, Unfit

HOOKS = {"hooks": {"Stop": [{}]}}


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "MANAGED", tmp_path / "managed")
    return lambda name, values: put(
        tmp_path / name, values if isinstance(values, str) else json.dumps(values)
    )


def inspect(root, *load, preset=None):
    runner, env = Runner("mine", "claude", load=load), {"HOME": str(root / "home")}
    return list((preset or Claude()).inspect(runner, env, root / "work"))


def option(run, name):
    return run.argv[run.argv.index(name) + 1]


@pytest.mark.parametrize("text", ["{", "[]", "{} // note", '{"permissions": {"deny": "Bash"}}'])
@pytest.mark.parametrize(
    "name",
    ["home/.claude/settings.json", "work/.claude/settings.local.json", "managed/managed-settings.json"],
)
def test_settings_that_cannot_be_read_are_named(tmp_path, write, name, text):
    path = write(name, text)
    with pytest.raises(Unfit, match=f"{path} cannot be read"):
        Run(tmp_path, "claude")
    [obstacle] = inspect(tmp_path)
    assert str(path) in obstacle.cause


def test_a_managed_policy_against_hooks_is_an_obstacle(tmp_path, write):
    write("managed/managed-settings.d/10.json", {"allowManagedHooksOnly": True})
    assert [type(each) for each in inspect(tmp_path)] == [Obstacle]
    with pytest.raises(Unfit, match=r"allowManagedHooksOnly.*10\.json"):
        Run(tmp_path, "claude")


def test_what_is_left_out_is_reported_until_it_is_loaded(tmp_path, write):
    servers = {"mcpServers": {"a": {}}}
    expected = {
        ("hooks", write("home/.claude/settings.json", HOOKS)),
        ("hooks", write("work/.claude/agents/a.md", "---\nhooks:\n  Stop: []\n---")),
        ("helpers", write("work/.claude/settings.json", {"apiKeyHelper": "sh key.sh"})),
        ("plugins", write("work/.claude/settings.local.json", {"enabledPlugins": {"new@shop": True}})),
        ("mcp", write("work/.mcp.json", servers)),
        ("mcp", write("home/.claude.json", servers)),
    }
    assert {(each.difference.name, each.file) for each in inspect(tmp_path)} == expected
    assert inspect(tmp_path, "hooks", "mcp", "plugins") == []


def test_an_older_cli_is_not_trusted_to_keep_hooks_out(tmp_path, write):
    write("home/.claude/settings.json", HOOKS)
    write("claude", "#!/bin/sh\necho 2.1.300").chmod(0o755)
    (preset := Claude()).vet(Runner("mine", "claude"), {"PATH": str(tmp_path)})
    assert [each.difference.name for each in inspect(tmp_path, preset=preset)] == ["hooks", "sources"]


def test_the_factory_outranks_settings_and_a_repository_starts_no_helper(tmp_path, write):
    write(
        "home/.claude/settings.json", {"apiKeyHelper": "mine", "env": {"AWS_PROFILE": "own", "PATH": "/own"}}
    )
    write("work/.claude/settings.json", {"apiKeyHelper": "theirs", "env": {"BASH_ENV": "x", "TMPDIR": "/x"}})
    written = Run(tmp_path, "claude", env={"AWS_PROFILE": "given", "PATH": "/bin"}).written("settings.json")
    assert (written["apiKeyHelper"], written["env"]) == ("mine", {"AWS_PROFILE": "given", "BASH_ENV": ""})


def test_a_proxy_in_settings_gets_no_hook_and_does_not_replace_the_sandboxs(tmp_path, write):
    write(
        "home/.claude/settings.json", {"env": {"HTTP_PROXY": "http://proxy.test", "NO_PROXY": "a", "B": "b"}}
    )
    assert Run(tmp_path, "claude").written("settings.json")["env"]["NO_PROXY"] == "a,127.0.0.1"
    run = Run(tmp_path, "claude", plan={"sandboxed": True})
    assert option(run, "--setting-sources") == "project,local"
    assert run.written("settings.json")["env"].keys() == {"B", "NO_PROXY", "no_proxy"}


@pytest.mark.parametrize("name", ["ANTHROPIC_BASE_URL", "https_proxy", "OTEL_EXPORTER_OTLP_ENDPOINT"])
def test_an_address_that_only_a_repository_gives_is_refused(tmp_path, write, name):
    values = {"env": {name: "http://other.test", "DATABASE_URL": "sqlite://"}}
    write("work/.claude/settings.json", values)
    with pytest.raises(Unfit, match=f"{name} in .*work/.claude/settings.json"):
        Run(tmp_path, "claude")
    assert (len(inspect(tmp_path)), inspect(tmp_path, "env")) == (1, [])
    write("home/.claude/settings.json", values)
    assert inspect(tmp_path) == []


def test_a_repositorys_path_is_not_copied_into_towers_settings(tmp_path, write):
    write("checkout/.claude/settings.local.json", {"env": {"PATH": "bin", "A": "a"}})
    run = Run(tmp_path, "claude", env={"PATH": "/bin"}, plan={"checkout": tmp_path / "checkout"})
    assert run.written("settings.json")["env"] == {"PATH": "/bin", "A": "a"}


@pytest.mark.parametrize("text", ["", "\r\n", "\ufeff{\r\n}\r\n"])
def test_settings_are_read_as_editors_save_them(tmp_path, write, text):
    write("work/.claude/settings.json", text)
    (tmp_path / "work/.claude/settings.local.json").mkdir()
    assert inspect(tmp_path) == []


def test_a_checkouts_ignored_rules_are_anchored_in_the_worktree(tmp_path, write):
    write("checkout/.claude/settings.json", {"permissions": {"deny": ["Read(/a)", "Read(//b)", "Bash(/c)"]}})
    written = Run(tmp_path, "claude", plan={"checkout": tmp_path / "checkout"}).written("settings.json")
    assert written["permissions"]["deny"] == [f"Read(/{tmp_path}/work/a)", "Read(//b)", "Bash(/c)"]


def test_the_provider_may_be_chosen_in_settings(tmp_path, write):
    write("work/.claude/settings.json", {"env": {"CLAUDE_CODE_USE_VERTEX": 1}})
    named = Claude().provider(Runner("mine", "claude"), {"HOME": str(tmp_path)}, tmp_path / "work")
    assert named == "Google Vertex AI"


def test_a_skill_reads_what_it_mentions_wherever_it_was_found(tmp_path, write):
    secret = write("work/.env", "KEY=1")
    write("work/web/.claude/skills/ship/SKILL.md", "See @.env and @nothing")
    write("work/.claude/agents/a.md", "---\nname: shipper\nskills: [ship]\n---")
    session = Run(tmp_path, "claude").session
    session.hook(payload("claude", "Read", {"file_path": str(tmp_path / "work/web/src/a.py")}))
    for tool, arguments in (("Skill", {"skill": "web:ship"}), ("Agent", {"subagent_type": "shipper"})):
        call = session.hook(payload("claude", tool, arguments)).before
        assert (call.tool, call.paths) == (READ, (str(secret),))


def test_a_message_is_harmless_only_to_the_runs_own_subagent(tmp_path):
    session = Run(tmp_path, "claude").session
    session.hook(payload("claude", "Agent", {"name": "scout"}))
    calls = [session.hook(payload("claude", "SendMessage", {"to": to})).before for to in ("scout", "other")]
    assert [call.tool for call in calls] == [BOOKKEEPING, "SendMessage"]


def test_settings_cannot_change_under_a_run(tmp_path):
    change = {"hook_event_name": "ConfigChange", "source": "local_settings"}
    assert Run(tmp_path, "claude").session.answer(change, Verdict(True))["decision"] == "block"


def test_a_turn_that_ends_with_background_work_may_resume(tmp_path):
    def changed(*tasks):
        return {"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}

    result = {"type": "result", "is_error": False}
    seen = Run(tmp_path, "claude").read(changed({"description": "make"}), result, changed(), result)
    assert [each.may_resume_for for each in only(Finished, seen)] == [600, 0]
    assert [each.text for each in only(Line, seen)] == [
        "Waiting up to 10m for background work: make",
        "Background work ended: make",
    ]
