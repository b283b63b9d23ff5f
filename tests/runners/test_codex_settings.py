"""What Tower overrides, refuses and reports in Codex's settings."""

import subprocess

import pytest

from tests.support.files import put
from tests.support.runs import Run, codex_settings, only
from tower.factory.model import Runner
from tower.rules.health.blame import Failure
from tower.runners.codex import layers, sandbox
from tower.runners.interface import LeftOut, Obstacle, Unfit
from tower.runners.registry import PRESETS

USER, PROJECT = "home/.codex/config.toml", "work/.codex/config.toml"
OWN_PROVIDER = 'model_provider = "own"\nmodel_providers.own = { name = "Own", env_key = "OWN_KEY" }'


@pytest.fixture(autouse=True)
def system_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "SYSTEM", tmp_path / "etc")


def trusting(root):
    return f'projects."{root / "work"}".trust_level = "trusted"\n'


def inspect(root, **runner):
    return list(
        PRESETS["codex"].inspect(Runner("mine", "codex", **runner), {"HOME": f"{root}/home"}, root / "work")
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (USER, "model = [", "config.toml cannot be read"),
        (PROJECT, "model = [", "work/.codex/config.toml cannot be read"),
        ("home/.codex/night.config.toml", "model = [", "night.config.toml cannot be read"),
        ("etc/requirements.toml", "rules = [", "requirements.toml cannot be read"),
        (
            "etc/requirements.toml",
            "features.hooks = false",
            "requirements.toml sets `features.hooks = false`",
        ),
        ("etc/requirements.toml", "features.unified_exec_tty = true", "cannot gate"),
        ("etc/managed_config.toml", 'web_search = "live"', "managed_config.toml sets `web_search"),
        (USER, OWN_PROVIDER, "key from OWN_KEY"),
    ],
)
def test_an_obstacle_is_reported_and_refuses_the_run(tmp_path, name, text, cause):
    put(tmp_path / USER, trusting(tmp_path))
    put(tmp_path / name, text)
    [obstacle] = only(Obstacle, inspect(tmp_path, args=("-p", "night")))
    assert cause in obstacle.cause
    with pytest.raises(Unfit, match=cause):
        Run(tmp_path, "codex", args=("--profile=night",))


def test_what_is_left_out_is_reported_with_its_file_until_it_is_loaded(tmp_path):
    user = put(tmp_path / USER, trusting(tmp_path) + 'notify = ["beep"]\nplugins.kit.enabled = true')
    project = put(tmp_path / PROJECT, 'mcp_servers.theirs.command = "serve"')
    hooks = put(project.with_name("hooks.json"), "{}")
    assert {(each.difference.name, each.file) for each in only(LeftOut, inspect(tmp_path))} == {
        *(("hooks", user), ("plugins", user), ("mcp", project), ("hooks", hooks))
    }
    assert inspect(tmp_path, load=("hooks", "mcp", "plugins")) == []


def test_an_untrusted_project_loosens_nothing_and_starts_nothing(tmp_path):
    put(tmp_path / USER, '\ufeffsandbox_mode = "read-only"\r\n')
    put(tmp_path / PROJECT, 'sandbox_mode = "danger-full-access"\nmcp_servers.theirs.command = "serve"')
    settings = codex_settings(Run(tmp_path, "codex"))
    assert (settings["sandbox_mode"], settings["mcp_servers"]["theirs"]["enabled"]) == ("read-only", False)


def test_a_server_whose_tools_would_pass_for_the_factorys_is_never_loaded(tmp_path):
    names = ("my_tracker", "tower", "mcp__my-tracker", "other")
    put(tmp_path / USER, "\n".join(f'mcp_servers.{name}.command = "serve"' for name in names))
    servers = codex_settings(Run(tmp_path, "codex", servers=("my-tracker",), load=("mcp",)))["mcp_servers"]
    enabled = {name: server.get("enabled", True) for name, server in servers.items()}
    assert enabled == dict.fromkeys(names[:3], False) | {"my-tracker": True, "mcp__tower": True}


