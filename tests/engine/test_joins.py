"""Fan-outs, joins and spawns."""

import pytest

from tests.support.routes import DIAMOND, JOINED, fan_out, send_verdict


def test_a_join_wakes_its_receiver_once_with_every_body_and_the_highest_label(tower):
    shop = tower(JOINED)
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    tester.send("lead", "one more thing")
    send_verdict(tester, "passes")
    assert [flight["state"] for flight in shop.restart().board("flights").values()] == ["parked"] * 2
    send_verdict(reviewer, "sound")
    lead = shop.puppet("lead")
    bodies = [(flight["from"], flight["body"]) for flight in lead.flights]
    assert bodies == [("tester", "one more thing"), ("tester", "passes"), ("reviewer", "sound")]
    assert (lead.label, lead.exit()["hops_remaining"]) == ("private", 21)
    assert (shop.ended(lead.row["itinerary"])["state"], len(shop.runs("lead"))) == ("succeeded", 1)


def test_a_verdict_on_old_code_never_joins_a_fresh_one(tower):
    shop = tower(JOINED)
    old_tester, old_reviewer = fan_out(shop, shop.fly("builder"))
    old_tester.send("builder", "it fails")
    old_tester.exit()
    tester, reviewer = fan_out(shop, shop.puppet("builder"))
    send_verdict(tester, "new")
    send_verdict(old_reviewer, "old")
    assert shop.runs("lead") == []
    send_verdict(reviewer, "new")
    assert [flight["body"] for flight in shop.puppet("lead").flights] == ["new", "new"]


def test_after_any_has_fired_the_rest_of_the_wave_is_dropped_as_an_event(tower):
    shop = tower(DIAMOND + 'join = "any"')
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    send_verdict(tester, "first")
    shop.puppet("lead").exit()
    send_verdict(reviewer, "late")
    assert (shop.ended(tester.row["itinerary"])["state"], len(shop.runs("lead"))) == ("succeeded", 1)
    assert "already fired" in shop.events("flight.dropped")[0]["why"]


def test_a_sender_that_the_join_does_not_name_goes_straight_through(tower):
    shop = tower(JOINED)
    send_verdict(shop.fly("builder"), "direct")
    assert shop.puppet("lead").flights == [{"from": "builder", "body": "direct"}]


@pytest.mark.parametrize("cause", ["nothing can fill it", "timeout"])
def test_a_join_is_given_up_by_name(tower, cause):
    shop = tower(DIAMOND + 'join = "all"\ntimeout = "5m"')
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    send_verdict(tester, "passes")
    if cause == "timeout":
        shop.hurry(301)
    reviewer.exit()
    fault = shop.ended(tester.row["itinerary"])["fault"]
    assert fault.startswith("the join tester + reviewer → lead was given up")
    assert ("within 5m" in fault, shop.friction()["wait_timeout"]) == (cause == "timeout", 1)


def test_a_retry_can_fill_a_join_that_was_given_up(tower):
    shop = tower(JOINED)
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    send_verdict(tester, "passes")
    reviewer.exit(1)
    shop.ask("retry", run=reviewer.id)
    send_verdict(shop.puppet("reviewer"), "sound")
    shop.puppet("lead").exit()
    assert shop.ended(tester.row["itinerary"])["state"] == "succeeded"


def test_a_spawn_has_fresh_rails_the_same_flags_and_label_and_a_last_generation(tower):
    shop = tower("""
        [agents]
        scout.taint = "private"
        [pipelines.sweep]
        entry = "scout"
        max_hops = 1
        fuel_usd = 2.0
        flags.deep.default = false
        [[routes]]
        from = "scout"
        to = "scout"
        mode = "spawn"
    """)
    parent = shop.send("sweep", flags={"deep": True})
    scout = shop.puppet("scout")
    scout.spend(1.5)
    scout.send("scout")
    scout.exit()
    child = shop.puppet("scout")
    assert child.call("status") == {
        "hops_remaining": 0,
        "fuel_remaining_usd": 2.0,
        "runs_remaining": 63,
        "taint": "private",
        "untrusted": False,
    }
    assert '"deep": true' in child.sh('cat "$TOWER_FLIGHT"')[1]
    assert shop.itinerary(child.row["itinerary"])["parent"] == parent
    assert child.call("send", to="scout", body="")["refused"] == "generation_exhausted"
    shop.ask("cancel", id=parent)
    assert child.ended()["state"] == "aborted"


def test_a_join_that_is_edited_in_flight_keeps_what_is_parked_at_it(tower):
    shop = tower(JOINED)
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    send_verdict(tester, "passes")
    shop.rewrite(
        DIAMOND.replace('from = ["tester", "reviewer"]', 'from = ["reviewer", "tester"]') + 'join = "all"'
    )
    shop.ask("reload")
    send_verdict(reviewer, "reject")
    assert [flight["body"] for flight in shop.puppet("lead").flights] == ["passes", "reject"]


def test_a_join_that_timed_out_goes_on_blaming_the_late_sender(tower):
    shop = tower(DIAMOND + 'join = "all"\ntimeout = "5m"')
    tester, reviewer = fan_out(shop, shop.fly("builder"))
    send_verdict(tester, "passes")
    shop.hurry(301)
    send_verdict(reviewer, "late")
    assert "reviewer did not send" in shop.ended(tester.row["itinerary"])["fault"]
