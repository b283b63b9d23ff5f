"""The merge queue, with real git: batches, failures, conflicts and pauses."""

import pytest

from tests.support.backlog import script
from tests.support.waiting import until

slow = pytest.mark.slow
LAST_ATTEMPT = {"attempts_used": 3}


def test_tasks_approved_together_merge_after_one_check_and_a_revert_undoes_one(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    first = queue.ready("a", title="--force $(touch x)", report="# Added a.")
    queue.ready("b")
    queue.ready("twin", {"b": "b\n"})
    shop.put("README.md", "Mine.\n")
    queue.approve("a", "b", "twin")

    twin, tip = shop.reaches("twin", "done"), shop.git("rev-parse", "main")
    assert (shop.merged(), queue.checked()) == (["--force $(touch x)", "b"], [tip])
    assert (shop.task("b")["commit"], twin["commit"], "already has" in twin["detail"]) == (tip, tip, True)
    assert shop.git("log", "-1", "--format=%an %cn%n%b", "main^") == (
        f"Operator Operator\n# Added a.\n\nTower-Task: {first}"
    )
    assert shop.git("status", "--porcelain") == "M README.md"
    assert [(each["result"], each["in_queue"]) for each in shop.details("a")["checks"]] == [("passed", True)]
    until(lambda: not queue.branches(), "the branches to go")

    revert = shop.ask("tasks.revert", id="a")["tasks"][0]["id"]
    assert shop.reaches(revert, "done")["commit"] == queue.checked()[-1]
    assert [(shop.folder / name).exists() for name in "ab"] == [False, True]


def test_the_innocent_merge_past_a_culprit_and_a_conflict(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a", {"cart": "a\n"}, title="Add the cart")
    queue.ready("clash", {"cart": "other\n"}, **LAST_ATTEMPT)
    queue.ready("bad", {"broken": "test_total failed\n", "till": "bad\n"}, **LAST_ATTEMPT)
    queue.ready("near", {"till": "near\n"})
    queue.approve("a", "clash", "bad", "near")

    shop.reaches("near", "done", flaky=False)
    assert (
        'in cart, changed by a ("Add the cart")'
        in shop.reaches("clash", "blocked", reason="conflict")["detail"]
    )
    shop.reaches("bad", "blocked", reason="verify")
    culprit = shop.details("bad")
    assert "test_total failed" in culprit["feedback"]
    assert [each["result"] for each in culprit["checks"]] == ["failed", "failed"]
    assert (shop.merged(), queue.branches()) == (["Add the cart", "near"], ["tower/bad", "tower/clash"])
    assert {each["commit"] for each in shop.events("merge_queue.advanced")} <= set(queue.checked())


@slow
def test_a_culprit_and_a_conflict_are_mended_by_another_attempt_on_the_new_tip(backlog):
    shop = backlog(
        merge="review", verify=["sh", "-c", "if [ -e a -a -e b ]; then echo both are here; exit 1; fi"]
    )
    shop.add("a", "write a", "write cart")
    shop.add("b", "on 1 write b", "on 2 mv b fixed", "on 2 cp a seen")
    shop.add("c", "on 2 cp cart marked", "on 2 sed -i s/^/x/ marked", "write cart")
    for key in "abc":
        shop.reaches(key, "review")
    shop.ask("tasks.approve", ids=list("abc"))

    assert "both are here" in shop.briefing("b", 2)
    assert "in cart, changed by a" in shop.briefing("c", 2)
    for key in "bc":
        shop.reaches(key, "review", attempts=2)
    shop.ask("tasks.approve", ids=list("bc"))
    shop.reaches("c", "done")
    assert (shop.merged(), shop.git("show", "main:seen")) == (list("abc"), "a")
    assert "<<<<<<<" in shop.git("show", "main:marked")


@slow
def test_a_check_that_fails_once_merges_as_flaky(merge_rig):
    queue = merge_rig()
    queue.ready("a")
    queue.set("flake")
    queue.approve("a")
    queue.shop.reaches("a", "done", flaky=True)
    assert [each["result"] for each in queue.shop.details("a")["checks"]] == ["failed", "passed"]


@slow
def test_a_failing_target_pauses_once_across_a_restart_until_a_task_or_the_operator_mends_it(merge_rig):
    queue = merge_rig(verify=["sh", "-c", "test -e mended || { echo not mended; exit 1; }"])
    shop = queue.shop
    queue.ready("a")
    queue.approve("a")
    assert "fails on main itself" in (why := queue.paused())
    assert "not mended" in why
    shop.restart()
    assert (queue.paused(), len(shop.events("merge_queue.paused"))) == (why, 1)
    shop.reaches("a", "merging", attempts=1)

    queue.ready("mended")
    queue.approve("mended")
    shop.reaches("a", "done")

    shop.git("rm", "mended")
    shop.git("commit", "--message=Break it")
    queue.ready("b")
    queue.approve("b")
    queue.paused()
    shop.commit({"mended": ""})
    shop.reaches("b", "done", attempts=1)
    assert len(shop.events("merge_queue.paused")) == len(shop.events("merge_queue.resumed")) == 2


@slow
def test_a_pass_from_before_an_outage_gets_no_other_task_blamed(backlog, tmp_path):
    shop = backlog(merge="auto", verify=["test", "!", "-e", str(tmp_path / "down")])
    shop.git("config", "user.useConfigOnly", "true")
    shop.git("config", "--unset", "user.email")  # holds both tasks for one batch
    for key in "ab":
        shop.add(key, f"write {key}", "report done")
        shop.reaches(key, "merging")
    (tmp_path / "down").touch()
    shop.git("config", "user.email", "operator@localhost")
    shop.ask("tasks.retry", ids=["a"])
    until(lambda: any("on main itself" in each["why"] for each in shop.events("merge_queue.paused")))
    assert "reattempt" not in {each["move"] for each in shop.events("task.moved")}


@slow
def test_a_check_that_cannot_start_pauses_until_retry(merge_rig, tmp_path):
    program = tmp_path / "installed-later"
    queue = merge_rig(verify=[str(program)])
    queue.ready("a")
    queue.approve("a")
    assert "cannot start" in queue.paused()
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    queue.shop.ask("tasks.retry", ids=["a"])
    queue.shop.reaches("a", "done", attempts=1, flaky=False)


def test_files_in_the_way_are_named_and_kept_and_the_merge_follows_once_they_are_gone(merge_rig):
    queue = merge_rig()
    queue.ready("a", {"notes.txt": "theirs\n"})
    mine = queue.shop.put("notes.txt", "mine\n")
    queue.approve("a")
    assert "notes.txt" in queue.paused()
    assert (mine.read_text(), queue.shop.merged()) == ("mine\n", [])
    mine.unlink()
    queue.shop.reaches("a", "done")
    assert (mine.read_text(), len(queue.checked())) == ("theirs\n", 1)


@slow
def test_a_missing_identity_pauses_until_there_is_one(merge_rig):
    queue = merge_rig()
    queue.shop.git("config", "user.useConfigOnly", "true")
    queue.shop.git("config", "--unset", "user.email")
    queue.ready("a")
    queue.approve("a")
    assert "user.email" in queue.paused()
    queue.shop.git("config", "user.email", "operator@localhost")
    queue.shop.reaches("a", "done")


@slow
def test_the_batch_is_built_again_when_the_target_moves_or_a_task_leaves_it(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    for key in ("kept", "dropped", "told", "changed"):
        queue.ready(key, body=script(key, "hold"))
    queue.approve_and_hold("kept", "dropped", "told", "changed")
    shop.ask("tasks.drop", ids=["dropped"])
    shop.ask("tell", id="told", text="Not like that.")
    later = queue.commit_to("tower/changed", {"unseen": ""}, shop.task("changed")["tip"])
    by_hand = shop.commit({"mine": ""})
    queue.clear("hold")

    commit = shop.reaches("kept", "done")["commit"]
    assert (shop.merged(), shop.git("rev-parse", "main^"), queue.checked()[-1]) == (["kept"], by_hand, commit)
    shop.reaches("changed", "review", reason="changed", tip=later, files=["changed", "unseen"])


@slow
def test_each_task_is_judged_by_its_own_pipeline_and_each_target_has_its_own_queue(merge_rig):
    docs = '[pipelines.docs]\nentry = "builder"\nworkspace = "per-itinerary"\nmerge = "review"\n'
    queue = merge_rig(docs)
    shop = queue.shop
    shop.git("branch", "release")
    queue.ready("code")
    queue.ready("words", pipeline="docs")
    queue.ready("backport", pipeline="docs", into="release")
    queue.set("down")
    queue.approve("code", "words", "backport")
    shop.reaches("backport", "done")
    assert "the network is down" in queue.paused()
    assert (shop.merged(), shop.merged("release")) == (["words"], ["backport"])
    assert shop.git("status", "--porcelain") == ""


@slow
def test_a_revert_is_undone_by_reverting_it_and_is_not_queued_twice(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    queue.approve("a")
    last, contents = shop.reaches("a", "done")["id"], []
    for _ in range(2):
        shop.reaches(last := shop.ask("tasks.revert", id=last)["tasks"][0]["id"], "done")
        contents.append((shop.folder / "a").exists())
    assert contents == [False, True]
    assert "already has the revert" in str(shop.refusal("tasks.revert", id="a"))


@slow
def test_a_revert_that_conflicts_is_blocked_and_flies_nothing(merge_rig):
    queue = merge_rig()
    shop = queue.shop
    queue.ready("a")
    queue.approve("a")
    shop.reaches("a", "done")
    shop.commit({"a": "built upon\n"})
    revert = shop.ask("tasks.revert", id="a")["tasks"][0]["id"]
    shop.reaches(revert, "blocked", reason="conflict", attempts=0)
