"""Flying a flight again, by recovery and by the operator's retry."""

import os
import signal

import psutil

from tests.support.routes import DIAMOND, JOINED, fan_out, send_verdict


def lose(puppet):
    os.kill(psutil.Process(puppet.row["pid"]).ppid(), signal.SIGKILL)
    assert puppet.ended()["state"] == "interrupted"


def test_a_second_attempt_completes_a_fan_out_that_was_half_sent(tower):
    shop = tower(JOINED)
    builder = shop.fly("builder")
    builder.send("tester")
    lose(builder)
    again = shop.puppet("builder")
    again.send("reviewer")
    again.exit()
    send_verdict(shop.puppet("tester"), "passes")
    send_verdict(shop.puppet("reviewer"), "sound")
    assert [flight["body"] for flight in shop.puppet("lead").flights] == ["passes", "sound"]


def test_a_second_attempt_after_a_whole_fan_out_begins_a_new_wave(tower):
    shop = tower(JOINED)
    builder = shop.fly("builder")
    builder.send("tester"), builder.send("reviewer")
    lose(builder)
    send_verdict(shop.puppet("tester"), "old"), send_verdict(shop.puppet("reviewer"), "old")
    shop.puppet("lead").exit()
    for checker in fan_out(shop, shop.puppet("builder")):
        send_verdict(checker, "new")
    assert [flight["body"] for flight in shop.puppet("lead").flights] == ["new", "new"]


def test_a_third_attempt_is_told_what_the_first_sent(tower):
    shop = tower(DIAMOND)
    builder = shop.fly("builder")
    builder.send("tester", "try the cart")
    lose(builder)
    lose(shop.puppet("builder"))
    assert "to tester: try the cart" in shop.puppet("builder").stdin


def test_a_second_attempt_does_not_take_the_last_run_from_an_accepted_flight(tower):
    shop = tower(DIAMOND.replace("max_concurrent_runs = 9", "max_runs = 2"))
    builder = shop.fly("builder")
    builder.send("tester")
    lose(builder)
    shop.puppet("tester").exit()
    assert shop.ended(builder.row["itinerary"])["fault"].startswith("builder interrupted")


def test_a_retry_waits_for_every_other_attempt_and_makes_up_for_them_all(tower):
    shop = tower(DIAMOND)
    builder = shop.fly("builder")
    lose(builder)
    second = shop.puppet("builder")
    assert second.id in shop.refusal("retry", run=builder.id).message
    second.exit(1)
    shop.ask("retry", run=builder.id)
    assert shop.puppet("builder").exit()["attempt"] == 3
    assert shop.ended(builder.row["itinerary"])["state"] == "succeeded"


def test_a_cancelled_itinerary_succeeds_only_once_each_of_its_runs_has(tower):
    shop = tower(DIAMOND)
    checkers = fan_out(shop, shop.fly("builder"))
    shop.ask("cancel", id=(key := checkers[0].row["itinerary"]))
    states = [shop.ended(key)["state"]]
    for checker in checkers:
        shop.ask("retry", run=checker.id)
        shop.puppet(checker.row["agent"]).exit()
        states.append(shop.ended(key)["state"])
    assert states == ["aborted", "aborted", "succeeded"]


def test_a_retry_leaves_the_rail_that_cut_another_branch(tower):
    shop = tower(DIAMOND.replace("max_concurrent_runs = 9", "max_hops = 2"))
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    assert reviewer.call("send", to="lead", body="")["refused"] == "hops_exhausted"
    reviewer.exit(), tester.exit(1)
    shop.ask("retry", run=tester.id)
    shop.puppet("tester").exit()
    assert shop.ended(tester.row["itinerary"])["fault"].startswith("reviewer → lead")


def test_an_itinerarys_id_in_place_of_a_runs_is_answered_with_its_runs(tower):
    shop = tower(DIAMOND)
    run = shop.fly("builder").exit(1)
    for command in ("retry", "logs"):
        assert f"{run['id']} (builder, failed)" in shop.cli(command, run["itinerary"], code=3).stderr
