"""Which waiting task starts, and when none does."""

import pytest

from tests.support.waiting import until
from tower.cli import reach
from tower.protocol.task_requests import AddTask


def started(shop):
    keys = {task["id"]: task["key"] for task in shop.tasks()}
    return [keys[event["task"]] for event in shop.events("task.moved") if event["move"] == "start"]


def at_rest(shop):
    until(lambda: shop.board("summary")["at_rest"], "nothing to move")
    return [task["state"] for task in sorted(shop.tasks(), key=lambda task: task["added_at"])]


def test_tasks_start_by_priority_then_age_once_their_dependencies_are_done(backlog):
    shop = backlog(workspace="shared", max_tasks=1)
    shop.add("first", "hold")
    shop.briefing("first")
    shop.add("old")
    shop.add("new")
    shop.add("urgent", priority=5)
    shop.add("later", priority=9, after=["old"])
    assert started(shop) == ["first"]
    shop.release("first")
    assert at_rest(shop) == ["done"] * 5
    assert started(shop) == ["first", "urgent", "old", "later", "new"]


def test_a_blocked_dependency_is_waited_for_and_a_dropped_one_blocks(backlog):
    shop = backlog(workspace="shared")
    shop.add("mended", "on 1 exit 1")
    shop.add("hopeless", "exit 1")
    shop.add("patient", after=["mended"])
    shop.add("orphan", after=["hopeless"])
    assert at_rest(shop) == ["blocked", "blocked", "waiting", "waiting"]
    shop.ask("tasks.retry", ids=["mended"])
    shop.ask("tasks.drop", ids=["hopeless"])
    assert at_rest(shop) == ["done", "dropped", "done", "blocked"]
    assert "hopeless" in shop.reaches("orphan", "blocked", reason="dependency")["detail"]
    shop.ask("tasks.edit", id="orphan", after=[])
    shop.reaches("orphan", "done")


def test_a_spent_reserve_holds_the_backlog_until_its_window_moves(backlog):
    shop = backlog(
        "[reserve]\nfuel_usd = 1.0\nwindow_hours = 1",
        workspace="shared",
        max_tasks=1,
        builder={"runner": "puppet"},
    )
    shop.add("dear")
    shop.add("next")
    run = shop.puppet("builder")
    run.spend(1.0)
    until(lambda: shop.events("itinerary.dry"), "the reserve to be spent")
    shop.ask("cancel", id=shop.task("dear")["id"])
    assert at_rest(shop) == ["blocked", "waiting"]
    assert "reserve" in shop.task("next")["detail"]
    shop.pass_time(2 * 3600)
    shop.reaches("next", "working", detail=None)


def test_a_missing_variable_blocks_no_task(backlog):
    shop = backlog(workspace="shared", builder={"env_from": ["NO_SUCH_VARIABLE"]})
    shop.add("a")
    shop.add("b")
    assert at_rest(shop) == ["waiting", "waiting"]
    assert "NO_SUCH_VARIABLE" in shop.task("a")["detail"]


@pytest.mark.slow
def test_a_runner_that_always_fails_holds_the_backlog_until_a_retry(backlog):
    shop = backlog(workspace="shared", max_tasks=1)
    for number in range(7):
        shop.add(f"t{number}", "test -e fixed || exit 1")
    assert at_rest(shop) == ["blocked"] * 5 + ["waiting"] * 2
    assert "5 attempts in a row" in shop.task("t5")["detail"]
    shop.put("fixed", "")
    shop.ask("tasks.retry", ids=["t0"])
    assert at_rest(shop) == ["done", *["blocked"] * 4, "done", "done"]


@pytest.mark.slow
def test_a_target_that_fails_its_own_check_holds_the_backlog_until_it_moves(backlog):
    shop = backlog(max_tasks=1, merge="review", verify=["test", "-e", "fixed"])
    for key in "abc":
        shop.add(key, f"write {key}")
    assert at_rest(shop) == ["blocked", "waiting", "waiting"]
    assert [task["attempts"] for task in shop.tasks()] == [3, 1, 0]
    assert "`test -e fixed` fails on main itself" in shop.task("b")["detail"]
    shop.commit({"fixed": ""})
    shop.reaches("b", "review", attempts=2)
    shop.reaches("c", "review", attempts=1)


