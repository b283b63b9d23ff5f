"""Where the sandbox can start, and programs in it."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from tests.support.files import put
from tower.process import sandbox


def test_a_sandbox_that_cannot_start_refuses_the_run_with_the_fix(confined, broken_bubblewrap):
    shop = confined(env=broken_bubblewrap).start()
    fault = shop.ended(shop.send("coder"))["fault"]
    assert "No permissions" in fault
    assert "user namespaces" in fault
    assert (shop.runs(), shop.status()["refusals"][0]["code"]) == ([], "sandbox_unavailable")
    assert "No permissions" in shop.cli("doctor", code=1).stdout


def test_off_linux_it_says_that_it_is_not_available(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "not available" in sandbox.fault(os.environ)


def test_init_turns_it_on(tmp_path):
    subprocess.run([sys.executable, "-m", "tower", "init", tmp_path], check=True, capture_output=True)
    assert "\nsandbox = true" in (tmp_path / "factory.toml").read_text()


def test_a_program_behind_links_in_a_replaced_folder_starts_and_its_neighbours_stay_hidden(confined):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        top = Path(folder)
        script = '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../words/hello"'
        put(top / "lib/node_modules/greet/cli", script).chmod(0o755)
        put(top / "lib/node_modules/words/hello", "hello")
        links = {
            "shell/current": "../version",
            "version/bin/greet": top / "hop/greet",
            "hop/greet": "../lib/node_modules/greet/cli",
            "version/bin/notes": put(top / "lib/notes", "hunter2"),
            "version/bin/loop": "loop",
        }
        for link, target in links.items():
            (top / link).parent.mkdir(parents=True, exist_ok=True)
            (top / link).symlink_to(target)
        shop = confined(env={"PATH": f"{top}/shell/current/bin:{os.environ['PATH']}"})
        coder = shop.start().fly("coder")
        assert coder.sh("greet") == (0, "hello")
        assert "hunter2" not in coder.sh(f"cat {top}/lib/notes {top}/version/bin/notes")[1]


def test_links_that_a_run_makes_on_its_path_show_nothing_to_the_next(confined, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        put(Path(folder, "bin/tool"), "").chmod(0o755)
        hidden = put(Path(folder, "pyvenv.cfg"), "hunter2")
        shop = confined(env={"PATH": f"{tmp_path}/shop/bin:{tmp_path}/shop/more:{os.environ['PATH']}"})
        first = shop.start().fly("coder")
        assert first.sh(f"mkdir bin && ln -s {folder}/bin/tool bin && ln -s {folder} more") == (0, "")
        first.exit()
        assert "No such file" in shop.fly("coder").sh(f"cat {hidden}")[1]


@pytest.mark.slow
def test_tower_can_be_installed_in_a_folder_that_the_sandbox_replaces(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "tower.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    (shop := tmp_path / "shop").mkdir()
    (shop / "factory.toml").write_text(
        'runners.r.command = ["touch", "ran"]\nagents.a = { runner = "r", entry = true, sandbox = true }'
    )
    argv = [tmp_path / "venv/bin/python", "-m", "tower", "run", "a", "Go"]
    flown = subprocess.run(argv, cwd=shop, capture_output=True, text=True, timeout=120)
    assert (shop / "ran").exists(), flown
