"""Nothing that Tower starts waits for a person, even on a terminal and with a user's interactive settings."""

import os
import pty
import shutil
import subprocess

import pytest

from tower.node.child_env import child_environment
from tower.protocol.home import Home

FOR_EVER = "sleep 600; :"
ON_ITS_TERMINAL = 'exec <"$0" >"$0" 2>"$0"; eval "$1"'


@pytest.fixture
def sh(tmp_path):
    """Runs a command in a repository, with a controlling terminal at which nobody types."""
    (tmp_path / "ask").write_text(f"#!/bin/sh\n{FOR_EVER}")
    (tmp_path / "ask").chmod(0o700)
    (tmp_path / ".gitconfig").write_text(
        "[user]\nname = Operator\nemail = operator@localhost\n"
        f'[core]\neditor = "{FOR_EVER}"\npager = "{FOR_EVER}"\naskPass = {tmp_path}/ask\n'
        f'[sequence]\neditor = "{FOR_EVER}"\n'
    )
    own = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "EDITOR": FOR_EVER, "PAGER": FOR_EVER}
    env = child_environment(Home(tmp_path / "factory.toml"), own, (), {"TERM": "xterm"})
    master, terminal = pty.openpty()

    def run(command):
        argv = ["sh", "-c", ON_ITS_TERMINAL, os.ttyname(terminal), command]
        return subprocess.run(argv, cwd=tmp_path, env=env, start_new_session=True, timeout=30).returncode

    assert run("git init -qb main && echo 1 >f && git add f && git commit -qm one") == 0
    yield run
    os.close(master)
    os.close(terminal)


def test_git_finishes_work_that_has_a_message_and_refuses_a_commit_without_one(sh):
    assert sh("git checkout -qb side && echo 2 >f && git commit -qam two && git log -1") == 0
    assert sh("git checkout -q main && echo 3 >f && git commit -qa") == 1
    assert sh("git commit -qam three && git checkout -q side && git rebase -qi main >/dev/null 2>&1") == 1
    assert sh("echo 4 >f && git add f && git rebase --continue >/dev/null && git checkout -q main") == 0
    assert sh('git merge -q --no-ff side && test "$(git show main:f)" = 4') == 0


@pytest.mark.parametrize("git", ["git -c sequence.editor={}", "GIT_EDITOR={} git"])
def test_a_script_can_still_edit_a_rebase(sh, git):
    drop = "'perl -pi -e s/^pick/drop/'"
    assert sh(f"echo 2 >f && git commit -qam two && {git.format(drop)} rebase -qi HEAD~ && grep -q 1 f") == 0


def test_gits_prompt_for_a_password_fails(sh):
    assert sh("echo url=http://127.0.0.1 | git credential fill") == 128


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
def test_sshs_prompt_for_a_passphrase_fails(sh):
    assert sh("ssh-keygen -q -t ed25519 -a 1 -N passphrase -f key") == 0
    assert sh("ssh-keygen -y -f key") == 255


def test_the_factory_may_choose_otherwise(tmp_path):
    env = child_environment(Home(tmp_path), {"GIT_ASKPASS": "token"}, ["GIT_ASKPASS"], {"EDITOR": "mine"})
    assert (env["GIT_ASKPASS"], env["EDITOR"]) == ("token", "mine")
