"""A run that waits for the operator gives up its process and its slot, and goes on when answered."""

import json

import psutil
import pytest

from tests.support.parking import PARK, TEN_MINUTES, UPLOAD, hold, park, park_with_question
from tests.support.puppets import ASKS
from tests.support.waiting import until

FACTORY = f"""
{PARK}
[agents.coder]
entry = true
taint = "private"
[agents.reviewer]
clearance = "private"
[[routes]]
from = "coder"
to = "reviewer"
"""
OTHER_UPLOAD = UPLOAD.replace("/a", "/b")


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


@pytest.fixture
def parked(shop):
    coder = shop.fly("coder")
    hold(coder)
    park(shop, coder)
    return coder


def test_only_the_allowed_call_passes_and_only_once(shop, parked):
    assert not psutil.pid_exists(parked.row["pid"])
    asked = shop.prompt()
    assert shop.restart().prompt() == asked
    assert (asked["parked"], asked["expires_at"]) == (1, None)
    shop.answer("once")
    again = shop.puppet("coder")
    assert "allows it once" in again.stdin
    assert (again.row["attempt"], again.label) == (1, "private")

    stranger = shop.fly("coder")
    for puppet, command in ((stranger, UPLOAD), (again, OTHER_UPLOAD)):
        verdict = hold(puppet, command)
        shop.answer("deny")
        assert not verdict.result(30)["allowed"]
    assert again.gate("shell", command=UPLOAD, description="in other words")["allowed"]
    verdict = hold(again)
    shop.answer("deny")
    assert not verdict.result(30)["allowed"]
    again.exit()
    assert shop.ended(again.row["itinerary"])["state"] == "succeeded"
    assert [each["run"] for each in shop.events("gate.allowed")] == [again.id]


def test_a_denial_counts_and_is_not_asked_about_again(shop, parked):
    shop.answer("deny")
    again = shop.puppet("coder")
    assert "denied it" in again.stdin
    assert parked.row["denied"] == ["shell to 127.0.0.1"]
    assert [again.gate("shell", command=UPLOAD)["allowed"] for _ in range(2)] == [False, False]


def test_the_same_call_from_many_runs_is_one_request(shop, parked):
    second, live = shop.fly("coder"), shop.fly("coder")
    hold(second, description="reworded")
    park(shop, second)
    verdict = hold(live)
    prompt = shop.answer("session")
    assert (prompt["runs"], prompt["parked"]) == ([parked.id, second.id, live.id], 2)
    assert verdict.result(30)["allowed"]
    assert all(shop.puppet("coder").gate("shell", command=UPLOAD)["allowed"] for _ in range(2))


@pytest.mark.slow
def test_a_run_goes_on_when_all_its_requests_are_answered_and_then_its_flights_depart(shop):
    coder = shop.fly("coder")
    coder.send("reviewer")
    coder.later("help", question="Which way?")
    coder.until(held_for="help")
    coder.ask_gate("shell", command=UPLOAD)
    shop.prompt()
    park(shop, coder)
    [question] = shop.restart().status()["questions"]
    shop.ask("answer", id=question["id"], text="Left.")
    assert (len(shop.runs()), shop.status()["queued"]) == (1, 0)
    shop.answer("once")
    again = shop.puppet("coder")
    assert 'You asked "Which way?". The operator answers: Left.' in again.stdin
    assert again.call("help", question="Which way?")["answer"] == "Left."
    assert shop.runs("reviewer") == []
    again.exit()
    shop.puppet("reviewer").exit()
    assert shop.ended(again.row["itinerary"])["state"] == "succeeded"


def test_spent_fuel_parks_until_it_is_added(tower):
    shop = tower(FACTORY + "[defaults]\nfuel_usd = 0.5")
    coder = shop.fly("coder")
    coder.spend(0.75)
    [row] = park(shop, coder)
    shop.restart().hurry(86_400)
    assert shop.itinerary(row["itinerary"])["needs"] == "fuel"
    shop.ask("refuel", itinerary=row["itinerary"], usd=1.0)
    again = shop.puppet("coder")
    assert "there is more now" in again.stdin
    again.exit()
    assert shop.ended(row["itinerary"])["state"] == "succeeded"


@pytest.mark.slow
def test_a_spent_reserve_is_one_request(tower):
    shop = tower(FACTORY + "[reserve]\nfuel_usd = 1")
    runs = [shop.fly("coder") for _ in range(2)]
    runs[0].spend(1.0)
    park(shop, *runs)
    [need] = shop.ask("tasks.summary")["needs_you"]
    assert "2 itineraries" in need["text"]
    shop.pass_time(2 * 86_400)
    assert all("there is more now" in shop.puppet("coder").stdin for _ in runs)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["run", "itinerary", "abort", "continuation"])
def test_cancelling_parked_work_takes_its_request_and_its_flights(shop, how):
    coder = shop.fly("coder")
    coder.send("reviewer")
    hold(coder)
    [row] = park(shop, coder)
    assert "is parked" in shop.refusal("retry", run=coder.id).message
    shop.ask("ground_stop.engage")
    if how == "abort":
        shop.ask("ground_stop.abort")
    elif how == "continuation":
        shop.answer("once")
        [queued] = [each for each in shop.status()["flights"] if each["state"] == "queued"]
        shop.ask("cancel", id=queued["id"])
    else:
        shop.ask("cancel", id=row["id" if how == "run" else how])
    assert shop.ended(row["itinerary"])["state"] == "aborted"
    assert (shop.status()["prompts"], shop.status()["flights"]) == ([], [])


