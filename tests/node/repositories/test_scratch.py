from pathlib import Path

import pytest

from tests.support.repository import LIMITS, Repository
from tower.protocol.home import Home

pytestmark = pytest.mark.anyio


@pytest.fixture
def borrow(repo, repositories):
    return lambda commit: repositories.borrow_checkout(repo.root, commit, f"{repo.root}/sub", LIMITS)


async def test_a_checkout_is_reused_with_nothing_left_of_the_last_check(repo, repositories, borrow):
    first = await borrow(repo.tip())
    scratch, untouched = Repository(first.path), repo.path / ".gitignore"
    written = (scratch.path / untouched.name).stat().st_ctime_ns
    scratch.git("switch", "--create", "made-by-a-check")
    scratch.git("update-index", "--skip-worktree", "a")
    scratch.write({"a": "hidden", ".env": "secret", "cache/x": "", "b": None})
    await repositories.return_checkout(first)
    assert await borrow(repo.commit({"c": "c\n"})) == first
    assert (scratch.contents(), first.work_dir) == (repo.contents(), f"{first.path}/sub")
    assert (scratch.tip(), repo.tip("made-by-a-check")) == (repo.tip(), repo.tip("HEAD^"))
    assert (scratch.path / untouched.name).stat().st_ctime_ns == written


async def test_a_checkout_that_points_elsewhere_is_made_again(repo, repositories, borrow):
    first = await borrow(repo.tip())
    Repository(first.path).write({".git": f"gitdir: {repo.root}/.git"})
    await repositories.return_checkout(first)
    again = await borrow(repo.branch("next", {"a": "new\n"}))
    assert Repository(again.path).contents()["a"] == "new\n"
    assert (repo.git("branch", "--show-current"), repo.status()) == ("main", [])


async def test_a_registration_that_a_crash_left_half_written_holds_up_no_other(repo, borrow, tmp_path):
    Path(Home(tmp_path / "factory.toml").worktrees, "scratch-other.partial").touch()
    repo.write(
        {".git/worktrees/scratch-other/gitdir": "/gone/.git\n", ".git/worktrees/scratch-other/commondir": ""}
    )
    assert not repo.git("worktree", "list", check=False)
    assert Repository((await borrow(repo.tip())).path).contents() == repo.contents()


async def test_only_returned_checkouts_are_deleted(repo, repositories, borrow):
    lent, returned = await borrow(repo.tip()), await borrow(repo.tip())
    await repositories.return_checkout(returned)
    await repositories.delete_checkouts(LIMITS)
    assert [line.split()[0] for line in repo.git("worktree", "list").splitlines()] == [repo.root, lent.path]
    await repositories.return_checkout(lent)
    await repositories.delete_checkouts(LIMITS)
    assert not list(Repository(lent.path).path.parent.iterdir())


@pytest.mark.slow
async def test_submodules_and_filters_follow_the_commit(repo, repositories, borrow):
    repo.configure({"filter.upper.smudge": "tr a-z A-Z", "filter.upper.clean": "tr A-Z a-z"})
    submodule = repo.add_submodule("vendor")
    first = await borrow(repo.commit({".gitattributes": "c filter=upper\n"}))
    Repository(first.path).write({"vendor/junk": ""})
    await repositories.return_checkout(first)
    submodule.commit({"lib": "2\n"})
    found = Repository((await borrow(repo.commit({"c": "c\n"}))).path).contents()
    assert (found["vendor/lib"], found["c"], "vendor/junk" in found) == ("2\n", "C\n", False)
