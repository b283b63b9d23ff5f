"""What `tower init` makes of a project, and what `tower doctor` says of its git."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.files import put
from tests.support.waiting import until
from tower.cli.starting.checkup import examine
from tower.factory.loader import load
from tower.node.child_env import child_environment
from tower.protocol.home import Home
from tower.runners.launch.placeholders import expand

GIT = shutil.which("git")
SSH_AGENT = shutil.which("ssh-agent")
PYTEST = ".venv/bin/python -m pytest -q"
TESTS = {"tests/test_cart.py": ""}
NODE = {"package.json": '{"scripts": {"test": "jest"}}'}
PYPROJECT = """
    [project]
    optional-dependencies = { docs = ["sphinx"], tests = ["freezegun"] }
    [dependency-groups]
    dev = ["ruff>=1", { include-group = "lint" }]
"""


def git(*arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
    subprocess.run([GIT, *who, *arguments], check=True, capture_output=True)


@pytest.fixture
def project(nowhere):
    """Commits files to a new repository. On PATH are git, and stand-ins for Claude Code and `programs`."""

    def make(files, programs=()):
        (nowhere.parent / "bin/git").symlink_to(GIT)
        for name in ("claude", *programs):
            put(nowhere.parent / "bin" / name, "#!/bin/sh\necho 99.0.0\n").chmod(0o755)
        for name, text in files.items():
            put(nowhere / name, text)
        git("init")
        git("add", "--all")
        git("commit", "--allow-empty", "--message=Begin")

    return make


def written(folder):
    loaded = load(folder / "factory.toml")
    assert loaded.factory, loaded.problems
    return loaded.factory.pipelines["build"]


@pytest.mark.parametrize(
    ("files", "verify", "setup"),
    [
        (
            {**TESTS, "uv.lock": 'name = "pytest"', "pyproject.toml": PYPROJECT},
            PYTEST,
            "uv sync --frozen --extra tests --group dev",
        ),
        ({**TESTS, "uv.lock": ""}, ".venv/bin/python -m unittest discover tests", "uv sync --frozen"),
        ({**TESTS, "poetry.lock": 'name = "pytest"'}, PYTEST, "env -u VIRTUAL_ENV"),
        ({**TESTS, "tox.ini": ""}, "tox -e py", ""),
        ({**TESTS, "pyproject.toml": PYPROJECT}, PYTEST, "-e '.[tests]' 'ruff>=1' pytest"),
        (
            {**TESTS, "pyproject.toml": "[broken", "requirements-dev.txt": ""},
            PYTEST,
            "-r requirements-dev.txt",
        ),
        ({**NODE, "package-lock.json": ""}, "npm run test", "npm ci"),
        ({**NODE, "pnpm-lock.yaml": ""}, "pnpm run test", "pnpm install --frozen-lockfile"),
        ({**NODE, "yarn.lock": ""}, "yarn run test", "yarn install --frozen-lockfile"),
        ({**NODE, "scripts/test_release.py": ""}, "npm run test", "npm install"),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace", ""),
        ({"go.mod": "", "Makefile": "test:"}, "go test ./...", ""),
        ({"Makefile": "all:\r\ntest: all\r\n", "package.json": "[1"}, "make test", ""),
    ],
)
def test_init_writes_the_projects_test_command(cli, nowhere, project, files, verify, setup):
    project(files, programs=("uv", "poetry", "tox"))

    assert f"`{verify}`" in cli("init").out

    pipeline = written(nowhere)
    assert (pipeline.per_itinerary, pipeline.merge) == (True, "review")
    assert pipeline.verify == (tuple(verify.split()),)
    assert setup in " ".join(pipeline.setup)
    assert bool(setup) == bool(pipeline.setup)


def test_with_no_tests_init_says_what_to_set(cli, nowhere, project):
    unset = '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'
    project({"package.json": unset, "Makefile": "test := no", "pyproject.toml": "[project]"})

    assert "Set `verify`" in cli("init").out

    assert (written(nowhere).verify, written(nowhere).merge) == ((), "review")
    cli("check", "--strict")


def test_outside_a_repository_init_writes_a_factory_that_needs_no_git(cli, nowhere):
    assert "`git init`" in cli("init").out
    assert not written(nowhere).per_itinerary


def test_a_worktree_tests_its_own_code_though_the_checkout_has_an_editable_install(cli, nowhere, project):
    test = (
        "import unittest, cart, library\nclass Cart(unittest.TestCase):\n  def test(self): assert cart.WORKS"
    )
    ignored = {".gitignore": ".venv\n_version.py\n*.mo", "src/cart/_version.py": ""}
    ignored |= {f"src/cart/locale/{language}/cart.mo": "" for language in ("de", "fr")}
    project({"src/cart/__init__.py": "WORKS = True", "tests/test_cart.py": test, **ignored})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    [packages] = nowhere.glob(".venv/lib/*/site-packages")
    put(packages / "cart.pth", f"{nowhere}/src\n")
    put(packages / "library.py", "")
    cli("init")
    pipeline, worktree = written(nowhere), nowhere.parent / "work tree"
    git("worktree", "add", "--detach", worktree)

    def passes(command):
        argv = expand(command, {"factory_dir": str(nowhere)})
        return subprocess.run(argv, cwd=worktree, env={}).returncode == 0

    assert pipeline.copy == ("src/cart/_version.py", "src/cart/locale/**/*.mo")
    assert passes(pipeline.setup)
    assert passes(*pipeline.verify)
    put(worktree / "src/cart/__init__.py", "WORKS = False")
    assert not passes(*pipeline.verify)
    shutil.rmtree(worktree / "src/cart")
    assert not passes(*pipeline.verify)


def test_doctor_wants_an_identity_where_a_pipeline_merges(cli, project):
    project({})
    cli("init")
    git("config", "user.useConfigOnly", "true")
    assert "git config --global user.name" in cli("doctor", code=1).out

    git("config", "user.name", "Operator")
    git("config", "user.email", "operator@localhost")
    assert cli("doctor", "--json").json["git"]["identity"] == "Operator <operator@localhost>"


@pytest.mark.skipif(not SSH_AGENT, reason="needs OpenSSH")
def test_doctor_names_the_variable_with_which_an_agent_can_sign_commits(cli, nowhere, project, monkeypatch):
    project({})
    monkeypatch.setenv("PATH", str(Path(SSH_AGENT).parent), prepend=os.pathsep)
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent.sock")
    settings = {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": "key.pub"}
    for setting in {**settings, "user.name": "Operator", "user.email": "operator@localhost"}.items():
        git("config", *setting)

    def commits_and_warnings(keys):
        put(
            nowhere / "factory.toml",
            f'runners.x.command = ["git"]\n[agents.a]\nrunner = "x"\nentry = true\n{keys}',
        )
        agent = load(nowhere / "factory.toml").factory.agents["a"]
        env = child_environment(Home(nowhere), os.environ, agent.env_from, agent.env)
        commit = subprocess.run(
            [GIT, "commit", "--allow-empty", "-m", "Signed"], env=env, capture_output=True
        )
        return commit.returncode == 0, examine(None).git.warnings

    with subprocess.Popen([SSH_AGENT, "-D", "-a", "agent.sock"], stdout=subprocess.DEVNULL) as ssh_agent:
        try:
            until((nowhere / "agent.sock").exists)
            subprocess.run(
                "ssh-keygen -qt ed25519 -N '' -f key && ssh-add -q key && rm key", shell=True, check=True
            )
            committed, [warning] = commits_and_warnings("")
            assert (committed, '`"SSH_AUTH_SOCK"` to the agent\'s `env_from`' in warning) == (False, True)
            assert commits_and_warnings('env_from = ["SSH_AUTH_SOCK"]') == (True, [])
            [warning] = commits_and_warnings("sandbox = true")[1]
            assert commits_and_warnings(f"sandbox = true\n{warning.split('`')[-2]}") == (True, [])
            assert commits_and_warnings('sandbox = true\nenv_from = ["SSH_AUTH_SOCK"]') == (True, [])
        finally:
            ssh_agent.terminate()


def test_an_old_git_is_a_fault_only_for_a_factory_with_worktrees(cli, nowhere, project):
    project({})
    (nowhere.parent / "bin/git").unlink()
    put(nowhere.parent / "bin/git", "#!/bin/sh\necho git version 2.33.8\n").chmod(0o755)
    assert "2.34 or later" in cli("doctor").out
    cli("init")
    assert "2.34 or later" in cli("doctor", code=1).out


def test_init_and_doctor_say_that_a_repository_has_no_commit(cli, project):
    project({})
    git("update-ref", "-d", "HEAD")
    assert "no commit" in cli("init").out
    assert "no commit" in cli("doctor", code=1).out


def test_init_and_doctor_give_gits_reason_for_refusing_a_repository(cli, project):
    project({})
    git("config", "core.repositoryformatversion", "9")
    for said in (cli("init").out, cli("doctor", code=1).out):
        assert ("git cannot use" in said, "found 9" in " ".join(said.split())) == (True, True)
