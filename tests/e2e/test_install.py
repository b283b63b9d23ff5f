"""Tower as a user gets it, outside the checkout. These need a package index: `make test-install`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.terminal import Terminal

pytestmark = pytest.mark.skipif(
    not os.environ.get("TOWER_INSTALL_TESTS"), reason="run by `make test-install`"
)

CHECKOUT = Path(__file__).parents[2]
INSTALLER = dict(os.environ)
"""Taken before the tests are given a scratch home, since pip's settings may be in the real one."""


def run(*argv, cwd):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, env=INSTALLER, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the checkout's files as they are now, committed or not."""
    copy = tmp_path / "source"
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT
    ).splitlines():
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", "--all", cwd=copy)
    run(
        "git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "--message=Copy", cwd=copy
    )
    return copy


@pytest.mark.parametrize("way", ["wheel", "git", "make demo"])
def test_the_demo_flies_and_leaves_nothing(tmp_path, source, way):
    venv, scratch = tmp_path / "venv", tmp_path / "tmp"
    scratch.mkdir()
    if way == "make demo":
        command, env = ["make", "-C", source, "demo"], {**INSTALLER, "TOWER_HOME": os.environ["TOWER_HOME"]}
    else:
        package = f"git+{source.as_uri()}"
        if way == "wheel":
            run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source, cwd=tmp_path)
            [package] = tmp_path.glob("*.whl")
        run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
        run(venv / "bin/pip", "install", "--constraint", source / "constraints.txt", package, cwd=tmp_path)
        command, env = [venv / "bin/tower", "demo"], os.environ

    with Terminal(command, env={**env, "TMPDIR": str(scratch)}, cwd=tmp_path) as terminal:
        terminal.expect("Allow for this session", timeout=900)
        terminal.press("l")
        terminal.expect("Scent field")
        terminal.press("q")
        terminal.expect("Stop now")
        terminal.press("\x1b[D\r")
        assert terminal.finish() == 0
    assert (list(scratch.glob("tower-demo-*")), os.listdir(os.environ["TOWER_HOME"])) == ([], [])
    assert run("git", "status", "--short", cwd=source) == ""
