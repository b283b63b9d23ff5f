"""`setup`, `copy` and `verify` together, through a task's attempts."""

import pytest

from tests.support.processes import is_alive
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_only_the_work_is_merged_after_a_conflict_though_the_agent_commits_everything(backlog):
    shop = backlog(
        merge="auto",
        setup=["sh", "-c", "ln -s {factory_dir}/node_modules node_modules; echo x > generated"],
        copy=["settings.local"],
        verify=["sh", "-c", "test -e generated && test -e settings.local"],
        files={".gitignore": "node_modules/\n*.local\n", "cart.py": "old\n", "settings.local": "a = 1\n"},
    )
    commit = "git add -A && git add -f settings.local && git commit -qm Everything"
    shop.add("cart", "on 1 hold", "write cart.py new", commit, "report done")
    shop.briefing("cart")
    shop.commit({"cart.py": "theirs\n", "added.py": "theirs\n"})
    shop.release("cart")
    assert shop.reaches("cart", "done")["attempts"] == 2
    assert shop.git("show", "--name-status", "--format=", "main") == "M\tcart.py"


def test_the_output_of_a_check_that_can_read_a_private_file_makes_the_next_attempt_private(backlog):
    shop = backlog(
        merge="auto",
        copy=[".env"],
        verify=["sh", "-c", "test ! -e broken"],
        files={".gitignore": ".env\n", ".env": "KEY=1\n"},
    )
    shop.add("sound", "write sound.py", "report done")
    shop.add("mended", "write mended.py", "on 1 write broken", "on 2 rm broken", "report done")
    shop.reaches("sound", "done")
    assert shop.reaches("mended", "review", reason="private")["attempts"] == 2


def test_a_check_that_a_killed_engine_left_is_ended_and_run_again(idle_backlog, tmp_path):
    pid = tmp_path / "pid"
    shop = idle_backlog(
        verify=["sh", "-c", f"test -e {pid} || {{ echo $$ > {pid}; exec sleep 600; }}"]
    ).serve()
    shop.add("cart", "write cart.py")
    first = int(until(lambda: pid.exists() and pid.read_text()))
    shop.kill()
    shop.serve()
    assert (shop.reaches("cart", "done")["attempts"], is_alive(first)) == (1, False)
    until(lambda: not shop.home.live_folders())


def test_a_file_from_setup_or_copy_that_the_target_has_come_to_track_is_not_deleted(backlog):
    shop = backlog(merge="review", setup=["touch", "generated"], copy=["local"])
    shop.put("local", "")
    shop.add("cart", "hold", "rm generated local; git merge -q main", "write cart.py")
    shop.briefing("cart")
    shop.commit({"generated": "", "local": ""})
    shop.release("cart")
    assert shop.reaches("cart", "review")["files"] == ["cart.py"]