def test_no_secret_of_the_users_reaches_the_command_line(tmp_path):
    put(
        tmp_path / USER,
        'mcp_servers.a.url = "http://a.test/hush"\nmodel_providers.a.http_headers.Key = "hush"',
    )
    assert "hush" not in " ".join(Run(tmp_path, "codex").argv)


@pytest.mark.parametrize(
    "text",
    [
        'sandbox_mode = "read-only"',
        'default_permissions = "own"',
        "sandbox_workspace_write.network_access = false",
        'sandbox_mode = "workspace-write"\nsandbox_workspace_write.network_access = false',
    ],
)
def test_towers_sandbox_does_not_silently_replace_a_stricter_one(tmp_path, text):
    put(tmp_path / USER, text)
    with pytest.raises(Unfit, match=r"config\.toml confines Codex"):
        Run(tmp_path, "codex", plan={"sandboxed": True})
    waived = Run(tmp_path, "codex", plan={"sandboxed": True}, args=("--sandbox", "danger-full-access"))
    assert codex_settings(waived)["sandbox_mode"] == "danger-full-access"


@pytest.mark.parametrize(
    ("args", "sandboxed", "mode"),
    [
        (("--sandbox=workspace-write",), False, "workspace-write"),
        (("--full-auto",), False, "workspace-write"),
        (("-s", "workspace-write"), True, "danger-full-access"),
        (("--yolo",), False, "danger-full-access"),
        (("--trust",), False, "workspace-write"),
    ],
)
def test_args_choose_the_sandbox(tmp_path, args, sandboxed, mode):
    put(tmp_path / USER, 'sandbox_mode = "read-only"')
    put(tmp_path / PROJECT, 'sandbox_mode = "workspace-write"')
    run = Run(tmp_path, "codex", plan={"sandboxed": sandboxed}, args=("-i", "a b", *args, "--oss"))
    assert codex_settings(run)["sandbox_mode"] == mode
    assert run.argv[run.argv.index("-i") :] == ("-i", "a b", *{"--trust"}.intersection(args), "--oss")


def test_by_default_caches_can_be_written_but_not_the_settings_and_programs_beside_them(tmp_path):
    put(tmp_path / "home/.cargo/config.toml", "")
    env = {"PATH": "", "XDG_CACHE_HOME": f"{tmp_path}/cache"}
    settings = codex_settings(Run(tmp_path, "codex", env=env, plan={"writable": (tmp_path / "data",)}))
    folders = ("data", "cache", "home/.cargo/registry", "home/.cargo/git")
    assert settings["sandbox_mode"] == "workspace-write"
    assert settings["sandbox_workspace_write.writable_roots"] == [f"{tmp_path}/{name}" for name in folders]


@pytest.mark.parametrize(
    ("said", "dropped"), [("bwrap: No permissions", True), ("error: no such command", False)]
)
def test_only_the_systems_refusal_counts_against_its_sandbox(tmp_path, said, dropped):
    program = put(tmp_path / "codex", f"#!/bin/sh\necho '{said}' >&2; exit 1")
    program.chmod(0o755)
    assert sandbox.fault(str(program), {}) == (said if dropped else None)


