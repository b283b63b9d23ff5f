"""What a worktree starts with, and what of it reaches the branch."""

import json
import os
import shutil

import pytest

from tests.support.worktrees import FACTORY, begin

MARKERS = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
FILES = {
    "cart.py": "old\n",
    "lock": "old\n",
    "src/a": "old\n",
    "far/b": "old\n",
    "guide": MARKERS,
    ".gitignore": "node_modules/\n",
}
GIT = "git -c user.name=A -c user.email=a@b"
LOCAL = ("-c", "protocol.file.allow=always")


@pytest.fixture
def shop(tower):
    return tower(FACTORY, files=FILES).commit_all()


def with_setup(tower, script, more=""):
    return tower(f"{FACTORY}setup = {json.dumps(['sh', '-c', script])}\n{more}", files=FILES).commit_all()


def finish(shop, key, coder, script):
    assert coder.sh(script)[0] == 0
    coder.exit()
    return shop.ended(key)


def changed(shop, ended):
    return shop.git("diff", "--name-only", "main", ended["branch"]).split()


def add_submodule(shop):
    shop.git(*LOCAL, "submodule", "add", str(shop.folder), "lib")
    shop.git("config", "--file=.gitmodules", "submodule.lib.url", str(shop.folder / "missing"))
    shop.git("commit", "--quiet", "--all", "--message=Add")


def test_what_only_setup_changed_stays_out_of_the_commit_across_a_restart(tower):
    shop = with_setup(tower, "ln -s {factory_dir} node_modules; echo x | tee lock made both; rm far/b")
    key, coder = begin(shop)
    shop.restart()
    ended = finish(shop, key, coder, "echo new | tee cart.py both")
    assert (ended["fault"], changed(shop, ended)) == (None, ["both", "cart.py"])
    assert os.listdir(shop.home.worktrees) == []


def test_what_setup_made_is_removed_if_the_agent_commits_it_unchanged(tower):
    shop = with_setup(tower, "ln -s {factory_dir} node_modules; mkdir out; echo x | tee out/made both")
    ended = finish(shop, *begin(shop), f"echo new | tee cart.py both; git add -A; {GIT} commit -qm x")
    assert changed(shop, ended) == ["both", "cart.py"]


def test_a_folder_that_replaces_a_file_which_setup_deleted_is_kept(tower):
    shop = with_setup(tower, "rm lock")
    assert changed(shop, finish(shop, *begin(shop), "mkdir lock; echo x > lock/x")) == ["lock", "lock/x"]


def test_an_edit_back_to_what_setup_left_is_kept_after_a_commit(tower):
    shop = with_setup(tower, "echo fresh > lock")
    ended = finish(shop, *begin(shop), f"echo bad >> lock; {GIT} commit -qam x; echo fresh > lock")
    assert shop.git("show", f"{ended['branch']}:lock") == "fresh"


def test_a_change_of_setups_is_work_if_the_agent_stages_it_but_a_new_file_is_not(tower):
    shop = with_setup(tower, "ln -s {factory_dir} link; echo x | tee client.py lock src/a; git add src/a")
    assert changed(shop, finish(shop, *begin(shop), "git add client.py link lock")) == ["lock"]


def test_a_failed_setup_leaves_no_branch(tower):
    shop = with_setup(tower, "touch made; false")
    assert shop.ended(shop.send("build"))["branch"] is None


def test_setup_that_runs_again_in_a_folder_that_stayed_does_not_claim_the_work(tower):
    shop = with_setup(tower, "echo x >> made")
    key, coder = begin(shop)
    coder.sh("echo new > cart.py; git init -q inner")
    coder.exit(1), shop.ended(key)
    shutil.rmtree(coder.cwd / "inner")
    shop.ask("retry", run=coder.id)
    ended = finish(shop, key, shop.puppet("coder"), "true")
    assert (ended["fault"], changed(shop, ended)) == (None, ["cart.py"])


def test_setup_alone_gets_the_pipelines_variables_and_credentials_are_blanked(tower, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "hunter2hunter2")
    script = 'echo "$MODE $NPM_TOKEN" | tee seen; test -e lock'
    shop = with_setup(tower, script, 'env = { MODE = "ci" }\nenv_from = ["NPM_TOKEN"]')
    _, coder = begin(shop)
    assert (coder.cwd / "seen").read_text() == "ci hunter2hunter2\n"
    assert coder.sh('test -z "$MODE$NPM_TOKEN"')[0] == 0
    shop.git("rm", "lock"), shop.git("commit", "--message=Break")
    assert "ci [secret]" in shop.ended(shop.send("build"))["fault"]


@pytest.mark.parametrize(
    ("user", "shown"),
    [
        ("me:long-hunter%402", "me:[secret]@"),
        ("me:long-hunter@2", "me:[secret]@"),
        ("me:hunter2", "me[secret]"),
        ("t" * 20, "[secret]@"),
    ],
)
def test_a_password_in_a_url_is_blanked_in_the_fault_of_setup(tower, monkeypatch, user, shown):
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{user}@index.invalid/simple")
    shop = with_setup(tower, 'echo "$PIP_INDEX_URL"; false', 'env_from = ["PIP_INDEX_URL"]')
    assert f"https://{shown}index.invalid/simple" in shop.ended(shop.send("build"))["fault"]


