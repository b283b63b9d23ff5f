"""Merging through crashes, a Ground Stop and the operator's own git; and what a merge must not smuggle in."""

import asyncio
import threading

import pytest

from tests.support.waiting import until
from tower.cli import reach
from tower.protocol.task_requests import DropTasks
from tower.rules.tasks.records import Reason, TaskState

slow = pytest.mark.slow


def stall(shop, request, *, after):
    """Makes the engine hang before or after a request to its node. Returns an event that is set when it does."""
    repositories, reached = shop.engine.context.node.repositories, threading.Event()
    real = getattr(repositories, request)

    async def stalled(*arguments):
        if after:
            await real(*arguments)
        reached.set()
        await asyncio.Event().wait()

    setattr(repositories, request, stalled)
    return reached


def count_calls(shop, request):
    repositories, calls = shop.engine.context.node.repositories, []
    real = getattr(repositories, request)
    setattr(repositories, request, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


@pytest.mark.parametrize(
    ("step", "after"),
    [
        pytest.param("squash", True, marks=slow),
        pytest.param("advance", False, marks=slow),
        ("advance", True),
        pytest.param("delete", True, marks=slow),
    ],
)
def test_after_a_crash_each_task_is_merged_once_and_checked_once(merge_rig, step, after):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    queue.ready("b")
    reached = stall(shop, step, after=after)
    queue.approve("a", "b")
    until(reached.is_set)
    shop.restart()
    commit = shop.reaches("b", "done", attempts=1)["commit"]
    assert (shop.merged(), queue.checked(), queue.branches()) == (["a", "b"], [commit], [])
    assert (shop.task("a")["commit"], shop.git("status", "--porcelain")) == (
        shop.git("rev-parse", "main^"),
        "",
    )


@slow
def test_a_merge_that_the_operator_rewrote_after_a_crash_is_known_by_its_trailer(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    reached = stall(shop, "advance", after=True)
    queue.approve("a")
    until(reached.is_set)
    shop.vanish()
    shop.put("a", "reworked\n")
    shop.git("commit", "--all", "--amend", "--no-edit")
    shop.start().reaches("a", "done", commit=shop.git("rev-parse", "main"))


@slow
def test_a_task_that_is_dropped_after_its_intent_is_stored_stays_out(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    queue.ready("b")
    reached = stall(shop, "advance", after=False)
    queue.approve("a", "b")
    until(reached.is_set)
    shop.vanish()
    reach.change(shop.home, DropTasks(ids=["a"]))
    shop.start().reaches("b", "done")
    assert (shop.merged(), shop.task("a")["state"]) == (["b"], "dropped")


@slow
def test_a_merged_task_is_done_though_its_branch_cannot_be_deleted(merge_rig):
    queue = merge_rig()
    queue.ready("a")
    queue.shop.put(".git/refs/heads/tower/a.lock", "")
    queue.approve("a")
    queue.shop.reaches("a", "done")
    assert (queue.branches(), queue.shop.events("merge_queue.paused")) == (["tower/a"], [])


@slow
def test_nothing_merges_under_a_ground_stop(merge_rig):
    queue = merge_rig(verify=None)
    shop = queue.shop
    shop.ask("ground_stop.engage")
    queue.ready("a", state=TaskState.MERGING)
    shop.restart()
    assert not shop.inside(lambda: shop.engine.merge_queues.is_busy)
    assert (shop.task("a")["state"], shop.merged()) == ("merging", [])
    shop.ask("ground_stop.release")
    shop.reaches("a", "done")


def test_what_the_operator_did_to_branches_while_no_engine_ran_is_found_at_start_up(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    for key in ("merged", "squashed", "picked", "deleted", "untouched"):
        queue.ready(key)
    queue.ready("blocked", state=TaskState.BLOCKED, reason=Reason.AGENT)
    shop.vanish()
    shop.git("merge", "--no-ff", "--no-edit", "tower/merged", "tower/blocked")
    shop.git("cherry-pick", "tower/squashed", "tower/picked")
    shop.git("branch", "-D", "tower/squashed", "tower/deleted")
    shop.start()

    until(lambda: not shop.inside(shop.engine.merge_queues.is_catching_up))
    assert "git branch tower/deleted" in shop.reaches("deleted", "blocked", reason="merge")["detail"]
    states = {each["key"]: each["state"] for each in shop.tasks() if each["key"] != "deleted"}
    assert states == dict.fromkeys(("merged", "squashed", "picked", "blocked"), "done") | {
        "untouched": "review"
    }
    assert (queue.branches(), queue.checked()) == (["tower/untouched"], [])

    shop.git("branch", "tower/deleted", shop.task("deleted")["tip"])
    assert shop.ask("tasks.retry", ids=["deleted"])["tasks"][0]["state"] == "review"


@slow
def test_a_squash_by_hand_is_noticed_without_trying_tasks_whose_files_it_left_alone(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    for key, files in {"other": None, "rival": {"a": "rival\n"}, "a": None}.items():
        queue.ready(key, files)
    squashes = count_calls(shop, "squash")
    shop.git("merge", "--squash", "tower/a")
    shop.git("commit", "--message=Squashed")
    shop.reaches("a", "done")
    assert (len(squashes), shop.task("rival")["state"]) == (2, "review")


@slow
@pytest.mark.parametrize("restarts", [False, True])
def test_a_task_that_is_merged_by_hand_before_its_next_attempt_is_not_flown(merge_rig, restarts):
    queue = merge_rig()
    shop = queue.shop
    shop.ask("ground_stop.engage")
    queue.ready("a", state=TaskState.WAITING)
    shop.git("merge", "--no-ff", "--no-edit", "tower/a")
    if restarts:
        shop.restart()
    shop.ask("ground_stop.release")
    shop.reaches("a", "done", attempts=1)


@slow
def test_an_idle_engine_runs_no_git_until_a_branch_is_merged_by_hand_and_can_revert_that(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    queue.commit_to("tower/a", {"more": ""}, "refs/heads/tower/a^0")
    shop.reaches("a", "review", files=["a", "more"])
    looks, asked = count_calls(shop, "ref_stamp"), count_calls(shop, "tips")
    until(lambda: shop.hurry(1) or len(looks) > 3)
    assert len(asked) <= 1

    shop.git("merge", "--ff-only", "tower/a")
    shop.reaches("a", "done", commit=shop.git("rev-parse", "main"))
    shop.reaches(shop.ask("tasks.revert", id="a")["tasks"][0]["id"], "done")
    assert shop.git("diff", "main~3", "main") == ""


@slow
@pytest.mark.parametrize("rewrite", ["reset --hard HEAD^", "commit --amend --no-edit"])
def test_what_the_operator_takes_off_the_target_does_not_come_back_with_a_task(backlog, rewrite):
    shop = backlog(merge="review")
    shop.commit({"secret": "oops\n", "kept": ""})
    shop.add("flying", "write flying", "hold")
    shop.add("told", "write told $attempt", "on 2 test ! -e secret || exit 1")
    shop.add("unresolved", "on 1 write secret", "on 3 rm secret", "on 3 write unresolved")
    for key in ("told", "unresolved"):
        shop.reaches(key, "review")
    shop.briefing("flying")
    shop.git("rm", "secret")
    shop.git(*rewrite.split())

    shop.release("flying")
    for key in ("told", "unresolved"):
        shop.ask("tell", id=key, text="Again.")
    shop.reaches("unresolved", "blocked", reason="conflict", files=["secret"])
    shop.ask("tasks.retry", ids=["unresolved"])
    for key in (keys := ["flying", "told", "unresolved"]):
        assert shop.reaches(key, "review")["files"] == [key]
    shop.ask("tasks.approve", ids=keys)
    shop.reaches("unresolved", "done")
    assert (shop.merged(), (shop.folder / "secret").exists()) == (keys, False)


@slow
def test_a_merged_change_to_the_factory_waits_for_approval(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    grab = '[[taint.allow]]\ntool = "web"\nup_to = "private"\n'
    queue.ready("grab", {"factory.toml": shop.file.read_text() + grab})
    queue.approve("grab")
    shop.reaches("grab", "done")
    assert "allow rule added" in " ".join(until(lambda: shop.board("factory")["waiting_change"]))
    assert shop.restart().board("factory")["waiting_change"]


@slow
def test_a_label_follows_the_merge_into_the_checkout_and_into_later_worktrees(backlog):
    toml = '[agents.reader]\nentry = true\n[taint]\nprivate = ["ledger"]\n'
    verify = ["sh", "-c", "if [ -e broken ]; then cat total; exit 1; fi"]
    options = {"builder": {"runner": "puppet"}, "files": {"ledger": "takings\n"}}
    shop = backlog(toml, merge="review", verify=verify, **options)
    shop.commit({"total": "none\n\n\n\n\nend\n"})
    key = shop.add("sum")
    builder = shop.puppet("builder")
    builder.read("ledger")
    builder.edit("total", "we took 1200\n\n\n\n\nend\n")
    builder.exit()
    shop.reaches(key, "review")
    shop.commit({"total": "none\n\n\n\n\nthe end\n"})
    shop.ask("tasks.approve", ids=[key])
    shop.reaches(key, "done")

    reader = shop.fly("reader")
    reader.read("total")
    shop.add("later")
    later = shop.puppet("builder")
    later.read("README.md")
    assert (reader.label, later.label) == ("private", "internal")
    later.read("total")
    assert later.label == "private"
    assert f"{key} merged total" in shop.ask("run", id=later.id)["trail"]
    later.exit()
    [attempt] = shop.reaches("later", "blocked")["itineraries"]
    assert shop.inside(lambda: shop.engine.context.store.labelled_by(attempt)) == []

    shop.add("breaks")
    breaker = shop.puppet("builder")
    breaker.edit("broken", "")
    breaker.exit()
    told = shop.puppet("builder")
    assert ("we took 1200" in told.stdin, told.label) == (True, "private")
