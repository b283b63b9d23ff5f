import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.installs.indexes import IndexServer
from tests.installs.projects import PROJECTS
from tests.support.files import put, put_all
from tests.support.skipping import skip_except_in_ci
from tower.process import sandbox


class Operator:
    """A user with a project, a home of their own, and the test's server for a proxy."""

    def __init__(self, root, server):
        self.root, self.home, self.folder = root, Path.home(), root / "shop"
        self.env = {name: os.environ[name] for name in ("HOME", "TOWER_HOME")}
        self.env |= {"http_proxy": server.url, "https_proxy": server.url, "LANG": "C.UTF-8"}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        rustup = os.environ.get("RUSTUP_HOME") or f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup"
        if os.path.isdir(rustup):
            self.env["RUSTUP_HOME"] = rustup
        put(self.home / ".gitconfig", "[user]\nname = Operator\nemail = operator@localhost\n")
        put(self.home / ".netrc", "machine other.test login me password hunter2\n").chmod(0o600)

    def sh(self, script, *, check=True):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert not (check and done.returncode), done.stdout
        return done.stdout

    def files_at_home(self):
        """Go counts each of its starts in the folder `telemetry`, and `tower init` starts it."""
        files = (path for path in self.home.rglob("*") if path.is_file() and "telemetry" not in path.parts)
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


@pytest.fixture(params=PROJECTS, ids=lambda project: project.tool)
def project(request):
    tool = request.param.tool
    if fault := sandbox.fault(os.environ) or (not shutil.which(tool) and f"{tool} is not on PATH"):
        skip_except_in_ci(fault)
    return request.param


@pytest.fixture
def server():
    with IndexServer() as running:
        yield running


@pytest.fixture
def operator(tmp_path, project, server):
    user = Operator(tmp_path, server)
    put_all(user.folder, project.files)
    user.sh("git init -qb main")
    yield user
    state = Path(os.environ["TOWER_HOME"])
    if any(state.glob("*/engine.sock")) or any(state.glob("*/live/*")):
        user.sh("tower stop --now", check=False)
    user.sh("chmod -R u+w ~ $TOWER_HOME", check=False)