def test_setup_is_refused_without_its_variable(tower):
    shop = with_setup(tower, "true", 'env_from = ["NOT_SET_HERE"]')
    assert "needs NOT_SET_HERE" in shop.ended(shop.send("build"))["fault"].replace("`", "")


@pytest.mark.parametrize("title", ["$(touch x)", "--force", "# [b]é"])
def test_the_title_is_the_subject_of_the_commit(shop, title):
    ended = finish(shop, shop.send("build", title), shop.puppet("coder"), "echo new > cart.py")
    assert shop.git("log", "-1", "--format=%s", ended["branch"]) == title
    assert changed(shop, ended) == ["cart.py"]


@pytest.mark.parametrize("kind", ["--no-sparse-index", "--sparse-index", "--no-cone"])
def test_files_written_outside_a_sparse_checkout_are_kept(shop, kind):
    shop.git("sparse-checkout", "set", kind, *(["/*", "!/far/"] if kind == "--no-cone" else ["src"]))
    script = "test ! -e far && mkdir far new && echo new | tee far/b far/c new/d src/a"
    ended = finish(shop, *begin(shop), script)
    assert (ended["fault"], changed(shop, ended)) == (None, ["far/b", "far/c", "new/d", "src/a"])


def test_submodules_come_from_the_checkouts_copies_at_any_depth(shop):
    shop.git(*LOCAL, "submodule", "add", str(shop.folder), "deep")
    shop.git("commit", "--quiet", "--message=Add")
    add_submodule(shop)
    shop.git(*LOCAL, "-C", "lib", "submodule", "update", "--init")
    key, coder = begin(shop)
    ended = finish(shop, key, coder, 'test -f lib/deep/cart.py && test -z "$(git status --porcelain)"')
    assert (ended["fault"], ended["branch"], coder.cwd.exists()) == (None, None, False)
    assert shop.git("status", "--short") == ""


def test_a_submodule_whose_copy_lacks_the_commit_is_left_empty_for_setup(tower):
    shop = with_setup(tower, f'test -z "$(ls -A lib)" && git {" ".join(LOCAL)} submodule update --init')
    add_submodule(shop)
    shop.git("update-index", "--cacheinfo", f"160000,{shop.git('rev-parse', 'HEAD')},lib")
    shop.git("commit", "--quiet", "--message=Move")
    key, coder = begin(shop)
    assert "submodule" not in coder.stdin
    ended = finish(shop, key, coder, "test -f lib/.gitmodules && echo new > cart.py")
    assert (ended["fault"], changed(shop, ended)) == (None, ["cart.py"])


@pytest.mark.parametrize("work", ["true", "echo y > lib/x/f", "touch lib/g"])
def test_files_that_setup_put_in_an_uninitialised_submodule_are_work_only_if_changed(tower, work):
    shop = with_setup(tower, "mkdir lib/x; echo x > lib/x/f; ln -s x lib/link")
    add_submodule(shop)
    shop.git("submodule", "deinit", "--force", "lib")
    key, coder = begin(shop)
    ended = finish(shop, key, coder, work)
    expected = ("succeeded", False) if work == "true" else ("failed", True)
    assert (ended["state"], coder.cwd.exists()) == expected


@pytest.mark.parametrize(
    ("is_initialised", "work", "fault"),
    [
        (False, "mkdir lib/x; echo new > lib/x/f", "not initialised"),
        (True, "rm -rf lib/.git; echo new > lib/f", "not initialised"),
        (True, f"cd lib; echo new > cart.py; {GIT} stash", "stash"),
        (True, f"cd lib; git switch -c x; {GIT} commit --allow-empty -m x; git checkout HEAD~", "branch"),
    ],
)
def test_a_worktree_stays_if_a_submodules_folder_hides_work(shop, is_initialised, work, fault):
    add_submodule(shop)
    if not is_initialised:
        shop.git("submodule", "deinit", "--force", "lib")
    key, coder = begin(shop)
    assert fault in finish(shop, key, coder, work)["fault"]
    assert coder.cwd.exists()


def test_a_worktree_stays_if_git_cannot_read_a_folder(shop):
    key, coder = begin(shop)
    coder.sh("mkdir shut; echo new > shut/f; chmod 0 shut")
    if os.access(coder.cwd / "shut", os.R_OK, effective_ids=True):
        pytest.skip("root can read any folder")
    ended = finish(shop, key, coder, "true")
    (coder.cwd / "shut").chmod(0o700)
    assert "could not open directory" in ended["fault"]