@pytest.mark.slow
def test_tasks_that_fail_together_on_a_failing_target_keep_their_attempts(backlog):
    shop = backlog(merge="review", verify=["false"])
    for key in "abcd":
        shop.add(key, f"write {key}", "hold all")
    for key in "abcd":
        shop.briefing(key)
    shop.release("all")
    assert at_rest(shop).count("waiting") >= 3
    assert sorted(task["attempts"] for task in shop.tasks())[:3] == [1, 1, 1]


@pytest.mark.slow
def test_a_higher_priority_may_mend_a_failing_target_and_the_rest_wait_for_its_merge(backlog):
    shop = backlog(max_tasks=1, merge="review", verify=["test", "-e", "fixed"])
    for key in "abc":
        shop.add(key, f"write {key}")
    assert at_rest(shop) == ["blocked", "waiting", "waiting"]
    shop.add("fix", "on 1 write other", "on 2 write fixed", priority=1)
    assert at_rest(shop) == ["blocked", "waiting", "waiting", "review"]
    shop.ask("tasks.approve", ids=["fix"])
    shop.reaches("b", "review", attempts=2)


@pytest.mark.slow
def test_tasks_that_fail_on_a_sound_target_hold_up_no_other(backlog):
    shop = backlog(max_tasks=1, merge="review", verify=["test", "!", "-e", "broken"])
    for key, file in (("a", "broken"), ("b", "broken"), ("c", "sound")):
        shop.add(key, f"write {file}")
    assert at_rest(shop) == ["blocked", "blocked", "review"]


@pytest.mark.slow
def test_tasks_wait_for_a_pipeline_that_has_left_the_factory(backlog):
    shop = backlog(max_tasks=1, merge="review", verify=["true"])
    shop.add("begun", "write a", "hold")
    shop.add("fresh", "write b")
    shop.briefing("begun")
    factory = shop.file.read_text()
    shop.file.write_text(factory.replace("pipelines.build", "pipelines.other"))
    shop.ask("reload")
    shop.release("begun")
    assert at_rest(shop) == ["working", "waiting"]
    assert all("no pipeline build" in task["detail"] for task in shop.tasks())
    shop.file.write_text(factory)
    shop.ask("reload")
    assert at_rest(shop) == ["review", "review"]
    assert started(shop) == ["begun", "fresh"]


@pytest.mark.slow
def test_tower_run_leaves_the_backlog_waiting(idle_backlog):
    shop = idle_backlog(workspace="shared")
    reach.change(shop.home, AddTask(title="Later", key="later"))
    shop.cli("run", "build", "Now")
    assert shop.task("later")["state"] == "waiting"


def test_a_missing_cli_blocks_no_task(backlog):
    absent = '[runners.absent]\ncli = "claude"\nprogram = "/no/such/claude"'
    shop = backlog(absent, workspace="shared", builder={"runner": "absent"})
    shop.add("a")
    shop.add("b")
    assert at_rest(shop) == ["waiting", "waiting"]
    assert "/no/such/claude" in shop.task("a")["detail"]


def test_tasks_wait_out_a_paused_runner_and_keep_the_engine(backlog):
    shop = backlog(workspace="shared")
    shop.inside(lambda: shop.engine.context.store.set("paused_runners", {"builder": shop.clock.now() + 600}))
    shop.restart().add("a")
    shop.reaches("a", "waiting", detail="the runner builder is paused. Its model service is limiting it.")
    assert not shop.board("summary")["at_rest"]
    shop.pass_time(600)
    shop.reaches("a", "done", attempts=1)


def test_a_spent_reserve_is_listed_once_whether_or_not_it_holds_a_run(backlog):
    shop = backlog("[reserve]\nfuel_usd = 1.0", max_tasks=2, builder={"runner": "puppet"})
    shop.add("dear")
    shop.puppet("builder").spend(1.0)
    until(lambda: shop.events("itinerary.dry"), "the reserve to be spent")
    shop.add("next")
    until(lambda: shop.task("next")["detail"], "the pipeline to be held")
    assert shop.board("summary")["stuck"] == []
    shop.ask("cancel", id=shop.task("dear")["id"])
    (why,) = until(lambda: shop.board("summary")["stuck"])
    assert "spent its reserve" in why
