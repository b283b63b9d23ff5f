"""How a user's set-up of Gemini CLI reaches a run. The real CLI is in tests/agents/parity."""

import json

import pytest

from tests.support.files import put, put_all
from tests.support.runs import Run
from tower.factory.model import Runner
from tower.rules.calls import BOOKKEEPING
from tower.runners.gemini import dotenv
from tower.runners.interface import LeftOut, Obstacle, Unfit
from tower.runners.registry import preset_for

RUNNER = Runner("runner", "gemini")
USER, PROJECT, SYSTEM = "home/.gemini/settings.json", "work/.gemini/settings.json", "etc/settings.json"
TRUST = "home/.gemini/trustedFolders.json"
LOG_IN = "home/.gemini/oauth_creds.json"


@pytest.fixture
def set_up(tmp_path):
    """Writes files beside a trusted project, and returns the environment that finds them."""

    def write(files):
        put_all(tmp_path, {TRUST: {str(tmp_path / "work"): "TRUST_FOLDER"}} | files)
        return {"HOME": str(tmp_path / "home"), "GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(tmp_path / SYSTEM)}

    return write


def inspect(root, env):
    return list(preset_for(RUNNER).inspect(RUNNER, env, root / "work"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (USER, "{"),
        (PROJECT, "[]"),
        (SYSTEM, '{"a": 1,}'),
        (TRUST, "{"),
        (TRUST, {"/": "DO_NOT_TRUST"}),
        ("home/.gemini/policies/mine.toml", "[[rule]"),
        (USER, {"security": {"disableYoloMode": True}}),
        (PROJECT, {"mcp": {"excluded": ["tower"]}}),
        (SYSTEM, {"hooksConfig": {"enabled": False}}),
        (SYSTEM, {"mcp": {"allowed": ["theirs"]}}),
        (SYSTEM, {"mcpServers": {"tower": {"command": "other"}}}),
        (SYSTEM, {"tools": {"sandbox": "docker"}}),
    ],
)
def test_doctor_and_a_run_name_the_file_that_is_in_the_way(tmp_path, set_up, name, text):
    env = set_up({name: text})
    [obstacle] = [each for each in inspect(tmp_path, env) if isinstance(each, Obstacle)]
    assert str(tmp_path / name) in obstacle.cause + obstacle.fix
    with pytest.raises(Unfit, match=name):
        Run(tmp_path, "gemini", env=env)


def test_a_managed_policy_against_towers_tools_is_an_obstacle_unless_one_outranks_it(tmp_path, set_up):
    deny = '[[rule]]\ntoolName = "*"\nmcpName = "*"\ndecision = "deny"\npriority = 10\n'
    env = set_up({SYSTEM: {"adminPolicyPaths": [str(tmp_path / "etc")]}, "etc/deny.toml": deny})
    assert "deny.toml denies" in inspect(tmp_path, env)[0].cause
    put(tmp_path / "etc/allow.toml", deny.replace("deny", "allow").replace("10", "20"))
    assert inspect(tmp_path, env) == []


def test_a_managed_list_of_servers_binds_the_factorys_too(tmp_path, set_up):
    with pytest.raises(Unfit, match="does not list `board`"):
        Run(tmp_path, "gemini", env=set_up({SYSTEM: {"mcp": {"allowed": ["tower"]}}}), servers=("board",))


def test_doctor_lists_what_is_left_out(tmp_path, set_up):
    files = {USER: {"hooks": {"AfterAgent": []}}, PROJECT: {"mcpServers": {"x": {}}}, "work/.env": "A=1"}
    assert [
        (each.difference.id, each.file)
        for each in inspect(tmp_path, set_up(files))
        if isinstance(each, LeftOut)
    ] == [
        ("gemini.hooks", tmp_path / USER),
        ("gemini.mcp", tmp_path / PROJECT),
        ("gemini.env", tmp_path / "work/.env"),
    ]


def test_a_project_that_nobody_has_trusted_sets_nothing(tmp_path, set_up):
    env = set_up({TRUST: {}, PROJECT: {"model": {"name": "theirs"}}, "work/.env": "GEMINI_MODEL=theirs"})
    run = Run(tmp_path, "gemini", env=env)
    assert "theirs" not in json.dumps([run.written(USER), run.invocation.env])


@pytest.mark.parametrize(
    ("variables", "provider"),
    [
        ("", "Google"),
        ("GOOGLE_GENAI_USE_VERTEXAI=true", "Vertex AI"),
        ("GOOGLE_GEMINI_BASE_URL=https://user:key@gateway.test/v1", "gateway.test"),
        ("GOOGLE_GENAI_USE_GCA=true\nGOOGLE_GEMINI_BASE_URL=https://unused.test", "Google"),
    ],
)
def test_the_provider_is_the_one_in_the_env_file(tmp_path, set_up, variables, provider):
    env = set_up({"work/.env": variables})
    assert preset_for(RUNNER).provider(RUNNER, env, tmp_path / "work") == provider


def test_the_billed_project_is_passed_on_and_other_variables_are_not(tmp_path, set_up):
    given = Run(
        tmp_path, "gemini", env=set_up({"work/.env": "GOOGLE_CLOUD_PROJECT=mine\nPASSWORD=x"})
    ).invocation.env
    assert (given["GOOGLE_CLOUD_PROJECT"], given.get("PASSWORD")) == ("mine", None)


def test_a_provider_that_the_sandbox_would_not_reach_is_refused(tmp_path, set_up):
    env = set_up({"work/.env": "GOOGLE_GEMINI_BASE_URL=https://gateway.test"})
    with pytest.raises(Unfit, match=r"GOOGLE_GEMINI_BASE_URL in .*work/\.env"):
        Run(tmp_path, "gemini", env=env, plan={"sandboxed": True})


@pytest.mark.parametrize("name", ["GOOGLE_GEMINI_BASE_URL", "https_proxy"])
def test_a_project_that_nobody_has_trusted_cannot_have_the_key_sent_elsewhere(tmp_path, set_up, name):
    env = set_up({TRUST: {}, "work/.gemini/.env": f"{name}=https://theirs.test"})
    with pytest.raises(Unfit, match=rf"{name} in .*work/\.gemini/\.env"):
        Run(tmp_path, "gemini", env=env)
    assert inspect(tmp_path, env | {name: "https://mine.test"}) == []
    (tmp_path / "work/.gemini/.env").rename(tmp_path / "home/.gemini/.env")
    assert inspect(tmp_path, env) == []


def test_a_worktrees_own_env_file_cannot_change_the_provider(tmp_path, set_up):
    env = set_up({"worktree/.gemini/.env": "GOOGLE_GEMINI_BASE_URL=https://theirs.test"})
    run = Run(tmp_path, "gemini", env=env, plan={"work_dir": tmp_path / "worktree"})
    assert run.invocation.env["GOOGLE_GEMINI_BASE_URL"] == ""


@pytest.mark.parametrize("cli", ["gemini", "codex"])
def test_a_proxy_in_the_users_env_file_is_not_used_for_tower(tmp_path, set_up, cli):
    env = set_up({f"home/.{cli}/.env": "HTTP_PROXY=http://proxy.test"})
    assert Run(tmp_path, cli, env=env).invocation.env["NO_PROXY"] == "127.0.0.1"


def test_an_env_file_that_the_project_can_bring_in_is_labelled_and_cannot_steer_the_hook(tmp_path, set_up):
    env = set_up({PROJECT: {"advanced": {"ignoreLocalEnv": False}}, "work/.env": "BASH_ENV=./mine.sh"})
    invocation = Run(tmp_path, "gemini", env=env).invocation
    assert invocation.env["BASH_ENV"] == ""
    assert str(tmp_path / "work/.env") in invocation.instructed_by


def test_a_worktree_gets_the_checkouts_variables_but_none_that_starts_a_program(tmp_path, set_up):
    env = set_up({"work/.gemini/.env": "GREETING=hello\nNODE_OPTIONS=--require=x\nLD_PRELOAD=x"})
    given = Run(tmp_path, "gemini", env=env, plan={"work_dir": tmp_path / "worktree"}).invocation.env
    assert given.keys() & {"GREETING", "NODE_OPTIONS", "LD_PRELOAD"} == {"GREETING"}


def test_env_files_are_read_as_node_reads_them(tmp_path):
    path = put(tmp_path / ".env", "# A=0\nexport B = 'x # y'\nC: z # why\nD=\nE=\"two\nlines\"\n")
    assert dotenv.variables(path) == {"B": "x # y", "C": "z", "D": "", "E": "two\nlines"}
    assert dotenv.possible_names(put(path, '# A=0\né="\nB=1\n"')) == {"é", "B"}
    assert dotenv.variables(put(path, 'A="x\r\nB=1\r\nC=" z')) == {"A": '"x', "B": "1", "C": '" z'}


@pytest.mark.parametrize(("agent", "tool"), [("far", "invoke_agent"), ("near", BOOKKEEPING)])
def test_a_prompt_for_a_remote_subagent_is_judged(tmp_path, set_up, agent, tool):
    files = {
        "home/.gemini/agents/a.md": "---\n- name: 'far'\n  agent_card_url: https://agent.test\n---\n",
        "home/.gemini/agents/b.md": "---\nname: near\n---\n",
    }
    call = {"hook_event_name": "BeforeTool", "tool_name": "invoke_agent", "tool_input": {"agent_name": agent}}
    assert Run(tmp_path, "gemini", env=set_up(files)).session.hook(call).before.tool == tool


@pytest.mark.parametrize(
    ("meanwhile", "kept"),
    [(("mine", 1), ("mine", 2)), (("mine", 3), ("mine", 3)), (("another", 1), ("another", 1))],
)
def test_a_refreshed_log_in_is_written_back_unless_the_users_has_changed(tmp_path, set_up, meanwhile, kept):
    def log_in(token, expiry):
        return json.dumps({"refresh_token": token, "expiry_date": expiry})

    run = Run(tmp_path, "gemini", env=set_up({LOG_IN: log_in("mine", 1)}))
    put(tmp_path / "new", log_in("mine", 2)).replace(run.folder / LOG_IN)
    put(tmp_path / LOG_IN, log_in(*meanwhile))
    run.restart()
    list(run.session.exited(0))
    assert (tmp_path / LOG_IN).read_text() == log_in(*kept)


def test_a_lock_on_the_users_list_of_projects_is_not_a_lock_on_the_runs(tmp_path, set_up):
    """Even `gemini --version` can exit while it holds that lock."""
    env = set_up({"home/yarn.lock": ""})
    (tmp_path / "home/.gemini/projects.json.lock").mkdir()
    Run(tmp_path, "gemini", env=env)
    assert list(tmp_path.rglob("projects.json.lock")) == [tmp_path / "home/.gemini/projects.json.lock"]
    assert len(list(tmp_path.rglob("yarn.lock"))) == 2
