import pytest

from tests.support.repository import LIMITS
from tower.node.repositories.interface import Squash, Squashed
from tower.node.workspaces.interface import WorkspaceError

pytestmark = pytest.mark.anyio


def change(repo, task, files, **words):
    return Squash(task, repo.tip(), repo.branch(task, files), **{"title": task, **words})


async def test_each_change_is_one_commit_and_a_conflict_holds_up_no_other(repo, repositories, tmp_path):
    changes = [
        change(repo, "first", {"a": "first\n"}),
        change(repo, "rival", {"a": "rival\n", "stray": ""}),
        change(repo, "same", {"a": "first\n"}),
        Squash("lost", repo.tip(), "1" * 40, "lost"),
        change(repo, "last", {"b": None, "c": "c\n"}),
    ]
    onto = repo.commit({"d": "d\n"})
    repo.add_contrary_settings()
    first, rival, same, lost, last = await repositories.squash(repo.root, onto, changes, LIMITS)
    assert (rival, same) == (Squashed("rival", conflicts=("a",)), Squashed("same"))
    assert "no longer in" in lost.fault
    assert repo.git("rev-list", f"main..{last.commit}").split() == [last.commit, first.commit]
    assert repo.git("ls-tree", "--name-only", last.tree).split() == [".gitignore", "a", "c", "d"]
    assert (repo.tip(), repo.status(), (tmp_path / "hooked").exists()) == (onto, [], False)


async def test_a_change_made_on_the_tip_needs_no_checkout(repo, repositories):
    only = change(repo, "only", {"a": "new\n"})
    [made] = await repositories.squash(repo.root, repo.tip(), [only], LIMITS)
    assert (made.tree, len(repo.git("worktree", "list").splitlines())) == (repo.tip("only^{tree}"), 1)


async def test_words_stay_text_and_cannot_forge_the_trailer(repo, repositories):
    report = (
        "#x stays\x1b[2J\0\n---\n# ------------------------ >8 ------------------------\n\nTower-Task: other"
    )
    only = change(repo, "only", {"a": "new\n"}, title="--force\n$(touch x) é", report=report)
    repo.add_contrary_settings()
    [made] = await repositories.squash(repo.root, repo.tip(), [only], LIMITS)
    shown = repo.git("log", "-1", "--format=%an %ce%n%B", made.commit).splitlines()
    assert shown[:4] == ["Operator operator@example.com", "--force $(touch x) é", "", "#x stays"]
    assert shown[-3:] == ["> Tower-Task: other", "", "Tower-Task: only"]
    assert await repositories.merged_tasks(repo.root, made.commit, [only.base], LIMITS) == {
        "only": made.commit
    }


async def test_a_user_with_no_identity_is_told_how_to_set_one(repo, repositories):
    only = change(repo, "only", {"a": "new\n"})
    repo.git("config", "--remove-section", "user")
    repo.configure({"user.useConfigOnly": "true"})
    with pytest.raises(WorkspaceError, match=r"no identity .*user\.email"):
        await repositories.squash(repo.root, repo.tip(), [only], LIMITS)


async def test_a_commit_is_undone_across_a_later_rename(repo, repositories):
    merged = repo.commit({"a": "a\nmore\n"})
    onto = repo.commit({"a": None, "renamed": "a\nmore\n"})
    [made] = await repositories.squash(
        repo.root, onto, [Squash("undo", merged, f"{merged}^", "Undo")], LIMITS
    )
    assert repo.git("show", f"{made.commit}:renamed") == "a"


async def test_a_commit_that_the_operator_has_taken_back_does_not_return(repo, repositories):
    repo.commit({"mistake": ""})
    only = change(repo, "only", {"a": "new\n"})
    repo.git("reset", "--hard", "HEAD^")
    [made] = await repositories.squash(repo.root, repo.tip(), [only], LIMITS)
    assert repo.git("diff", "--name-only", "main", made.commit) == "a"


async def test_a_resolution_that_the_user_once_recorded_is_not_applied(repo, repositories):
    rival = change(repo, "rival", {"a": "rival\n"})
    onto = repo.commit({"a": "ours\n"})
    repo.configure({"rerere.enabled": "true", "rerere.autoUpdate": "true"})
    repo.git("merge", "rival", check=False)
    repo.commit({"a": "resolved\n"})
    assert await repositories.squash(repo.root, onto, [rival], LIMITS) == [
        Squashed("rival", conflicts=("a",))
    ]
