"""What a run in the sandbox can read and write."""

import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from tests.support.files import put

FILES = {
    ".env": "KEY=hunter2",
    "src/.env.local": "KEY=hunter2",
    "config/live.yml": "hunter2",
    "cart.py": "x = 1",
}
PRIVATE = '[taint]\nprivate = ["config/live.yml", "vault/"]'


def test_only_the_workspace_the_scratch_folder_and_writable_folders_take_writes(confined):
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


def test_git_shows_and_undoes_an_edit_to_a_file_that_was_hidden_from_an_earlier_run(confined):
    rest = """
        [agents.keeper]
        [[routes]]
        from = "coder"
        to = "keeper"
        [pipelines.build]
        entry = "coder"
        workspace = "per-itinerary"
    """
    shop = confined(rest=rest, files={"sample.pem": "old"}).commit_all().start()
    shop.send("build")
    coder = shop.puppet("coder")
    coder.call("send", to="keeper", body="Go on")
    coder.exit()
    undone = "echo new > sample.pem && git status --short && git reset -q --hard && cat sample.pem"
    assert shop.puppet("keeper").sh(undone) == (0, " M sample.pem\nold")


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
