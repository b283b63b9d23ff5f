"""The outcome that an agent gives with its report."""

import tomllib

import pytest

from tests.support.puppets import in_background
from tests.support.routes import hand_on
from tower.cli.starting.starter import starter

PAIR = """
    [agents]
    builder.entry = true
    reviewer = {}
    [[routes]]
    from = "builder"
    to = "reviewer"
    [[routes]]
    from = "reviewer"
    to = "builder"
"""


def report(puppet, outcome, summary="the total is wrong"):
    assert puppet.call("report", summary=summary, outcome=outcome) == {"kept": True}


def finish(shop, puppet):
    itinerary = shop.ended(puppet.exit()["itinerary"])
    return itinerary["state"], itinerary["fault"]


@pytest.mark.parametrize("outcome", ["failed", "blocked"])
def test_a_bad_outcome_fails_the_run_and_its_itinerary_through_a_crash(tower, outcome):
    shop = tower(PAIR)
    builder = shop.fly("builder")
    report(builder, outcome)
    shop.restart()
    assert finish(shop, builder) == ("failed", f"builder reported {outcome}: the total is wrong")
    assert (builder.row["state"], builder.row["report"]) == ("failed", "the total is wrong")


def test_a_later_done_takes_back_a_failure_of_any_run(tower):
    shop = tower(PAIR)
    reviewer = hand_on(shop, shop.fly("builder"), "reviewer")
    report(reviewer, "failed")
    builder = hand_on(shop, reviewer, "builder")
    report(builder, "blocked")
    report(builder, "done")
    assert finish(shop, builder) == ("succeeded", None)
    assert [run["state"] for run in shop.runs()] == ["succeeded", "failed", "succeeded"]


def test_done_takes_back_no_other_fault(tower):
    shop = tower(PAIR)
    builder = shop.fly("builder")
    builder.send("reviewer")
    builder.exit(3)
    report(reviewer := shop.puppet("reviewer"), "done")
    assert finish(shop, reviewer) == ("failed", "builder failed: exit code 3")


def test_a_report_with_no_outcome_or_a_wrong_one_decides_nothing(tower):
    shop = tower(PAIR)
    builder = shop.fly("builder")
    report(builder, "failed")
    assert "'done', 'failed' or 'blocked'" in str(builder.call("report", summary="fine", outcome="ok"))
    builder.call("report", summary="goodbye")
    assert finish(shop, builder) == ("failed", "builder reported failed: the total is wrong")


def test_a_retry_clears_only_the_outcome_of_the_run_that_it_repeats(tower):
    shop = tower(PAIR)
    builder = shop.fly("builder")
    report(builder, "blocked", "no database")
    reviewer = hand_on(shop, builder, "reviewer")
    report(reviewer, "failed")
    assert finish(shop, reviewer) == ("failed", "reviewer reported failed: the total is wrong")
    shop.ask("retry", run=reviewer.id)
    assert finish(shop, shop.puppet("reviewer")) == ("failed", "builder reported blocked: no database")
    shop.ask("retry", run=builder.id)
    assert finish(shop, shop.puppet("builder")) == ("succeeded", None)


def test_tower_run_exits_1_with_the_agents_words(tower):
    shop = tower(PAIR)
    command = in_background(shop.cli, "run", "builder", "work", code=1)
    report(builder := shop.puppet("builder"), "failed")
    builder.exit()
    said = command.result(60).stderr
    assert "✓" not in said
    assert "failed: builder reported failed: the total is wrong" in said


def test_the_starter_factory_stalls_if_its_builder_never_sends_to_the_reviewer(tower):
    pipeline = tomllib.loads(starter(["claude"], None, in_repository=False, sandbox=False))["pipelines"][
        "build"
    ]
    shop = tower(
        PAIR + "[pipelines.build]\n" + "\n".join(f"{key} = {value!r}" for key, value in pipeline.items())
    )
    shop.send("build")
    assert finish(shop, shop.puppet("builder")) == ("failed", "stalled: it ended without reaching reviewer")