def test_a_worktree_gets_the_latest_of_the_checkouts_ignored_files_and_no_others(tmp_path):
    checkout, work = tmp_path / "checkout", tmp_path / "work"
    for folder in (checkout, work):
        put(folder / ".gitignore", "local*\nAGENTS*")
        put(folder / "AGENTS.md", folder.name)
        put(folder / ".codex/rules/local.rules", folder.name)
        subprocess.run("git init -q && git add -f AGENTS.md", shell=True, cwd=folder, check=True)
    put(checkout / ".codex/rules/untracked.rules", "")
    put(checkout / ".codex/agents/local.toml", "")
    subprocess.run(["git", "config", "core.fsmonitor", f"touch {tmp_path}/ran"], cwd=checkout, check=True)
    (tmp_path / "elsewhere").mkdir()
    (work / ".codex/agents").symlink_to(tmp_path / "elsewhere")
    override = put(checkout / "AGENTS.override.md", "Be brief.")
    assert str(override) in Run(tmp_path, "codex", plan={"checkout": checkout}).invocation.instructed_by
    assert {path.name: path.read_text() for path in work.glob(".codex/*/*")} == {"local.rules": "checkout"}
    assert (work / "AGENTS.md").read_text() == "work"
    assert not (tmp_path / "ran").exists()


def test_a_worktree_that_no_longer_ignores_a_file_still_gets_it_and_keeps_it_out(tmp_path):
    checkout, kept_out = tmp_path / "checkout", []
    put(checkout / ".gitignore", "*.rules")
    put(checkout / ".codex/rules/local.rules", "")
    subprocess.run(["git", "init", "-q"], cwd=checkout, check=True)
    Run(tmp_path, "codex", plan={"checkout": checkout, "keep_out": kept_out.extend})
    assert kept_out == [".codex/rules/local.rules"]
    assert (tmp_path / "work" / kept_out[0]).exists()


def test_a_git_file_cannot_open_just_any_folder(tmp_path):
    put(
        tmp_path / USER,
        'sandbox_mode = "workspace-write"\nsandbox_workspace_write.writable_roots = ["/data"]',
    )
    put(tmp_path / "work/.git", f"gitdir: {tmp_path / 'home'}")
    assert codex_settings(Run(tmp_path, "codex"))["sandbox_workspace_write.writable_roots"] == ["/data"]


def test_an_empty_git_folder_left_by_its_sandbox_hides_neither_the_repository_nor_its_settings(tmp_path):
    put(tmp_path / USER, trusting(tmp_path))
    put(tmp_path / PROJECT, 'mcp_servers.theirs.command = "serve"')
    git = put(tmp_path / "work/.git/HEAD", "").parent
    (part := tmp_path / "work/part").joinpath(".git").mkdir(parents=True)
    settings = codex_settings(Run(tmp_path, "codex", plan={"work_dir": part, "checkout": part}))
    assert str(git) in settings["sandbox_workspace_write.writable_roots"]
    assert settings["mcp_servers"]["theirs"]["enabled"] is False


def test_files_that_settings_put_before_the_model_count_as_instructions(tmp_path):
    put(tmp_path / USER, trusting(tmp_path))
    put(tmp_path / PROJECT, 'model_instructions_file = "../base"\nproject_doc_fallback_filenames = [".env"]')
    files = {
        str(put(tmp_path / "work" / name, "text")) for name in ("base", ".env", ".agents/skills/a/SKILL.md")
    }
    assert set(Run(tmp_path, "codex").invocation.instructed_by) == files


def test_doctor_names_the_provider_in_the_settings(tmp_path):
    put(tmp_path / USER, OWN_PROVIDER)
    assert PRESETS["codex"].provider(Runner("mine", "codex"), {"HOME": f"{tmp_path}/home"}, tmp_path) == "Own"


def test_a_command_cannot_pause_the_runner_by_quoting_an_error(tmp_path):
    run, error = Run(tmp_path, "codex"), "Error loading config.toml: invalid type"
    assert only(Failure, run.read(error, source="stderr"))
    run.read({"type": "item.completed", "item": {"type": "agent_message", "text": "Working."}})
    assert not only(Failure, run.read(error, source="stderr"))


def test_the_file_is_named_though_it_comes_after_the_errors_first_line(tmp_path):
    run = Run(tmp_path, "codex")
    run.read("Error loading rules:", source="stderr")
    assert "Error loading rules: own.rules:1: no" in str(
        only(Failure, run.read("own.rules:1: no", source="stderr"))
    )
