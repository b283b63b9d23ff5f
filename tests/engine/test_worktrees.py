import os

import pytest

from tests.support.waiting import until

FACTORY = """
    [agents]
    coder = {}
    helper = {}
    [[routes]]
    from = "coder"
    to = "helper"
    mode = "spawn"
    depart = "now"
    [pipelines.build]
    entry = "coder"
    workspace = "per-itinerary"
"""
FILES = {"cart.py": "old", "gone.py": "old"}


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES).commit_all()


def begin(shop):
    return shop.send("build"), shop.puppet("coder")


def test_two_itineraries_edit_one_file_apart_and_the_checkout_is_untouched(shop):
    work = [begin(shop), begin(shop)]
    for key, coder in work:
        coder.edit("cart.py", key)
    for key, coder in work:
        coder.exit()
        assert shop.git("show", f"{shop.ended(key)['branch']}:cart.py") == key
        assert not coder.cwd.exists()
    assert (shop.git("status", "--short"), len(shop.git("worktree", "list").splitlines())) == ("", 1)


def test_an_unchanged_worktree_leaves_nothing(shop):
    key, coder = begin(shop)
    coder.exit()
    assert (shop.ended(key)["branch"], shop.git("branch", "--list", "tower/*")) == (None, "")


@pytest.mark.parametrize("ending", ["cancel", "crash", "crash and stop --now"])
def test_changed_and_untracked_files_end_up_on_the_branch_whatever_hooks_and_signing_say(shop, ending):
    shop.put(".git/hooks/pre-commit", "#!/bin/sh\nexit 1").chmod(0o755)
    shop.git("config", "commit.gpgSign", "true")
    key, coder = begin(shop)
    coder.sh("echo new > cart.py; echo new > 'new file'; rm gone.py")
    if ending == "cancel":
        shop.ask("cancel", id=key)
    elif ending == "crash":
        shop.restart()
        coder.exit(1)
    else:
        shop.vanish()
        shop.cli("stop", "--now")
    changes = shop.git("diff", "--name-status", "main", shop.ended(key)["branch"])
    assert changes.splitlines() == ["M\tcart.py", "D\tgone.py", "A\tnew file"]


def test_work_that_cannot_be_committed_stays_in_its_folder(shop):
    key, coder = begin(shop)
    coder.sh(
        "git init -q inner && cd inner && echo x > f && git add f && git -c user.name=A -c user.email=a@b commit -qm x"
    )
    coder.exit()
    assert str(coder.cwd) in shop.ended(key)["fault"]
    assert (coder.cwd / "inner/f").exists()


@pytest.mark.parametrize("way", ["retry", "defer", "spawn"])
def test_later_work_starts_from_the_branch_that_it_came_from_with_its_labels(shop, way):
    shop.put(".env", "")
    key, coder = begin(shop)
    coder.read(shop.folder / ".env")
    coder.edit("cart.py", "new")
    if way == "spawn":
        coder.send("helper")
    else:
        if way == "defer":
            coder.call("defer", after=60, body="")
        coder.exit(int(way == "retry"))
        shop.ended(key)
        shop.ask("retry", run=coder.id) if way == "retry" else shop.pass_time(61)
    later = shop.puppet("helper" if way == "spawn" else "coder")
    assert (later.cwd / "cart.py").read_text() == "new"
    assert str(later.cwd / "cart.py") in [file["path"] for file in shop.ask("labels.list")]


def test_setup_runs_once_before_the_first_run_and_its_failure_says_why(tower):
    shop = tower(FACTORY + 'setup = ["sh", "-c", "echo once >> made; cat cart.py"]', files=FILES).commit_all()
    _, coder = begin(shop)
    assert (coder.cwd / "made").read_text() == "once\n"
    shop.git("rm", "cart.py")
    shop.git("commit", "-m", "Break the set-up")
    assert "cart.py: No such file" in shop.ended(shop.send("build"))["fault"]
    until(lambda: len(os.listdir(shop.home.worktrees)) == 1)


def test_outside_a_repository_the_flight_is_refused_with_the_mend(tower):
    shop = tower(FACTORY)
    assert "git init" in shop.ended(shop.send("build"))["fault"]


def test_a_planted_pointer_cannot_make_the_engines_git_take_other_settings(shop):
    shop.put(".git/commondir", "../elsewhere")
    assert "delete it" in shop.ended(shop.send("build"))["fault"]
