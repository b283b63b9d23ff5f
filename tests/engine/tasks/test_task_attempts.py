"""From the start of an attempt to its task's next state."""

import json

import pytest

from tests.support.backlog import script
from tests.support.waiting import until

CHECK = ["sh", "-c", "touch checked; test ! -e broken || { echo the cart is broken; exit 1; }"]


def only_task(shop):
    [task] = shop.tasks()
    return task["id"]


def test_a_failed_check_starts_another_attempt_on_the_same_branch(backlog):
    shop = backlog(merge="review", verify=CHECK)
    shop.add(
        "cart", "on 1 write cart.py", "on 1 write broken", "on 2 rm broken", "spend 0.25", title="A cart"
    )
    task = shop.reaches("cart", "review", attempts=2, files=["cart.py"], added=1, removed=0, spent_usd=0.5)
    assert shop.git("show", f"{task['branch']}:cart.py") == "cart"
    assert shop.git("branch", "--list", "tower/*").split() == [task["branch"]]
    told = shop.briefing("cart", 2)
    assert "A cart" in told
    assert "the cart is broken\n" in told.partition("Feedback from Tower")[2]
    assert [check["result"] for check in shop.details("cart")["checks"]] == ["failed", "passed"]


@pytest.mark.slow
def test_each_way_to_fail_blocks_the_task_with_its_reason(backlog):
    shop = backlog(merge="review", verify=CHECK, max_attempts=2)
    shop.add("says", "write a", "report blocked 'I need a key'")
    shop.add("dies", "write b", "exit 1")
    shop.add("idle")
    shop.add("marks", "write c '<<<<<<< ours'")
    shop.add("lies", "write broken")
    assert "I need a key" in shop.reaches("says", "blocked", reason="agent", report="I need a key")["detail"]
    shop.reaches("dies", "blocked", reason="run_failed", files=["b"], attempts=1)
    shop.reaches("idle", "blocked", reason="no_change", branch=None)
    shop.reaches("marks", "blocked", reason="conflict")
    shop.reaches("lies", "blocked", reason="verify", attempts=2)
    shop.commit({"news.txt": "new\n"})
    shop.ask("tell", id="lies", text="Delete it.\ndo: rm broken; cp news.txt copy.txt")
    shop.reaches("lies", "review", attempts=3, files=["copy.txt"])
    first, checked, told = (each["cause"] for each in shop.details("lies")["attempts"])
    assert (first, checked.endswith("failed: the cart is broken")) == (None, True)
    assert told.startswith("the operator said: Delete it.")
    assert f"  Why: {told[:30]}" in shop.cli("tasks", "show", "lies").stdout


def test_a_check_that_cannot_start_bills_no_more_attempts_even_when_it_is_retried(backlog, tmp_path):
    shop = backlog(verify=[str(check := tmp_path / "check")])
    shop.add("cart", "write cart.py")
    assert str(check) in shop.reaches("cart", "blocked", reason="verify", attempts=1)["detail"]
    check.write_text("#!/bin/sh\ntest -e cart.py\n")
    check.chmod(0o755)
    shop.ask("tasks.retry", ids=["cart"])
    assert shop.reaches("cart", "done")["attempts"] == 1
    assert [each["result"] for each in shop.details("cart")["checks"]] == ["not_started", "passed"]


@pytest.mark.slow
def test_output_above_the_entry_agents_clearance_is_not_shown_to_it(backlog):
    shop = backlog(
        verify=["sh", "-c", "cat .env; false"],
        copy=[".env"],
        max_attempts=2,
        builder={"clearance": "internal"},
        files={".gitignore": ".env\n", ".env": "PASSWORD=swordfish\n"},
    )
    shop.add("cart", "write cart.py")
    shop.reaches("cart", "blocked", taint="private")
    assert "swordfish" in shop.details("cart")["checks"][0]["output"]
    assert "swordfish" not in shop.briefing("cart", 2)
    assert "above your clearance" in shop.briefing("cart", 2)


@pytest.mark.slow
def test_the_report_of_an_attempt_that_failed_does_not_describe_a_later_one(backlog):
    shop = backlog(merge="review")
    shop.add("cart", "on 1 report blocked 'I need a key'", "on 2 write cart.py")
    shop.reaches("cart", "blocked", report="I need a key")
    shop.ask("tasks.retry", ids=["cart"])
    assert shop.reaches("cart", "review")["report"] is None


