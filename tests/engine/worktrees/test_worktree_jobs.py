"""Git and `setup` obey the Ground Stop, cancel and timeouts, and closing a worktree loses no work."""

import os

import pytest

from tests.support.processes import is_alive, is_frozen
from tests.support.waiting import until
from tests.support.worktrees import FACTORY, FILES, begin

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files={**FILES, ".gitattributes": "cart.py filter=slow"}).commit_all()


def hang_once(shop, direction):
    """Makes the filter of cart.py wait for a line on the FIFO `go`, the first time. Returns a wait for its pid."""
    pid = shop.folder / "pid"
    os.mkfifo(shop.folder / "go")
    wait = f"echo $$ > '{pid}'; read line < '{shop.folder}/go'"
    shop.git("config", f"filter.slow.{direction}", f"[ -e '{pid}' ] || {{ {wait}; }}; cat")
    return lambda: int(until(lambda: pid.exists() and pid.read_text().strip(), "the filter to start"))


def changes(shop, key):
    return shop.git("diff", "--name-status", "main", shop.ended(key)["branch"]).splitlines()


def assert_nothing_is_left(shop):
    assert (os.listdir(shop.home.worktrees), shop.git("branch", "--list", "tower/*")) == ([], "")
    assert len(shop.git("worktree", "list").splitlines()) == 1


def test_a_slow_checkout_holds_up_no_other_and_is_ended_by_cancel(shop):
    started = hang_once(shop, "smudge")
    slow, pid = shop.send("build"), started()
    key, coder = begin(shop)
    coder.exit()
    assert (shop.ended(key)["state"], is_alive(pid)) == ("succeeded", True)
    shop.ask("cancel", id=slow)
    assert (shop.ended(slow)["state"], is_alive(pid)) == ("aborted", False)
    assert_nothing_is_left(shop)


def test_a_slow_checkout_freezes_with_the_ground_stop_and_times_out_only_after_it(shop):
    started = hang_once(shop, "smudge")
    key, pid = shop.send("build"), started()
    shop.ask("ground_stop.engage")
    shop.hurry(7200)
    assert is_frozen(pid)
    shop.ask("ground_stop.release")
    until(lambda: not is_frozen(pid))
    shop.hurry(7200)
    assert "git reset timed out" in shop.ended(key)["fault"]
    assert not is_alive(pid)
    assert_nothing_is_left(shop)


@pytest.mark.parametrize("ending", ["release", "abort", "cancel", "stop --now"])
def test_closing_freezes_with_the_ground_stop_and_finishes_when_the_operator_says(shop, ending):
    key, coder = begin(shop)
    coder.sh("echo new > cart.py")
    started = hang_once(shop, "clean")
    coder.exit()
    pid = started()
    shop.ask("ground_stop.engage")
    assert is_frozen(pid)
    if ending == "stop --now":
        shop.stop()
    elif ending == "cancel":
        shop.ask("cancel", id=key)
    else:
        shop.ask(f"ground_stop.{ending}")
    if ending == "release":
        shop.put("go", "\n")
    assert changes(shop, key) == ["M\tcart.py"]
    assert (is_alive(pid), os.listdir(shop.home.worktrees)) == (False, [])


@pytest.mark.parametrize("crashed", [False, True])
def test_stop_now_keeps_the_work_of_a_frozen_run(shop, crashed):
    key, coder = begin(shop)
    coder.sh("echo new > cart.py")
    shop.ask("ground_stop.engage")
    if crashed:
        shop.vanish()
        shop.cli("stop", "--now")
    else:
        shop.stop()
    assert (changes(shop, key), shop.home.live_folders()) == (["M\tcart.py"], [])


def test_an_engine_that_stops_under_a_ground_stop_leaves_a_checkout_to_the_next(shop):
    started = hang_once(shop, "smudge")
    shop.send("build")
    pid = started()
    shop.ask("ground_stop.engage")
    shop.stop(now=False)
    assert not is_alive(pid)
    shop.start().ask("ground_stop.release")
    assert (shop.puppet("coder").cwd / "cart.py").read_text() == "old"


@pytest.mark.parametrize("direction", ["smudge", "clean"])
def test_the_next_engine_ends_the_git_of_a_killed_one_and_repeats_the_step(shop, direction):
    shop.stop()
    shop.serve()
    if direction == "smudge":
        started, key = hang_once(shop, direction), shop.send("build")
    else:
        key, coder = begin(shop)
        coder.sh("echo new > cart.py")
        started = hang_once(shop, direction)
        coder.exit()
    pid = started()
    shop.kill()
    until(lambda: is_frozen(pid))
    shop.put(f".git/refs/heads/tower/{key}.lock", "")
    shop.start()
    if direction == "smudge":
        coder = shop.puppet("coder")
        coder.sh("echo new >> cart.py")
        coder.exit()
    assert (changes(shop, key), is_alive(pid)) == (["M\tcart.py"], False)
    assert os.listdir(shop.home.worktrees) == []


