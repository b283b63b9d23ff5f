"""What the operator does to tasks that have flown, and is told about them."""

import json

import pytest

from tests.support.waiting import until
from tower.cli import reach
from tower.protocol import task_requests

NOTIFY = f"[tower]\nnotify = {json.dumps(['sh', '-c', 'echo $0 >> ../told'])}\n"
DAY = 86400


def told(shop, count):
    path = shop.folder.parent / "told"
    return until(lambda: path.exists() and len(found := path.read_text().splitlines()) >= count and found)


def patch(shop, id):
    return reach.query(shop.home, task_requests.GetTaskPatch(id=id))["patch"]


def test_an_approval_covers_only_the_commit_that_was_seen(backlog):
    shop = backlog(merge="review")
    shop.add("cart", "write cart.py")
    seen = shop.reaches("cart", "review")
    assert "has changed" in shop.refusal("tasks.approve", ids=["cart"], tip="0" * 40).message
    shop.git("switch", "--quiet", seen["branch"])
    tip = shop.commit({"extra.py": "unseen\n"})
    shop.git("switch", "--quiet", "main")
    assert "has changed" in shop.refusal("tasks.approve", ids=["cart"]).message
    now = shop.task("cart")
    assert (now["state"], now["reason"], now["tip"]) == ("review", "changed", tip)
    assert "+unseen" in patch(shop, "cart")
    shop.ask("tasks.approve", ids=["cart"], tip=tip)
    shop.reaches("cart", "done")
    assert "is merged" in shop.refusal("tell", id="cart", text="More").message


@pytest.mark.slow
def test_review_revert_and_retry_work_with_no_engine_and_take_effect_with_the_next(backlog):
    shop = backlog(merge="review")
    for key in ("good", "poor"):
        shop.add(key, f"write {key}.py")
    shop.add("stuck", "on 1 exit 1", "write stuck.py")
    for key, state in (("good", "review"), ("poor", "review"), ("stuck", "blocked")):
        shop.reaches(key, state)
    assert "only a blocked" in shop.refusal("tasks.retry", ids=["stuck", "good"]).message
    assert "not merged" in shop.refusal("tasks.revert", id="good").message
    shop.stop()
    summary = reach.query(shop.home, task_requests.SummariseWork())
    assert [(need["cause"], len(need["tasks"])) for need in summary["needs_you"]] == [
        ("review", 2),
        ("run_failed", 1),
    ]
    reach.change(shop.home, task_requests.ApproveTasks(ids=["good"]))
    reach.change(shop.home, task_requests.DropTasks(ids=["poor"]))
    reach.change(shop.home, task_requests.RetryTasks(ids=["stuck"]))
    assert ([row["state"] for row in shop.tasks()], shop.merged()) == (["merging", "dropped", "waiting"], [])
    shop.start()
    shop.reaches("good", "done")
    shop.reaches("poor", "dropped", branch=None)
    shop.reaches("stuck", "review", attempts=2)
    shop.stop()
    shop.git("gc", "--quiet", "--prune=now")
    assert ("+good" in patch(shop, "good"), "+poor" in patch(shop, "poor")) == (True, True)
    (revert,) = reach.change(shop.home, task_requests.RevertTask(id="good"))["tasks"]
    assert "-good" in patch(shop, revert["id"])
    shop.start().reaches(revert["id"], "done")
    assert (shop.merged(), (shop.folder / "good.py").exists()) == (["good", 'Revert "good"'], False)
    assert revert["id"] in shop.refusal("tasks.revert", id="good").message


def test_a_paused_queue_is_shown_with_no_engine_and_retry_ends_the_pause(merge_rig):
    rig = merge_rig()
    shop, task = rig.shop, rig.ready("cart")
    rig.set("down")
    rig.approve("cart")
    why = f"Merging into main is paused: {rig.paused()}"
    assert [queue["tasks"] for queue in shop.board("merge_queues").values()] == [[task]]
    assert shop.status()["notices"] == [why]
    shop.stop()
    (need,) = reach.query(shop.home, task_requests.SummariseWork())["needs_you"]
    assert (need["cause"], need["text"], need["tasks"][0]["id"]) == ("queue", why, task)
    assert shop.status()["notices"] == [why]
    reach.change(shop.home, task_requests.RetryTasks(ids=["cart"]))
    assert shop.status()["notices"] == []


def test_a_held_pipeline_is_among_what_needs_the_operator(tower):
    shop = tower('[agents.a]\nenv_from = ["NOT_SET_ANYWHERE"]\n[pipelines.build]\nentry = "a"')
    shop.ask("tasks.add", title="Fix the cart")
    (need,) = until(lambda: shop.ask("tasks.summary")["needs_you"])
    assert (need["cause"], "NOT_SET_ANYWHERE" in need["text"]) == ("pipeline", True)
    assert shop.status()["notices"] == [need["text"]]