@pytest.mark.slow
def test_auto_holds_a_change_to_a_link_that_leads_to_a_prompt(idle_backlog):
    shop = idle_backlog(
        merge="auto",
        verify=["true"],
        builder={"prompt_file": "builder.md"},
        files={"prompts/rules.md": "Go."},
    )
    (shop.folder / "prompts/builder.md").symlink_to("rules.md")
    shop.git("add", "prompts")
    shop.git("commit", "--quiet", "--message=Link the prompt")
    shop.start().add("cart", "rm prompts/builder.md", "write prompts/builder.md", "report done")
    until(lambda: shop.task("cart")["state"] in ("review", "done"), "the task to pass")
    assert shop.task("cart")["reason"] == "protected"


@pytest.mark.slow
def test_auto_holds_doubtful_work_for_review(backlog):
    shop = backlog(merge="auto", verify=["true"], protected=["*.sql"])
    shop.add("silent", "write a")
    shop.add("schema", "write db/1.sql", "report done")
    shop.add("factory", "echo '# more' >> factory.toml", "report done")
    shop.add("good", "write b", "report done")
    shop.add("doubt", "write c", "report done", """call report '{"summary": "I reject it"}'""")
    shop.reaches("doubt", "review", reason="no_outcome")
    shop.reaches("silent", "review", reason="no_outcome")
    shop.reaches("schema", "review", reason="protected")
    shop.reaches("factory", "review", reason="protected")
    until(lambda: shop.task("good")["state"] in ("merging", "done"), "good to be queued")


@pytest.mark.slow
def test_a_later_attempt_keeps_the_label_and_the_denials_of_an_earlier_one(backlog):
    shop = backlog(merge="auto", verify=["true"], builder={"runner": "puppet"}, files={"key.pem": "secret"})
    shop.add("cart")
    first = shop.puppet("builder")
    first.read("key.pem")
    assert not first.gate("edit", path=str(shop.file))["allowed"]
    first.exit(1)
    shop.reaches("cart", "blocked", taint="private")
    shop.ask("tell", id="cart", text="Again")
    second = shop.puppet("builder")
    second.sh("touch cart.py")
    second.call("report", outcome="done", summary="Done")
    second.exit()
    assert "denied" in shop.reaches("cart", "review", reason="private")["detail"]
    assert [run["taint"] for run in shop.runs()] == ["private", "private"]


@pytest.mark.slow
def test_the_first_attempt_starts_from_the_branch_that_was_checked_out_when_it_was_added(backlog):
    shop = backlog(merge="review")
    shop.ask("ground_stop.engage")
    shop.add("cart", "cp news.txt copy.txt")
    shop.commit({"news.txt": "new\n"})
    shop.git("checkout", "--quiet", "-b", "other", "HEAD^")
    assert shop.task("cart")["state"] == "waiting"
    shop.ask("ground_stop.release")
    shop.reaches("cart", "review", into="main", files=["copy.txt"])


@pytest.mark.slow
def test_a_later_attempt_finds_a_conflict_with_the_target_in_its_worktree(backlog):
    shop = backlog(merge="review")
    shop.add("cart", "on 1 write README.md mine", "on 2 cp README.md ../seen", "on 2 write README.md both")
    shop.reaches("cart", "review")
    tip = shop.commit({"README.md": "theirs\n", "other.txt": "other\n"})
    shop.ask("tell", id="cart", text="Catch up")
    task = shop.reaches("cart", "review", attempts=2, files=["README.md"])
    assert "concludes the merge: 'README.md'" in shop.briefing("cart", 2)
    assert shop.git("merge-base", "main", task["branch"]) == tip


@pytest.mark.slow
def test_a_task_whose_branch_was_merged_and_deleted_goes_on_from_the_target(backlog):
    shop = backlog()
    shop.add("cart", "on 1 write cart.py", "on 2 cp cart.py copy.py")
    branch = shop.reaches("cart", "done")["branch"]
    shop.git("merge", branch)
    shop.git("branch", "--delete", branch)
    shop.ask("tell", id="cart", text="Copy it")
    assert shop.reaches("cart", "done", attempts=2)["files"] == ["copy.py"]