def test_a_cancelled_checkout_for_a_retry_is_not_taken_for_deleted_files(shop):
    key, coder = begin(shop)
    coder.sh("echo new > new.py")
    coder.exit(1), shop.ended(key)
    started = hang_once(shop, "smudge")
    shop.ask("retry", run=coder.id)
    started()
    shop.ask("cancel", id=key)
    assert changes(shop, key) == ["A\tnew.py"]


def test_closing_reads_only_the_files_that_changed(tower):
    shop = tower(FACTORY, files={**FILES, ".gitattributes": "*.py filter=log"}).commit_all()
    key, coder = begin(shop)
    coder.sh("touch -t 202001010000 *.py; git update-index --refresh; echo new > cart.py")
    shop.git("config", "filter.log.clean", f"echo %f >> '{shop.folder}/read'; cat")
    coder.exit()
    assert changes(shop, key) == ["M\tcart.py"]
    assert set((shop.folder / "read").read_text().split()) == {"cart.py"}


@pytest.mark.parametrize(
    "damage",
    [
        "git update-index --assume-unchanged cart.py gone.py",
        "git update-index --skip-worktree cart.py gone.py",
        "git update-index --split-index; git rm -q --cached cart.py",
        "echo rubbish > $(git rev-parse --git-path index)",
        "rm $(git rev-parse --git-path index)",
        "touch $(git rev-parse --git-path index).lock",
    ],
)
def test_no_state_of_the_index_hides_a_change(shop, damage):
    key, coder = begin(shop)
    assert coder.sh(f"{damage} && printf new > cart.py && rm gone.py")[0] == 0
    coder.exit()
    assert (changes(shop, key), shop.ended(key)["fault"]) == (["M\tcart.py", "D\tgone.py"], None)


def test_a_worktree_stays_if_its_damaged_index_may_have_held_an_ignored_file(shop):
    key, coder = begin(shop)
    coder.sh("echo a > .gitignore; touch a; git add -f a; echo rubbish > $(git rev-parse --git-path index)")
    coder.exit()
    assert "index is damaged" in shop.ended(key)["fault"]
    assert (changes(shop, key), (coder.cwd / "a").exists()) == (["A\t.gitignore"], True)


def test_files_that_a_sparse_checkout_leaves_out_are_not_deleted(tower):
    shop = tower(FACTORY, files={"in/a": "old", "out/b": "old", "out/c": "old"}).commit_all()
    key, coder = begin(shop)
    assert coder.sh("git sparse-checkout set in && mkdir out && echo new | tee in/a out/b out/d")[0] == 0
    coder.exit()
    assert changes(shop, key) == ["M\tin/a", "M\tout/b", "A\tout/d"]


@pytest.mark.parametrize("step", ["starting_point", "open", "close"])
def test_an_unexpected_exception_fails_the_itinerary_with_its_cause(shop, step, caplog):
    async def broken(*_):
        raise ValueError("surprise")

    setattr(shop.engine.context.node.workspaces, step, broken)
    key = shop.send("build")
    if step == "close":
        shop.puppet("coder").exit()
    assert "ValueError: surprise" in shop.ended(key)["fault"]
    assert "Traceback" in caplog.text
    caplog.clear()


def test_a_set_up_that_times_out_says_so_with_its_last_output(tower):
    setup = 'setup = ["sh", "-c", "echo fetching; touch {factory_dir}/begun; sleep 60"]'
    shop = tower(FACTORY + setup, files=FILES).commit_all()
    key = shop.send("build")
    until((shop.folder / "begun").exists)
    shop.hurry(7200)
    assert "`setup` timed out after 3600 s: fetching" in shop.ended(key)["fault"]


def test_engaging_the_stop_again_halts_a_close_that_a_cancel_let_through(shop):
    key, coder = begin(shop)
    coder.sh("echo new > cart.py")
    started = hang_once(shop, "clean")
    shop.ask("ground_stop.engage")
    shop.ask("cancel", id=key)
    pid = started()
    shop.ask("ground_stop.engage")
    until(lambda: not is_alive(pid) and not shop.home.live_folders(), "its git to be ended")
    assert not shop.itinerary(key)["ended_at"]
    shop.ask("ground_stop.release")
    assert changes(shop, key) == ["M\tcart.py"]
