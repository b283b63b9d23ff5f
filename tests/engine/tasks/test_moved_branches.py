"""Branches that the operator moves onto the target before Tower has measured them."""

import pytest

from tower.cli import reach
from tower.protocol.task_requests import ApproveTasks

pytestmark = pytest.mark.slow


def test_a_branch_that_is_rebased_and_merged_is_done_but_one_that_is_reset_is_not(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("rebased", {"cart": "theirs\n"})
    queue.ready("reset")
    queue.ready("conflicting", {"cart": "another\n"})
    shop.vanish()
    shop.commit({"cart": "mine\n"})
    shop.git("rebase", "--strategy-option=theirs", "main", "tower/rebased")
    shop.git("switch", "main")
    shop.git("merge", "tower/rebased")
    for key in ("reset", "conflicting"):
        shop.git("branch", "--force", f"tower/{key}", "main")
    shop.start().reaches("rebased", "done", commit=shop.git("rev-parse", "main"))
    for key in ("reset", "conflicting"):
        shop.reaches(key, "review", reason="changed", files=[])


def test_a_hand_merge_is_reverted_only_if_tower_has_seen_all_its_commits(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("extended")
    queue.ready("rebased")
    shop.vanish()
    queue.commit_to("tower/extended", {"more": ""}, "refs/heads/tower/extended^0")
    shop.git("merge", "tower/extended")
    shop.git("rebase", "main", "tower/rebased")
    shop.git("switch", "main")
    shop.git("merge", "tower/rebased")
    shop.start().reaches("extended", "done")
    shop.reaches("rebased", "done")
    assert "`git revert`" in str(shop.refusal("tasks.revert", id="extended"))
    shop.reaches(shop.ask("tasks.revert", id="rebased")["tasks"][0]["id"], "done")
    assert shop.git("diff", "main~2", "main") == ""


def test_approving_a_task_that_is_already_merged_by_hand_keeps_its_change(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    shop.vanish()
    queue.commit_to("tower/a", {"more": ""}, "refs/heads/tower/a^0")
    shop.git("merge", "tower/a")
    reach.change(shop.home, ApproveTasks(ids=["a"]))
    shop.start().reaches("a", "done", files=["a"])
