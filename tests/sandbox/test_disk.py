import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

from tests.support.files import put
from tower.process import sandbox

FILES = {
    ".env": "KEY=hunter2",
    "src/.env.local": "KEY=hunter2",
    "config/live.yml": "hunter2",
    "cart.py": "x = 1",
}
PRIVATE = '[taint]\nprivate = ["config/live.yml", "vault/"]'


def test_only_the_workspace_the_scratch_folder_and_writable_folders_take_writes(confined, tmp_path):
    coder = confined().start().fly("coder")
    home = os.environ["HOME"]
    assert coder.sh('echo a > made && echo b > "$TMPDIR/scratch" && cat made /tmp/scratch') == (0, "a\nb\n")
    for place in (home, "/usr", sys.prefix):
        assert "Read-only file system" in coder.sh(f"touch {place}/planted")[1]
    assert (coder.cwd / "made").exists()
    assert coder.row["sandboxed"]


def test_a_read_only_agents_shell_cannot_write(confined):
    coder = confined('access = "read-only"', files=FILES).commit_all().start().fly("coder")
    for command in ("echo y > cart.py", "touch new", "rm cart.py", "git tag v1"):
        assert "Read-only file system" in coder.sh(command)[1]
    assert coder.sh("cat cart.py") == (0, "x = 1")


def test_a_search_finds_nothing_private_and_moving_a_folder_does_not_help(confined):
    shop = confined(rest=PRIVATE, files={**FILES, "vault/deep/a": "hunter2"}).start()
    key = Path(os.environ["HOME"], ".ssh/id_rsa")
    key.parent.mkdir()
    key.write_text("hunter2")
    coder = shop.fly("coder")
    assert "hunter2" not in coder.sh("grep -r hunter . ~; cat .env ~/.ssh/id_rsa; ln .env copy; cat copy")[1]
    assert coder.sh("mv config elsewhere")[0]
    assert coder.sh("rm .env")[0]
    assert (shop.folder / ".env").read_text() == "KEY=hunter2"


def test_a_hidden_file_raises_no_label_unless_it_is_replaced_from_outside(confined):
    shop = confined(files=FILES).start()
    coder = shop.fly("coder")
    assert (coder.shell("cat .env")[0], coder.label) == (1, "internal")
    shop.put("new", "KEY=other").replace(shop.folder / ".env")
    coder.shell("cat .env")
    assert coder.label == "private"


def test_a_private_agent_sees_private_files(confined):
    assert confined('taint = "private"', files=FILES).start().fly("coder").sh("cat .env") == (
        0,
        "KEY=hunter2",
    )


def test_towers_state_and_its_socket_are_hidden_but_the_tools_work(confined):
    shop = confined('taint = "private"').start()
    coder = shop.fly("coder")
    os.mkdir(shop.home.log_ins)
    assert coder.sh(f"test -e {shop.home.log_ins}")[0]
    assert coder.sh(f"test -e {shop.home.store} || test -e {shop.home.socket}")[0]
    assert coder.sh("tower call status")[0] == 0
    assert '"from": "operator"' in coder.sh('cat "$TOWER_FLIGHT"')[1]
    assert coder.sh('echo > "$TOWER_FLIGHT"')[0]
    assert coder.sh(f"kill -0 {os.getpid()}")[0]


def test_another_programs_socket_cannot_be_reached(confined):
    shop = confined().start()
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(shop.folder / "d.sock"))
        daemon.listen()
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('d.sock')"
        assert "Error" in shop.fly("coder").sh(f'{sys.executable} -c "{connect}"')[1]


def test_the_factory_its_prompts_and_gits_settings_cannot_be_changed(confined):
    shop = confined('prompt_file = "coder.md"', files={"prompts/coder.md": "Code."}).commit_all().start()
    shutil.rmtree(shop.folder / ".git/hooks", ignore_errors=True)
    coder = shop.fly("coder")
    for command in (
        "echo >> factory.toml",
        "echo > new && mv new factory.toml",
        "echo > prompts/coder.md",
        "mv prompts old",
        "git config core.fsmonitor evil",
        "mkdir -p .git/hooks && touch .git/hooks/pre-commit",
        "echo >> .git/config.worktree",
        "mv .git old",
    ):
        assert coder.sh(command)[0], command


@pytest.mark.parametrize("workspace", ["shared", "per-itinerary"])
def test_git_works_beside_hidden_files_and_commits_none_of_them(confined, workspace):
    tracked = {"tests/sample.pem": "hunter2"} if workspace == "per-itinerary" else {}
    pipeline = f'[pipelines.build]\nentry = "coder"\nworkspace = "{workspace}"'
    shop = confined(rest=pipeline, files={"cart.py": "", **tracked}).commit_all().start()
    shop.put(".env", "KEY=hunter2")
    itinerary = shop.send("build")
    coder = shop.puppet("coder")
    git = "git -c user.name=A -c user.email=a@localhost"
    assert coder.sh(f"git reset -q --hard && echo y > cart.py && {git} stash -q && git stash pop -q") == (
        0,
        "",
    )
    assert coder.shell(f"git add -A && {git} commit -qm Work") == (0, "")
    assert "hunter2" not in coder.sh(f"grep -r hunter . {shop.folder}")[1]
    coder.exit()
    branch = shop.ended(itinerary)["branch"] or "main"
    assert shop.git("show", "--format=%s", "--name-only", branch).split() == ["Work", "cart.py"]


def test_a_worktrees_run_can_read_the_checkouts_ignored_settings_and_the_users_skills(confined):
    pipeline = '[pipelines.build]\nentry = "coder"\nworkspace = "per-itinerary"'
    shop = confined(rest=pipeline, files={".gitignore": "*.local.json"}).commit_all().start()
    settings = shop.put(".claude/settings.local.json", "{}")
    skill = put(Path(os.environ["HOME"], ".agents/skills/ship/SKILL.md"), "Ship it.")
    shop.send("build")
    coder = shop.puppet("coder")
    assert coder.sh(f"cat {settings} {skill}") == (0, "{}Ship it.")
    for path in (settings, skill):
        assert "Read-only file system" in coder.sh(f"touch {path}")[1]


def test_a_sandbox_that_cannot_start_refuses_the_run_with_the_fix(confined, tmp_path):
    broken = tmp_path / "bin/bwrap"
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
    broken.chmod(0o755)
    shop = confined(env={"PATH": f"{broken.parent}:{os.environ['PATH']}"}).start()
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


def test_what_a_private_script_writes_unasked_carries_its_label(confined):
    shop = confined('taint = "private"', files=FILES).start()
    coder = shop.fly("coder")
    coder.sh("cp .env out.txt")
    coder.exit()
    assert [file["path"] for file in shop.ask("labels.list")] == [str(shop.folder / "out.txt")]


def test_a_search_raises_nothing_for_a_folder_that_is_hidden(confined):
    coder = confined(rest=PRIVATE, files={"vault/deep/a": "hunter2"}).start().fly("coder")
    assert coder.gate("shell", command="grep -r hunter2 . vault")["allowed"]
    assert coder.label == "internal"


@pytest.mark.parametrize("command", ["cat vault/out/a", "grep -r hunter2 vault"])
def test_a_writable_folder_inside_a_hidden_one_still_raises_the_label(confined, command):
    shop = confined(rest=PRIVATE, files={"vault/out/a": "hunter2"})
    shop.file.write_text(shop.file.read_text().replace("writable = [", 'writable = ["vault/out", '))
    coder = shop.start().fly("coder")
    assert coder.gate("shell", command=command)["allowed"]
    assert ("hunter2" in coder.sh(command)[1], coder.label) == (True, "private")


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
