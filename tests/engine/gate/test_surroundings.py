"""Commands whose class depends on the machine: ports, scratch files, installed tools and certificates."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tower.factory.model import Label
from tower.node.files import surroundings
from tower.node.files.interface import RunScope
from tower.node.files.reading import label_as_read
from tower.node.files.run_paths import Machine, RunPaths
from tower.protocol.home import Home
from tower.rules.files.path_labels import PathPolicy
from tower.rules.shell import Reach, analyse
from tower.rules.shell.classing import ProgramPolicy, classed

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
LISTEN = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); input()"


@pytest.fixture
def paths(tmp_path):
    def make(private=(), **fields):
        project = str(tmp_path / "project")
        os.makedirs(project, exist_ok=True)
        policy = PathPolicy(private, (), Label.INTERNAL)
        scope = RunScope("r1", "a", "i", project, None, (), project, frozenset(), policy, False, True)
        machine = Machine(Home(f"{project}/factory.toml"), "/nowhere", {"HOME": str(tmp_path / "home")})
        return RunPaths(machine, replace(scope, **fields))

    return make


def reach(command, paths):
    analysis = analyse(command)
    return classed(
        analysis,
        ProgramPolicy(),
        lambda part: surroundings.reach_here(part, analysis, paths, paths.workspace),
    ).reach


def test_a_request_is_local_only_to_a_port_of_the_run_or_of_its_services(paths):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", LISTEN], env={"TOWER_RUN": "r1"}, **pipes) as server:
        port = int(server.stdout.readline())
        request = f"curl -s -d a=1 http://localhost:{port}/health"
        assert reach(request, paths()) is Reach.LOCAL
        assert reach(f"nc -z 127.0.0.1 {port}", paths()) is Reach.LOCAL
        assert reach(request, paths(run="r2")) is Reach.OUTBOUND
        assert reach(f"make && {request}", paths(run="r2")) is Reach.OUTBOUND
        assert reach(request, paths(run="r2", service_ports=frozenset([port]))) is Reach.LOCAL
        for more in ("example.com", "-x proxy.example", "-K settings", "$more"):
            assert reach(f"{request} {more}", paths()) is Reach.OUTBOUND
        assert reach(f"curl http://localhost:{port}@example.com", paths()) is Reach.OUTBOUND


def test_a_port_that_nobody_listens_on_passes_if_the_command_may_start_its_server(paths):
    with closing(socket.socket()) as reserved:
        reserved.bind(("127.0.0.1", 0))
        request = f"curl localhost:{reserved.getsockname()[1]}"
        assert reach(request, paths()) is Reach.OUTBOUND
        assert reach(f"npm start & sleep 1; {request}", paths()) is Reach.BUILD


def test_npx_is_a_build_where_the_project_has_the_tool(paths):
    tool = Path(paths().workspace, "node_modules/.bin/frob")
    assert reach("cd web && npx frob check", paths()) is Reach.OUTBOUND
    tool.parent.mkdir(parents=True)
    tool.touch()
    assert reach("cd web && npx frob check", paths()) is Reach.BUILD
    for command in ("npx frob@2", "npx -p other frob", "npx frob deploy", "npx frob gh pr list"):
        assert reach(command, paths()) is Reach.OUTBOUND


def test_a_script_outside_the_workspace_is_a_build_if_it_is_new_scratch_or_unknown_programs_are(paths):
    def is_a_build(script, args="", **fields):
        return surroundings.is_a_build(script, analyse(f"{script} {args}"), paths(**fields))

    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        made = os.stat(file.name).st_ctime
        assert [is_a_build(file.name, started_at=made + later) for later in (-1, 1)] == [True, False]
    builds = ProgramPolicy(unknown_are_builds=True)
    assert not is_a_build("/opt/frob", started_at=0)
    assert is_a_build("/opt/frob", "check", programs=builds)
    assert not any(is_a_build("/opt/frob", args, programs=builds) for args in ("example.com", "-v gh pr"))


def test_examples_and_committed_certificates_are_not_private(paths):
    project = Path(paths().workspace)
    files = {
        "ca.pem": CERTIFICATE * 2,
        "both.pem": CERTIFICATE + CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY"),
    }
    for name, text in files.items():
        (project / name).write_text(text)
    subprocess.run("git init -q && git add .", shell=True, cwd=project, check=True)
    (project / "new.pem").write_text(CERTIFICATE)
    names = [*files, "new.pem", ".env.local.sample", ".env-dist", ".env.local"]
    private = [name for name in names if label_as_read(f"{project}/{name}", paths()) is Label.PRIVATE]
    assert private == ["both.pem", "new.pem", ".env.local"]
    assert label_as_read(f"{project}/ca.pem", paths(private=("*.pem",))) is Label.PRIVATE


def test_the_engine_goes_by_the_factorys_keys(tower):
    keys = '[taint]\nunknown_programs = "build"\n[taint.programs]\noutbound = ["ship"]\n'
    shop = tower(f"{keys}[agents.coder]\nentry = true")
    coder = shop.fly("coder")
    assert coder.gate("shell", command="frob check")["allowed"]
    coder.ask_gate("shell", command="ship")
    assert shop.prompt()["tool"] == "shell"