@pytest.mark.slow
def test_the_ground_stop_holds_the_clock_and_an_answered_run(shop):
    coder = shop.fly("coder")
    hold(coder)
    shop.ask("ground_stop.engage")
    shop.hurry(TEN_MINUTES)
    assert shop.events("run.parked") == []
    shop.ask("ground_stop.release")
    park(shop, coder)
    shop.ask("ground_stop.engage")
    shop.answer("once")
    assert (len(shop.runs()), shop.status()["queued"]) == (1, 1)
    shop.ask("ground_stop.release")
    assert shop.puppet("coder").gate("shell", command=UPLOAD)["allowed"]


@pytest.mark.slow
def test_a_paused_run_does_not_park_and_a_parked_one_that_is_paused_does_not_go_on(shop):
    coder = shop.fly("coder")
    hold(coder)
    shop.ask("pause", id=coder.id)
    shop.hurry(TEN_MINUTES)
    assert shop.events("run.parked") == []
    shop.ask("resume", id=coder.id)
    park(shop, coder)
    shop.ask("pause", id=coder.id)
    shop.answer("once")
    assert (len(shop.runs()), shop.status()["queued"]) == (1, 1)
    shop.ask("resume", id=coder.id)
    assert shop.puppet("coder").gate("shell", command=UPLOAD)["allowed"]


@pytest.mark.slow
def test_a_run_that_was_being_parked_is_parked_by_the_next_engine(shop):
    coder = shop.fly("coder")
    coder.order("trap '' TERM")
    coder.sh("true")
    hold(coder)
    shop.hurry(TEN_MINUTES)
    assert coder.row["ended_at"] is None
    shop.restart().answer("once")
    assert shop.puppet("coder").gate("shell", command=UPLOAD)["allowed"]
    assert coder.row["state"] == "parked"


def test_a_new_rule_lets_a_parked_call_through(shop, parked):
    shop.rewrite(FACTORY + '[[taint.allow]]\ntool = "shell"\nprograms = ["curl"]\nup_to = "private"')
    shop.ask("reload")
    assert shop.puppet("coder").gate("shell", command=UPLOAD)["allowed"]


def test_a_message_waits_for_the_run_that_goes_on(shop, parked):
    shop.ask("tell", id=parked.id, text="Mind the step.")
    assert len(shop.runs()) == 1
    shop.answer("once")
    again = shop.puppet("coder")
    assert (again.stdin + str(again.call("status"))).count("Mind the step.") == 1


def test_a_secret_in_a_parked_call_is_not_stored(tower):
    secret = "sk-0123456789abcdefghij"
    shop = tower(FACTORY + '[defaults]\nenv_from = ["API_KEY"]', env={"API_KEY": secret})
    coder = shop.fly("coder")
    hold(coder, f"{UPLOAD} -H {secret}")
    park(shop, coder)
    assert secret not in shop.inside(lambda: repr(shop.engine.context.store.parked.requests.select("1")))
    shop.restart().answer("once")
    assert shop.puppet("coder").gate("shell", command=f"{UPLOAD} -H {secret}")["allowed"]


@pytest.mark.slow
def test_a_parked_task_says_so_and_leaves_its_place_to_the_next(backlog):
    shop = backlog(PARK + "[defaults]\nmax_concurrent_runs = 1", builder={"runner": "puppet"}, max_tasks=1)
    shop.add("first")
    shop.add("second")
    first = shop.puppet("builder")
    first.sh("echo half > work")
    question = park_with_question(shop, first)
    second = shop.puppet("builder")
    shop.reaches("first", "working", detail=f"parked: it waits for an answer to {question}")
    shop.ask("answer", id=question, text="Left.")
    second.exit()
    assert shop.puppet("builder").sh("cat work") == (0, "half\n")
    assert (shop.task("first")["attempts"], shop.task("first")["detail"]) == (1, None)


@pytest.mark.slow
def test_with_no_engine_a_parked_request_is_listed_and_answered(shop, parked):
    key = shop.prompt()["id"]
    shop.stop(now=False)
    for command in ("status", "gate", "summary"):
        listed = shop.cli(command).stdout
        assert key in listed
        assert "parked" in listed
    assert "needs an engine" in shop.cli("gate", key, "session", code=3).stderr
    shop.cli("gate", key, "once")
    assert shop.start().puppet("coder").gate("shell", command=UPLOAD)["allowed"]


@pytest.mark.slow
def test_a_hundred_parked_runs_have_no_process_and_no_slot_and_outlive_a_restart(tower):
    shop = tower(
        f"""
        {PARK}park_after = "1s"
        [defaults]
        max_concurrent_runs = 50
        [runners.asker]
        command = {json.dumps(ASKS)}
        [agents.asker]
        entry = true
        runner = "asker"
        """
    )
    for _ in range(100):
        shop.send("asker")
    until(lambda: [run["state"] for run in shop.runs()] == ["parked"] * 100, "100 parked runs", timeout=90)
    assert not any(psutil.pid_exists(run["pid"]) for run in shop.runs())
    questions = shop.restart().status()["questions"]
    summary = shop.board("summary")
    assert (len(questions), summary["flying"], summary["at_rest"]) == (100, 0, True)
    shop.ask("answer", id=questions[0]["id"], text="Left.")
    [run] = [run for run in shop.runs() if run["id"] == questions[0]["run"]]
    assert shop.ended(run["itinerary"])["state"] == "succeeded"
