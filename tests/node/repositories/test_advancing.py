import asyncio
import os
import shutil
import sys

import pytest

from tests.support.repository import LIMITS, Repository
from tests.support.waiting import eventually
from tower.node.repositories.interface import Advance

pytestmark = pytest.mark.anyio
ADVANCED = Advance("advanced")


@pytest.fixture
def advance(repo, repositories):
    """Prepares a commit on top of `main`, and returns a function that asks to move `main` there."""

    def prepare(files):
        old, new = repo.tip(), repo.branch("next", files)
        return lambda: repositories.advance(repo.root, "main", old, new, LIMITS)

    return prepare


async def test_the_checkout_moves_with_its_branch_and_keeps_the_operators_work(repo, advance, tmp_path):
    move = advance({"a": "new\n", "--force": "", 'odd "é\n*': "x"})
    repo.write({"b": "staged\n", ".env": "secret", "notes": "mine"})
    repo.git("add", "b")
    repo.write({"b": "unstaged\n"})
    os.utime(repo.path / "a", (1, 1))
    repo.add_contrary_settings()
    assert [await move(), await move()] == [ADVANCED, ADVANCED]
    assert not (tmp_path / "hooked").exists()
    assert repo.tip() == repo.tip("next")
    assert (repo.status(), repo.contents()["a"]) == (["MM b", "?? notes", "!! .env"], "new\n")


async def test_every_kind_of_file_in_the_way_is_named_and_left_alone(repo, advance):
    repo.commit({"deleted": "1", "removed": "1", "old/tracked": "1"})
    new = dict.fromkeys(("a", "b", "deleted", "new é", ".env", "file/inner", "folder"), "theirs")
    move = advance({**new, "removed": None, "old/tracked": None, "old": "now a file", "harmless": ""})
    mine = ("a", "b", "removed", "new é", ".env", "file", "folder/deep/x", "old/.env")
    repo.write({**dict.fromkeys(mine, "mine"), "deleted": None})
    repo.git("add", "b")
    before = repo.tip(), repo.status(), repo.contents(), (repo.path / ".git/index").read_bytes()
    held = await move()
    assert (held.result, held.files) == ("held", tuple(sorted((*mine, "deleted"))))
    assert "new é" in held.detail
    assert (repo.path / ".git/index").read_bytes() == before[3]
    assert (repo.tip(), repo.status(), repo.contents()) == before[:3]


async def test_files_and_folders_change_places(repo, advance):
    repo.commit({"folder/x": "1"})
    assert await advance({"a": None, "a/x": "1", "folder/x": None, "folder": "1"})() == ADVANCED
    assert (repo.status(), repo.contents()["folder"]) == ([], "1")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_a_change_that_git_is_told_to_overlook_is_kept(repo, advance, flag):
    move = advance({"a": "new\n"})
    repo.git("update-index", flag, "a")
    repo.write({"a": "mine, and hidden\n"})
    held = await move()
    assert (held.result, "'a'" in held.detail, repo.contents()["a"]) == ("held", True, "mine, and hidden\n")
    assert not list(repo.path.glob(".git/**/*.lock"))


async def test_a_linked_worktree_that_has_the_target_moves(repo, advance, tmp_path):
    move, linked = advance({"a": "new\n"}), Repository(tmp_path / "linked")
    repo.git("switch", "--create", "other")
    repo.git("worktree", "add", linked.root, "main")
    assert await move() == ADVANCED
    assert (linked.contents()["a"], linked.status(), repo.contents()["a"]) == ("new\n", [], "a\n")


async def test_a_target_that_no_checkout_has_moves_alone(repo, advance, tmp_path):
    move = advance({"a": "new\n"})
    repo.git("switch", "--detach")
    repo.git("worktree", "add", tmp_path / "deleted", "main")
    shutil.rmtree(tmp_path / "deleted")
    assert await move() == ADVANCED
    assert (repo.tip("main"), repo.contents()["a"], repo.status()) == (repo.tip("next"), "a\n", [])


async def test_a_target_that_is_checked_out_twice_waits(repo, advance, tmp_path):
    move = advance({"a": "new\n"})
    repo.git("worktree", "add", "--force", tmp_path / "twin", "main")
    assert "twin" in (await move()).detail