def test_prompts_questions_scents_and_notifications_name_their_task(tower):
    shop = tower(NOTIFY + '[agents.a]\ntaint = "private"\n[pipelines.build]\nentry = "a"')
    (task,) = shop.ask("tasks.add", title="Fix the cart", key="cart")["tasks"]
    run = shop.puppet("a")
    run.edit("cart.py", "")
    assert [row["tasks"] for row in shop.ask("scents.list")] == [["cart"]]
    assert shop.ask("tell", id="cart", text="Hurry")["tasks"] == []
    assert run.call("status")["messages"] == ["Hurry"]

    asked = run.later("help", question="Pence?")
    (question,) = until(lambda: shop.status()["questions"])
    held = run.ask_gate("web", url="https://example.com/")
    prompt = shop.prompt()
    assert {(row["task"], row["task_title"]) for row in (question, prompt)} == {(task, "Fix the cart")}
    needs = shop.ask("tasks.summary")["needs_you"]
    assert [(need["cause"], need["tasks"][0]["id"]) for need in needs] == [
        ("prompt", task),
        ("question", task),
    ]
    shop.ask("gate.answer", id=prompt["id"][:-2], answer="deny")
    shop.ask("answer", id="hlp", text="Yes")
    assert (held.result()["allowed"], asked.result()) == (False, {"answer": "Yes"})

    run.call("report", summary="I lack the rates", outcome="blocked")
    run.exit()
    asks, wants, blocked, finished = (line.removeprefix("Tower shop: ") for line in told(shop, 4))
    assert asks == "task cart (Fix the cart): a has a question; see `tower status`"  # It is private.
    assert wants == "task cart (Fix the cart): a has a call held with private data; see `tower gate`"
    assert blocked == "task cart (Fix the cart) is blocked: agent"
    assert finished == "the backlog is finished, with 1 blocked; see `tower summary`"


@pytest.mark.slow
def test_notify_gets_none_of_the_words_of_a_private_task(backlog):
    shop = backlog(NOTIFY, builder={"adds_tasks": ["build"], "taint": "private"}, verify=["true"])
    add = {"title": "swordfish", "key": "swordfish", "body": "do: report blocked swordfish"}
    shop.add("plan", f"call add_task '{json.dumps(add)}'")
    shop.reaches("plan", "done")
    task = shop.reaches("swordfish", "blocked")
    assert told(shop, 1)[0] == f"Tower shop: task {task['id']} is blocked: agent"


def test_work_that_was_sent_is_no_backlog_to_tell_the_end_of(backlog):
    shop = backlog(NOTIFY)
    shop.send("build")
    shop.reaches(shop.tasks()[0]["id"], "done")
    shop.add("cart", "exit 1")
    blocked, finished = told(shop, 2)
    assert ("is blocked: builder failed" in blocked, "the backlog is finished" in finished) == (True, True)


@pytest.mark.slow
def test_the_end_of_the_backlog_is_told_once_though_the_engine_ends_with_it(idle_backlog):
    shop = idle_backlog(NOTIFY.replace("echo", "sleep 0.3; echo"), merge="review")
    for key in ("one", "two"):
        reach.change(shop.home, task_requests.AddTask(title=key, body=f"do: write {key} text"))
    shop.cli("tasks", "run")
    lines = told(shop, 3)
    assert ["is ready for review" in line for line in lines] == [True, True, False]
    assert "the backlog is finished, with 2 in review" in lines[2]


def test_old_tasks_go_with_their_refs_and_what_an_open_task_needs_stays(backlog):
    shop = backlog(merge="review")
    gone, needed, _ = (shop.add(key, f"write {key}.py") for key in ("gone", "needed", "open"))
    for key in ("gone", "needed", "open"):
        shop.reaches(key, "review")
    attempts = shop.details("open")["attempts"]
    shop.add("later", after=["needed"])
    shop.ask("tasks.drop", ids=[gone, needed])
    for key in (gone, needed):
        shop.reaches(key, "dropped", branch=None)
    shop.pass_time(91 * DAY)
    until(lambda: len(shop.runs()) == 2)
    assert [row["key"] for row in shop.tasks()] == ["needed", "open", "later"]
    assert shop.details("open")["attempts"] == attempts
    assert (
        shop.git("for-each-ref", "--format=%(refname)", "refs/tower/dropped")
        == f"refs/tower/dropped/{needed}"
    )
