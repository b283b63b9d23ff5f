"""Caps on cost and tokens, and the factory's reserve."""

import pytest

from tests.support.processes import is_frozen
from tests.support.waiting import until

AGENTS = """
    [agents.coder]
    entry = true
    [agents.helper]
    [[routes]]
    from = "coder"
    to = "helper"
    depart = "now"
"""


def held_for_fuel(puppet):
    return is_frozen(puppet.until(held_for="fuel")["pid"])


def test_a_run_is_frozen_within_one_step_of_its_cap_and_goes_on_when_refuelled(tower):
    shop = tower(AGENTS + "[defaults]\nfuel_usd = 0.5")
    coder = shop.fly("coder")
    for dimes in range(1, 6):
        assert coder.row["state"] == "running"
        coder.spend(dimes / 10)
    assert held_for_fuel(coder)
    shop.ask("ground_stop.engage")
    shop.ask("ground_stop.release")
    shop.restart()
    assert held_for_fuel(coder)
    shop.cli("refuel", coder.row["itinerary"], "1")
    assert coder.call("status")["fuel_remaining_usd"] == 1.0
    assert coder.exit()["cost_usd"] == 0.5


def test_five_live_runs_are_all_stopped_when_their_sum_reaches_the_cap(tower):
    shop = tower(AGENTS + "[defaults]\nfuel_usd = 1.0\nmax_concurrent_runs = 5")
    runs = [shop.fly("coder")]
    for _ in range(4):
        runs[0].send("helper")
        runs.append(shop.puppet("helper"))
    for run in runs:
        run.spend(0.2)
    assert all(map(held_for_fuel, runs))


@pytest.mark.parametrize("attended", [True, False])
def test_with_no_answer_runs_end_out_of_fuel_and_keep_their_cost(tower, attended):
    shop = tower(AGENTS + "[defaults]\nfuel_usd = 0.5")
    coder = shop.fly("coder", attended=attended)
    coder.spend(0.75)
    if attended:
        shop.hurry(3500)
        assert held_for_fuel(coder)
        shop.hurry(101)
    itinerary = shop.ended(coder.row["itinerary"])
    assert (coder.row["state"], itinerary["state"], itinerary["spent_usd"]) == ("out_of_fuel", "failed", 0.75)


def test_a_token_cap_holds_where_there_is_no_price_and_unknown_is_never_zero(tower):
    shop = tower(AGENTS + "[defaults]\nmax_tokens = 1000")
    coder = shop.fly("coder")
    coder.say('{"total_tokens": 1000}')
    assert held_for_fuel(coder)
    key = coder.row["itinerary"]
    assert "--tokens" in shop.refusal("refuel", itinerary=key, usd=5.0).message
    shop.ask("refuel", itinerary=key, tokens=1)
    assert coder.exit()["cost_usd"] is None
    assert (shop.ended(key)["spent_usd"], shop.ended(key)["unmetered"]) == (None, 1)
    assert "unknown" in shop.cli("status").stdout


def test_the_reserve_holds_every_itinerary_until_its_window_moves_on(tower):
    shop = tower(AGENTS + '[reserve]\nfuel_usd = 1.0\nwindow = "30m"')
    spender, bystander = shop.fly("coder"), shop.fly("coder")
    spender.spend(1.0)
    assert held_for_fuel(bystander)
    assert shop.refusal("send", target="coder").code == "reserve_exhausted"
    shop.pass_time(31 * 60)
    assert bystander.exit()["state"] == "succeeded"
    assert shop.send("coder")


def test_a_queued_flight_waits_for_fuel_and_is_not_lost(tower):
    shop = tower(AGENTS + "[defaults]\nfuel_usd = 1.0\nmax_concurrent_runs = 1")
    coder = shop.fly("coder")
    key = coder.row["itinerary"]
    coder.send("helper")
    coder.spend(1.0)
    shop.ask("cancel", id=coder.id)
    coder.ended()
    until(lambda: shop.itinerary(key)["needs"] == "fuel")
    assert shop.status()["queued"] == 1
    shop.ask("refuel", itinerary=key, usd=1.0)
    assert shop.puppet("helper")


def test_a_refuel_that_would_thaw_nothing_says_how_much_is_needed(tower):
    shop = tower(AGENTS + "[defaults]\nfuel_usd = 1.0")
    coder = shop.fly("coder")
    coder.spend(3.0)
    assert "$2.00 past its cap" in shop.refusal("refuel", itinerary=coder.row["itinerary"], usd=1).message
    assert "no `max_tokens`" in shop.refusal("refuel", itinerary=coder.row["itinerary"], tokens=5).message


def test_a_send_that_was_refused_for_fuel_and_made_again_fails_nothing(tower):
    shop = tower(AGENTS + "[defaults]\nfuel_usd = 1.0")
    coder = shop.fly("coder")
    coder.spend(1.0)
    assert coder.call("send", to="helper", body="")["refused"] == "fuel_exhausted"
    shop.ask("refuel", itinerary=(key := coder.row["itinerary"]), usd=5)
    coder.send("helper")
    coder.exit(), shop.puppet("helper").exit()
    assert shop.ended(key)["state"] == "succeeded"