@pytest.mark.parametrize(
    "meanwhile", ["commit --allow-empty -m more", "reset --hard HEAD^", "branch -m trunk"]
)
async def test_a_target_that_has_moved_is_left_where_it_is(repo, advance, meanwhile):
    repo.commit({"b": "second\n"})
    move = advance({"a": "new\n"})
    repo.git(*meanwhile.split())
    tip = repo.tip()
    assert await move() == Advance("moved")
    assert (repo.tip(), repo.status(), repo.contents()["a"]) == (tip, [], "a\n")


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("rebase rival", "rebase --abort"),
        ("merge rival", "merge --abort"),
        ("cherry-pick rival", "cherry-pick --abort"),
        ("bisect start HEAD HEAD~2", "bisect reset"),
    ],
)
async def test_it_waits_for_the_operator_to_finish_an_operation(repo, repositories, advance, begin, end):
    repo.branch("rival", {"b": "rival\n"})
    repo.commit({"b": "one\n"})
    repo.commit({"b": "two\n"})
    move = advance({"a": "new\n"})
    repo.git(*begin.split(), check=False)
    assert f"in the middle of a {begin.split()[0]} on main" in (await move()).detail
    assert (await repositories.locate(repo.root, LIMITS)).branch == "main"
    repo.git(*end.split())
    assert await move() == ADVANCED


@pytest.mark.parametrize("name", ["index.lock", "refs/heads/main.lock"])
async def test_it_waits_for_the_operators_lock(repo, advance, name):
    move = advance({"a": "new\n"})
    (lock := repo.path / ".git" / name).touch()
    assert (name in (await move()).detail, repo.contents()["a"]) == (True, "a\n")
    lock.unlink()
    assert await move() == ADVANCED


async def test_a_sparse_checkout_stays_sparse(repo, advance):
    repo.commit({"in/x": "1", "out/x": "1"})
    move = advance({"in/x": "2", "out/x": "2", "out/y": "2"})
    repo.git("sparse-checkout", "init", "--cone")
    repo.git("sparse-checkout", "set", "in")
    assert await move() == ADVANCED
    assert (repo.contents()["in/x"], (repo.path / "out").exists(), repo.status()) == ("2", False, [])


@pytest.fixture
def slow_move(repo, tmp_path):
    """Returns the arguments of a move that makes the file `begun`, and then waits for the file `go`."""
    old, new = (
        repo.tip(),
        repo.branch("next", {"a": "new\n", "b": "new\n", ".gitattributes": "b filter=slow\n"}),
    )
    wait = f"touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.01; done; cat"
    repo.configure({"filter.slow.smudge": wait})
    yield repo.root, "main", old, new
    (tmp_path / "go").touch()


async def assert_finishes(repo, repositories, tmp_path):
    asking = asyncio.create_task(repositories.tips(repo.root, ["refs/heads/main"], LIMITS))
    repo.git("commit", "--allow-empty", "--message", "The branch is locked", check=False)
    await asyncio.sleep(0)
    (tmp_path / "go").touch()
    assert await asking == {"refs/heads/main": repo.tip("next")}
    assert (repo.status(), repo.contents()["b"], list(repo.path.glob(".git/**/*.lock"))) == ([], "new\n", [])


async def test_neither_a_cancel_nor_a_ground_stop_cuts_the_move_short(repo, node, slow_move, tmp_path):
    moving = asyncio.create_task(node.repositories.advance(*slow_move, LIMITS))
    await eventually((tmp_path / "begun").exists)
    assert node.trees.freeze_all().count == 0
    moving.cancel()
    await asyncio.wait([moving])
    node.trees.thaw_all()
    await assert_finishes(repo, node.repositories, tmp_path)


ENGINE = """
import asyncio, os, sys
from tests.support.repository import LIMITS, local_node
from tower.protocol.home import Home
from tower.timers import Timers
async def main():
    await local_node(Home(sys.argv[1]), Timers(), os.environ).repositories.advance(*sys.argv[2:], LIMITS)
asyncio.run(main())
"""


@pytest.mark.slow
async def test_the_move_outlives_a_killed_engine_and_the_next_waits_for_it(repo, node, slow_move, tmp_path):
    arguments = ("-c", ENGINE, tmp_path / "factory.toml", *slow_move)
    engine = await asyncio.create_subprocess_exec(sys.executable, *arguments, start_new_session=True)
    await eventually((tmp_path / "begun").exists)
    os.killpg(engine.pid, 9)
    await engine.wait()
    await node.workspaces.delete_leftovers()
    await assert_finishes(repo, node.repositories, tmp_path)
