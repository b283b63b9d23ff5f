"""A worktree on a task's existing branch, into which the target is merged."""

import pytest

from tests.support.repository import LIMITS, Repository
from tower.node.workspaces.interface import ClosedWorktree, Worktree

pytestmark = pytest.mark.anyio


class Attempt(Repository):
    @classmethod
    async def open(cls, node, repo):
        base = repo.git("merge-base", "main", "task")
        worktree = Worktree("itn-2", repo.root, "task", base, True, "Title", keeps_branch=True, into="main")
        attempt = cls((await node.workspaces.open(worktree, repo.root, LIMITS)).path)
        attempt.merge = lambda: node.repositories.merge_target(worktree, "main", LIMITS)
        attempt.close = lambda: node.workspaces.close(worktree, LIMITS)
        return attempt


@pytest.fixture
async def conflicted(node, repo):
    repo.branch("task", {"a": "task\n", "image": "\0task"})
    repo.commit({"a": "main\n", "image": "\0main", "sample": "<<<<<<< in the target\n"})
    attempt = await Attempt.open(node, repo)
    assert [await attempt.merge(), await attempt.merge()] == [("a", "image")] * 2
    return attempt


async def test_a_branch_with_no_work_is_kept_for_the_next_attempt(node, repo):
    repo.git("branch", "task")
    assert await (await Attempt.open(node, repo)).close() == ClosedWorktree(True)
    assert repo.tip("task") == repo.tip()


@pytest.mark.parametrize("commits", [False, True])
async def test_editing_the_conflicted_files_is_enough(node, repo, conflicted, commits):
    (conflicted.commit if commits else conflicted.write)({"a": "both\n", "image": "\0both", "new": ""})
    assert await conflicted.close() == ClosedWorktree(True)
    found = await node.repositories.measure(repo.root, "task", "main", LIMITS)
    assert (found.base, found.files, repo.git("show", "task:a")) == (
        repo.tip(),
        ("a", "image", "new"),
        "both",
    )


async def test_a_merge_that_nobody_worked_on_is_undone(repo, conflicted):
    before = conflicted.tip()
    assert (await conflicted.close()).fault == "its conflicts with main in a, image were left unresolved"
    assert repo.tip("task") == before


async def test_conflicts_that_are_left_are_a_fault_and_are_named_again(node, repo, conflicted):
    conflicted.write({"image": "\0both"})
    assert (await conflicted.close()).fault == "its conflicts with main in a were left unresolved"
    again = await Attempt.open(node, repo)
    assert await again.merge() == ("a",)
    assert (await again.close()).fault == "its work adds conflict markers to a"


@pytest.mark.slow
@pytest.mark.parametrize("ours", ["b", "a"], ids=["cleanly", "with a conflict"])
async def test_what_the_target_changed_out_of_sight_is_not_undone(node, repo, tmp_path, ours):
    submodule = repo.add_submodule("vendor")
    repo.commit({"out/x": "1"})
    repo.branch("task", {ours: "task\n"})
    submodule.commit({"lib": "2\n"})
    repo.commit({"a": "main\n", "out/x": "2"})
    repo.git("sparse-checkout", "init", "--cone")
    repo.git("sparse-checkout", "set", "in")
    repo.add_contrary_settings()
    attempt = await Attempt.open(node, repo)
    await attempt.merge()
    assert attempt.contents()["vendor/lib"] == "2\n"
    attempt.write({ours: "done\n"})
    assert await attempt.close() == ClosedWorktree(True)
    assert (await node.repositories.measure(repo.root, "task", "main", LIMITS)).files == (ours,)
    assert not (tmp_path / "hooked").exists()