def test_a_filter_finds_the_state_that_it_keeps_in_the_git_folder(shop):
    key_file = shop.put(".git/crypt/key", "n-za-m")
    for direction in ("clean", "smudge"):
        shop.git("config", f"filter.c.{direction}", 'tr a-z "$(cat "$(git rev-parse --git-dir)/crypt/key")"')
    shop.git("config", "filter.c.required", "true")
    shop.put(".gitattributes", "secret filter=c"), shop.put("secret", "old")
    shop.git("add", ".gitattributes", "secret"), shop.git("commit", "--message=Encrypt")
    ended = finish(shop, *begin(shop), "grep -q old secret && echo new > secret")
    assert (shop.git("show", f"{ended['branch']}:secret"), key_file.exists()) == ("arj", True)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_safe_directory_in_the_environment_is_obeyed(tower, monkeypatch, tmp_path, is_trusted):
    # To Tower's git alone, the repository has another owner.
    wrapper = tmp_path / "other-owner/git"
    wrapper.parent.mkdir()
    pretend = 'case "$*" in *core.hooksPath*) export GIT_TEST_ASSUME_DIFFERENT_OWNER=1;; esac'
    wrapper.write_text(f'#!/bin/sh\n{pretend}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    for name, value in {"COUNT": str(int(is_trusted)), "KEY_0": "safe.directory", "VALUE_0": "*"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    shop = tower(FACTORY, files=FILES).commit_all()
    if is_trusted:
        assert changed(shop, finish(shop, *begin(shop), "echo new > cart.py")) == ["cart.py"]
    else:
        assert "dubious ownership" in shop.ended(shop.send("build"))["fault"]


@pytest.mark.parametrize("command", ["rebase other", "merge other", "cherry-pick other", "revert HEAD~"])
def test_an_unfinished_operation_fails_the_itinerary_and_keeps_the_work(shop, command):
    key, coder = begin(shop)
    commit = f"echo $n > cart.py; {GIT} commit -qam $n"
    script = f"git switch -qc other; n=1; {commit}; git switch -q -; for n in 2 3; do {commit}; done"
    ended = finish(shop, key, coder, f"{script}; ! {GIT} {command} && echo new > new")
    assert f"unfinished {command.split()[0]}, with conflicts in cart.py" in ended["fault"]
    assert (ended["state"], changed(shop, ended), coder.cwd.exists()) == ("failed", ["cart.py", "new"], False)


def test_a_worktree_stays_if_an_unfinished_rebase_has_set_changes_aside(shop):
    key, coder = begin(shop)
    script = f"{GIT} commit --allow-empty -m x; echo new > cart.py; ! {GIT} rebase --autostash -x false HEAD~"
    assert "autostash" in finish(shop, key, coder, script)["fault"]
    assert coder.cwd.exists()


@pytest.mark.parametrize(
    ("work", "marked"),
    [
        ("cat guide >> cart.py", "cart.py"),
        (f"echo 'lock -diff' > .gitattributes; cat guide >> lock; {GIT} commit -qam x", "lock"),
        ("sed -i s/ours/mine/ guide; echo ======= >> cart.py", None),
        ("mv guide manual", None),
    ],
)
def test_only_new_conflict_markers_fail_the_itinerary(shop, work, marked):
    ended = finish(shop, *begin(shop), work)
    assert ended["fault"] == (marked and f"its work adds conflict markers to {marked}")
    assert ended["branch"]


@pytest.mark.parametrize(("work", "marked"), [("mv guide manual", None), ("cat guide >> src/a", "src/a")])
def test_the_search_for_markers_fetches_nothing_in_a_partial_clone(shop, tmp_path, work, marked):
    remote = str(tmp_path / "remote")
    shop.git("clone", "--quiet", ".", remote)
    shop.git("-C", remote, "config", "uploadpack.allowFilter", "true")
    (tmp_path / "remote/far/b").write_text("newer\n")
    shop.git("-C", remote, *GIT.split()[1:], "commit", "--all", "--message=Change")
    shop.git("sparse-checkout", "set", "src")
    shop.git("remote", "add", "origin", f"file://{remote}")
    shop.git("fetch", "--filter=blob:none", "origin")
    ended = finish(shop, *begin(shop), f"git merge -q --no-stat origin/main && {work}")
    assert ended["fault"] == (marked and f"its work adds conflict markers to {marked}")
    objects = shop.git("rev-list", "--objects", "--missing=print", ended["branch"])
    assert f"?{shop.git('-C', remote, 'rev-parse', 'HEAD:far/b')}" in objects


def test_a_retry_that_removes_the_markers_succeeds(shop):
    key, coder = begin(shop)
    coder.sh("cat guide >> cart.py")
    coder.exit(1), shop.ended(key)
    shop.ask("retry", run=coder.id)
    assert finish(shop, key, shop.puppet("coder"), "echo new > cart.py")["state"] == "succeeded"


def test_a_submodule_that_stays_empty_is_told_of_with_gits_words(shop):
    add_submodule(shop)
    shop.git("update-index", "--cacheinfo", f"160000,{shop.git('rev-parse', 'HEAD')},lib")
    shop.git("commit", "--quiet", "--message=Move")
    key, coder = begin(shop)
    for told in (coder.stdin, shop.transcript(coder.id)):
        assert "The submodule lib is empty" in told
        assert "git checkout: fatal" in told
    finish(shop, key, coder, "true")
    assert os.listdir(shop.home.worktrees) == []
