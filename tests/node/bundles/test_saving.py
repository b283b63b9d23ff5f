"""Work on a node reaches the engine's branch, and can go on from there anywhere."""

import pytest

from tests.support.repository import LIMITS, Repository
from tower.node.workspaces.interface import ClosedWorktree, WorkspaceError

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
    assert await fleet.held("a") == []
    assert await work.close() == ClosedWorktree(has_branch=True), "a repeat gives the same"


async def test_work_that_is_undone_leaves_no_branch(fleet):
    work = await fleet.open()
    work.folder.write({"new": "1\n"})
    await work.save()
    work.folder.write({"new": None})
    assert await work.close() == ClosedWorktree(has_branch=False)
    assert fleet.repository.git("branch", "--list", BRANCH) == ""


@pytest.mark.slow
async def test_work_goes_on_elsewhere_and_only_what_was_unsaved_is_set_aside(fleet):
    home, first = fleet.repository, await fleet.open()
    first.folder.write({"a": "saved\n"})
    await first.save()
    first.folder.write({"b": "unsaved\n"})

    second = await first.move_to("b")
    assert second.opened.is_new
    assert second.folder.contents() == {"a": "saved\n", "b": "1\n"}
    second.folder.write({"c": "later\n"})
    await second.save()
    tip = home.tip(BRANCH)

    assert await fleet.held("a") == ["itn-1"]
    assert await first.set_aside()
    assert await first.set_aside(), "a repeat gives the same"
    assert home.git("show", "aside:b") == "unsaved"
    assert home.tip(BRANCH) == tip
    assert not first.folder.path.exists()

    assert await fleet.home.workspaces.close(second.worktree, LIMITS) == ClosedWorktree(has_branch=True)
    home.git("branch", "--delete", "--force", BRANCH, "aside")
    assert not await second.set_aside()
    assert home.git("branch", "--format=%(refname:short)") == "main"
    assert await fleet.held("b") == []


@pytest.mark.slow
async def test_new_work_starts_from_what_an_open_worktree_holds_without_its_copied_files(fleet):
    work, root = await fleet.open(), fleet.repository.root
    fleet.clone.write({".env": "KEY=1\n"})
    fleet.repository.write({".env.home": "KEY=2\n"})
    workspaces = work.node.workspaces
    assert await workspaces.copy_files(root, work.opened.path, [".env*"], LIMITS, keep_out=True) == [".env"]
    work.folder.commit({"a": "2\n"})
    work.folder.write({"b": "2\n"})

    start = await workspaces.starting_point(root, work.worktree, ["HEAD"], LIMITS)
    await fleet.add("b")
    spawned = await fleet.open("itn-2", node="b", base=start.commit)
    assert spawned.folder.contents() == {"a": "2\n", "b": "2\n"}
    assert fleet.repository.git("log", "--all", "--format=%s", "--", ".env") == ""


@pytest.mark.slow
async def test_a_conflicted_merge_of_the_target_is_saved_once_it_has_been_worked_on(fleet):
    home = fleet.repository
    home.branch(BRANCH, {"a": "task\n"})
    first = await fleet.open(keeps_branch=True)
    target = home.commit({"a": "target\n"})
    assert await first.node.repositories.merge_target(first.worktree, "main", LIMITS) == ("a",)

    await first.save()
    assert home.git("show", f"{BRANCH}:a") == "task", "conflicts that nobody has worked on are not saved"
    first.folder.write({"a": "both\n"})
    await first.save()

    second = await first.move_to("b")
    assert second.folder.contents()["a"] == "both\n"
    assert await second.close() == ClosedWorktree(has_branch=True)
    measured = await second.node.repositories.measure(home.root, BRANCH, "main", LIMITS)
    assert (measured.base, measured.files) == (target, ("a",))


@pytest.mark.slow
@pytest.mark.parametrize(("commits", "cause"), [(True, "other commits"), (False, "is checked out in")])
async def test_a_branch_that_the_operator_is_using_is_not_moved(fleet, commits, cause):
    home, work = fleet.repository, await fleet.open()
    work.folder.commit({"a": "agent\n"})
    home.git("switch", "--quiet", BRANCH)
    tip = home.commit({"b": "operator\n"}) if commits else home.tip()
    await work.open()

    closed = await work.close()
    assert cause in closed.fault
    assert "its work is on tower/unsaved/itn-1" in closed.fault
    assert (home.tip(BRANCH), home.status()) == (tip, [])
    assert home.git("show", "tower/unsaved/itn-1:a") == "agent"
    assert home.git("log", "--format=%an", "main..tower/unsaved/itn-1") == "Operator"


@pytest.mark.slow
async def test_work_that_no_commit_can_hold_stays_on_its_node(fleet):
    work = await fleet.open()
    Repository.create(work.folder.path / "inner", {"lib": "1\n"})
    closed = await work.close()
    assert closed.fault.startswith("on the node a, its work could not be committed")
    with pytest.raises(WorkspaceError, match="another repository"):
        await work.set_aside()
    assert (work.folder.path / "inner/lib").exists()


async def test_a_restarted_node_does_not_take_the_target_for_an_agents_branch(fleet):
    work = await fleet.open()
    await fleet.wires["a"].restart()
    await work.node.workspaces.index_state(work.opened.path, None, LIMITS, wait=False)
    await fleet.wires["a"].served.worktrees.abandon(work.worktree, LIMITS)
    assert fleet.clone.git("branch", "--format=%(refname)", "--list", "main", BRANCH) == "refs/heads/main"