def test_a_flight_in_a_shared_folder_is_verified_there(backlog):
    shop = backlog(workspace="shared", verify=CHECK)
    shop.send("build", script("cart", "on 1 write broken", "on 2 rm broken"))
    shop.reaches(only_task(shop), "done", attempts=2, branch=None)
    assert (shop.folder / "checked").exists()


def test_a_sent_itinerary_keeps_its_branch_name_and_a_retried_run_reopens_its_task(backlog):
    shop = backlog()
    itinerary = shop.send("build", script("cart", "write cart.py", "on 1 exit 1"))
    key = only_task(shop)
    shop.reaches(key, "blocked", branch=f"tower/{itinerary}")
    [run] = shop.runs()
    shop.ask("retry", run=run["id"])
    shop.reaches(key, "done", itineraries=[itinerary], files=["cart.py"])
    shop.ask("tell", id=key, text="More")
    shop.reaches(key, "done", attempts=2, branch=f"tower/{itinerary}")
    assert "has a later attempt" in str(shop.refusal("retry", run=run["id"]))


@pytest.mark.slow
def test_a_schedule_that_keeps_failing_leaves_one_open_task(backlog):
    shop = backlog('trigger = { every = "1h" }', message="do: exit 1")
    for fired in range(3):
        shop.pass_time(3600)
        states = ["blocked", *["dropped"] * fired]
        until(
            lambda states=states: sorted(task["state"] for task in shop.tasks()) == states,
            "the task to be blocked",
        )


@pytest.mark.slow
def test_a_schedule_stops_firing_when_too_many_of_its_tasks_are_open(backlog, monkeypatch):
    monkeypatch.setattr("tower.engine.tasks.attempts.links.MOST_TRIGGERED", 1)
    shop = backlog('trigger = { every = "1h" }', message="do: write a 1", merge="review")
    shop.pass_time(3600)
    shop.reaches(only_task(shop), "review")
    shop.pass_time(3600)
    assert [event["code"] for event in shop.events("flight.refused")] == ["queue_full"]


@pytest.mark.slow
def test_deferred_work_is_a_task_of_its_own_that_starts_from_what_was_merged(backlog):
    shop = backlog(merge="auto", verify=["true"])
    later = json.dumps({"after": "1h", "body": "do: cp cart.py copy.py"})
    shop.add("cart", "write cart.py", f"call defer '{later}'", "report done")
    shop.reaches("cart", "done")
    until(lambda: not shop.git("branch", "--list", "tower/*"), "the merged branch to be deleted")
    shop.pass_time(3600)
    resumed = until(lambda: next((task for task in shop.tasks() if task["key"] is None), None), "its task")
    shop.reaches(resumed["id"], "review", files=["copy.py"], into="main")


@pytest.mark.slow
def test_a_spawned_task_is_attempted_again_by_the_agent_that_it_was_sent_to(backlog):
    helper = (
        '[agents.helper]\nrunner = "builder"\n[[routes]]\nfrom = "builder"\nto = "helper"\nmode = "spawn"'
    )
    shop = backlog(helper, verify=CHECK)
    side = json.dumps({"to": "helper", "body": script("side", "on 1 write broken", "on 2 rm broken")})
    shop.add("cart", f"call send '{side}'")
    shop.reaches("cart", "done")
    [spawned] = [task["id"] for task in shop.tasks() if task["key"] is None]
    shop.reaches(spawned, "done", attempts=2)
    assert sorted(run["agent"] for run in shop.runs()) == ["builder", "helper", "helper"]
    assert "## Flight from builder" in shop.briefing("side", 2)


def test_a_target_that_does_not_exist_is_named(backlog):
    shop = backlog(into="mian")
    shop.send("build")
    assert "no commit on mian" in shop.reaches(only_task(shop), "blocked", reason="run_failed")["detail"]


def test_the_cost_of_a_task_and_of_the_summary_includes_the_attempt_that_is_flying(backlog):
    shop = backlog(verify=["false"])
    shop.add("cart", "spend 0.25", "write cart.py", "on 2 hold")
    shop.reaches("cart", "working", attempts=2, spent_usd=0.5)
    assert shop.ask("tasks.summary")["spent_usd"] == 0.5
