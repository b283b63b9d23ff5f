"""An itinerary's worktree, from its set-up to the branch that it leaves."""

import os
from pathlib import Path

import pytest

from tests.support.waiting import until
from tests.support.worktrees import FACTORY, FILES, begin
from tower.runners.command import Command


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES).commit_all()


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
    until(lambda: len(list(Path(shop.home.worktrees).glob("*/"))) == 1)


def test_outside_a_repository_the_flight_is_refused_with_the_fix(tower):
    shop = tower(FACTORY)
    assert "git init" in shop.ended(shop.send("build"))["fault"]


def test_a_planted_pointer_cannot_make_the_engines_git_take_other_settings(shop):
    shop.put(".git/commondir", "../elsewhere")
    assert "delete it" in shop.ended(shop.send("build"))["fault"]


def test_an_ignored_file_is_kept_if_it_was_staged(shop):
    key, coder = begin(shop)
    coder.sh("echo '*.lock' > .gitignore; echo kept > a.lock; echo lost > b.lock; git add -f a.lock")
    coder.exit()
    assert shop.git("diff", "--name-only", "main", shop.ended(key)["branch"]).split() == [
        ".gitignore",
        "a.lock",
    ]


@pytest.mark.parametrize(
    ("work", "fault"),
    [
        ("true", None),
        ("echo new > cart.py", "has changes"),
        ("echo new > new.py", "has changes"),
        (
            "git config filter.x.clean 'touch $HOME/ran; cat'; echo '* filter=x' > .gitattributes; echo new > cart.py",
            "filter",
        ),
    ],
)
def test_a_worktree_stays_if_a_submodule_holds_work(shop, work, fault):
    allowed = ("-c", "protocol.file.allow=always")
    shop.git(*allowed, "submodule", "add", str(shop.folder), "lib")
    shop.git("commit", "--quiet", "--message=Add")
    key, coder = begin(shop)
    assert coder.sh(f"git {' '.join(allowed)} submodule update --init && cd lib && {work}")[0] == 0
    coder.exit()
    said = shop.ended(key)["fault"]
    assert fault in said if fault else said is None
    assert coder.cwd.exists() == bool(fault)
    assert not os.path.exists(os.path.expanduser("~/ran"))


def test_a_set_up_takes_a_slot(tower):
    wait = '["sh", "-c", "echo >> {factory_dir}/set-ups; until [ -e {factory_dir}/go ]; do sleep 0.01; done"]'
    shop = tower(f"{FACTORY}setup = {wait}\n[defaults]\nmax_concurrent_runs = 1", files=FILES).commit_all()
    for _ in range(3):
        shop.send("build")
    until((shop.folder / "set-ups").exists)
    shop.put("go", "")
    shop.puppet("coder")
    assert len(shop.events("worktree.added")) == 1


@pytest.mark.parametrize("ending", ["cancel", "ground_stop.abort"])
def test_no_set_up_runs_for_an_itinerary_that_ended_while_its_files_were_checked_out(tower, ending):
    files = {**FILES, ".gitattributes": "cart.py filter=slow"}
    shop = tower(FACTORY + 'setup = ["touch", "{factory_dir}/set-up"]', files=files).commit_all()
    slowly = f"cd '{shop.folder}'; touch begun; until [ -e go ]; do sleep 0.01; done; cat"
    shop.git("config", "filter.slow.smudge", slowly)
    key = shop.send("build")
    until((shop.folder / "begun").exists)
    shop.ask(ending, **({"id": key} if ending == "cancel" else {}))
    shop.put("go", "")
    assert (shop.ended(key)["state"], (shop.folder / "set-up").exists()) == ("aborted", False)


def test_a_retry_makes_up_for_an_earlier_one_whose_set_up_failed(tower):
    shop = tower(FACTORY + 'setup = ["test", "!", "-e", "{factory_dir}/broken"]', files=FILES).commit_all()
    key, coder = begin(shop)
    coder.exit(1), shop.ended(key)
    broken = shop.put("broken", "")
    shop.ask("retry", run=coder.id)
    assert "worktree could not be made" in shop.ended(key)["fault"]
    broken.unlink()
    shop.ask("retry", run=coder.id)
    shop.puppet("coder").exit()
    assert shop.ended(key)["state"] == "succeeded"


def test_a_runner_is_told_the_same_folder_in_the_users_checkout(factory, monkeypatch):
    plans, prepare = [], Command.prepare
    monkeypatch.setattr(Command, "prepare", lambda self, plan: plans.append(plan) or prepare(self, plan))
    toml = FACTORY.replace("coder = {}", 'coder = { entry = true, work_dir = "link" }')
    shop = factory(toml, files={"app/cart.py": "old"})
    (shop.folder / "link").symlink_to("app")
    shop.commit_all().start()
    _, apart = begin(shop)
    shop.fly("coder")
    app = shop.folder.resolve() / "app"
    assert apart.cwd != app
    assert [(plan.work_dir, plan.checkout) for plan in plans] == [(apart.cwd, app), (app, app)]
