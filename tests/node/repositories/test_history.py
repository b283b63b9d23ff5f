import os

import pytest

from tests.support.repository import LIMITS
from tower.node.repositories import patches
from tower.node.repositories.interface import CurrentBranch
from tower.node.workspaces.interface import WorkspaceError

pytestmark = pytest.mark.anyio
MISSING = "1" * 40


async def test_a_folder_is_located_with_its_branch(repo, repositories, tmp_path):
    assert await repositories.locate(f"{repo.root}/sub", LIMITS) == CurrentBranch(repo.root, "main")
    repo.git("switch", "--detach")
    assert await repositories.locate(repo.root, LIMITS) == CurrentBranch(repo.root, None)
    with pytest.raises(WorkspaceError, match="git init"):
        await repositories.locate(str(tmp_path), LIMITS)


@pytest.mark.parametrize("catching_up", ["merge --no-edit main", "rebase main"])
async def test_what_a_branch_took_from_its_target_is_not_its_change(repo, repositories, catching_up):
    repo.branch(
        "task", {"a": "1\n2\n", "b": None, "renamed": "b\n", "binary": "\0", os.fsdecode(b"\xff\n"): "x\n"}
    )
    base = repo.commit({"theirs": "1\n"})
    repo.git("switch", "task")
    repo.git(*catching_up.split())
    repo.git("switch", "main")
    repo.git("tag", "main", "main^")
    repo.commit({"later": "1\n"})
    found = await repositories.measure(repo.root, "task", "main", LIMITS)
    assert (found.base, found.tip, found.tree) == (base, repo.tip("task"), repo.tip("task^{tree}"))
    assert (found.files, found.added, found.removed) == (("a", "b", "binary", "renamed", "\ufffd\n"), 3, 1)


async def test_a_missing_branch_or_target_is_told_apart(repo, repositories):
    assert await repositories.measure(repo.root, "gone", "main", LIMITS) is None
    with pytest.raises(WorkspaceError, match="has no branch gone"):
        await repositories.measure(repo.root, "main", "gone", LIMITS)


async def test_the_patch_is_the_same_whatever_the_user_has_set(repo, repositories, monkeypatch):
    base = repo.commit({"é": "\n1\n"})
    tip = repo.commit({"a": "new\n", "é": "\n2\n"})
    repo.add_contrary_settings()
    patch = await repositories.patch(repo.root, base, tip, LIMITS)
    assert patch.text.endswith("--- a/é\n+++ b/é\n@@ -1,2 +1,2 @@\n \n-1\n+2\n")
    monkeypatch.setattr(patches, "MOST_BYTES", len(patch.text) - 5)
    cut = patches.read_patch(repo.root, base, tip, os.environ)
    assert cut.text.endswith("-a\n+new\n")
    assert (patch.is_cut, cut.is_cut) == (False, True)


async def test_only_commits_on_the_target_count_as_merged(repo, repositories):
    old = repo.commit({}, "Old\n\nTower-Task: old")
    aside = repo.branch("aside", {"a": ""})
    merged = repo.commit({}, "Amended\n\nTower-Task: new\nSigned-off-by: Operator")
    quoted = repo.commit({}, "Quoted\n\nTower-Task: quoted\n\nThat was only an example.")
    found = await repositories.reachable(repo.root, "main", [old, aside, quoted, MISSING], LIMITS)
    assert (found, await repositories.reachable(repo.root, "gone", [old], LIMITS)) == ({old, quoted}, set())
    assert await repositories.merged_tasks(repo.root, "main", [aside, quoted], LIMITS) == {"new": merged}
    assert await repositories.merged_tasks(repo.root, "main", [MISSING], LIMITS) == {
        "new": merged,
        "old": old,
    }


async def test_a_branch_is_deleted_unless_it_has_moved_or_is_in_use(repo, repositories, tmp_path):
    tips = {
        f"refs/heads/{name}": repo.branch(name, {name: ""}) for name in ("done", "moved", "used", "dropped")
    }
    repo.git("worktree", "add", tmp_path / "used", "used")
    repo.git("pack-refs", "--all")
    asked = {**tips, "refs/heads/moved": repo.tip(), "refs/heads/gone": None}
    for _ in range(2):
        await repositories.shelve(repo.root, "dropped", "refs/tower/kept", LIMITS)
        await repositories.delete(repo.root, asked, LIMITS)
    assert list(await repositories.tips(repo.root, list(asked), LIMITS)) == [
        "refs/heads/moved",
        "refs/heads/used",
    ]
    assert repo.tip("refs/tower/kept") == tips["refs/heads/dropped"]
