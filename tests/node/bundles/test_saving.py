"""Work on a node reaches the engine's branch, and can go on from there anywhere."""

import pytest

from tower.node.workspaces.interface import ClosedWorktree

pytestmark = pytest.mark.anyio
BRANCH = "tower/itn-1"


async def test_saving_leaves_the_worktree_alone_and_closing_brings_the_branch_home(fleet):
    home, work = fleet.repository, await fleet.open()
    work.folder.commit({"a": "2\n"}, "By the agent")
    work.folder.write({"b": "half\n", "new": "1\n"})
    work.folder.git("add", "new")

    await work.save()
    assert home.git("show", f"{BRANCH}:b", f"{BRANCH}:new") == "half\n1"
    assert work.folder.status() == [" M b", "A  new"]

    work.folder.commit({"b": "2\n"}, "Finished")
    work.folder.git("branch", "experiment")
    work.folder.git("update-ref", "refs/heads/main", "HEAD")
    assert await work.close() == ClosedWorktree(has_branch=True)
    assert home.git("log", "--format=%s, %an", f"main..{BRANCH}").splitlines() == [
        "Finished, Operator",
        "By the agent, Operator",
    ]
    assert home.git("for-each-ref", "--format=%(refname:short)").split() == ["main", BRANCH]
    assert fleet.clone.git("for-each-ref", "--format=%(refname)").split() == [
        "refs/heads/main",
        "refs/tower/received",
    ]
    assert not work.folder.path.exists()
    assert await work.node.workspaces.held() == []
    assert await work.close() == ClosedWorktree(has_branch=True), "a repeat gives the same"
