"""Money on each CLI: the ledger against what the model server billed, the cap, and a service that says no."""

import time

import pytest

from tests.agents.clis import CLAUDE, CODEX
from tests.support.model_server import TOKENS_A_REPLY, Pause, Refuse
from tests.support.processes import is_frozen

OVERSHOOT = 1
"""The most replies that may follow the one that spends the fuel. docs/runners.md gives the same figure."""


def a_dollar_a_reply(cli):
    rate = 1e6 / TOKENS_A_REPLY
    return {cli.model: {"input_usd": rate, "output_usd": rate}}


def test_the_ledger_is_what_was_billed_both_in_flight_and_at_the_end(field, cli):
    field.open(cli, rates=a_dollar_a_reply(cli))
    helper, last = field.script(cli.shell("echo helping")), Pause()
    # Claude Code repeats a reply's id and usage for each of its calls.
    script = field.script([cli.shell("echo one"), cli.shell("echo two")], *cli.delegate(helper.cue), last)
    itinerary = field.send(script)
    field.until(lambda: last.reached, "the last request")
    assert helper.replies >= 2
    field.until(lambda: field.run(itinerary)["tokens"] == field.model.billed_tokens, "the live count")
    assert field.run(itinerary)["cost_usd"] == pytest.approx(len(field.model.billed))

    last.resume()
    [run] = field.landed(itinerary)
    assert (run["state"], run["tokens"]) == ("succeeded", field.model.billed_tokens)
    # The rates stand, though Claude Code gives dollars of its own.
    assert (run["cost_usd"], run["estimated"]) == (pytest.approx(len(field.model.billed)), True)


def endless(field, cli):
    """No two calls are alike, which keeps a CLI's own detection of loops out of it."""
    return field.model.script(cli.shell(f"echo {number}") for number in range(200))


def frozen_for_fuel(field, itinerary):
    run = field.run(itinerary, "held")
    assert run["held_for"] == "fuel"
    field.until(lambda: all(map(is_frozen, field.run_processes())), "the freeze")
    return run


@pytest.mark.no_shortcuts
def test_an_endless_loop_is_frozen_when_its_fuel_is_spent(field, cli):
    field.open(cli, rates=a_dollar_a_reply(cli), defaults={"fuel_usd": 4.5})
    itinerary = field.send(endless(field, cli))
    overshoots = []
    for affordable in (5, 10, 15, 20):
        frozen_for_fuel(field, itinerary)
        overshoots.append(len(field.model.billed) - affordable)
        field.ask("refuel", itinerary=itinerary, usd=5)
    print("overshoots", overshoots)
    assert 0 <= min(overshoots) <= max(overshoots) <= OVERSHOOT

    frozen_for_fuel(field, itinerary)
    field.ask("cancel", id=itinerary)
    [run] = field.landed(itinerary)
    assert run["state"] == "aborted"
    assert 25 <= round(run["cost_usd"]) <= len(field.model.billed)


def test_a_token_cap_ends_a_loop_that_nobody_attends(field, cli):
    field.open(cli, defaults={"fuel_usd": "none", "max_tokens": 3 * TOKENS_A_REPLY})
    run = field.fly(endless(field, cli))
    assert run["state"] == "out_of_fuel"
    assert 3 <= run["tokens"] / TOKENS_A_REPLY <= len(field.model.billed) <= 3 + OVERSHOOT


def test_a_model_without_a_price_costs_an_unknown_sum(field):
    field.open(CODEX, agent={"model": "home-made"})
    run = field.fly(field.script())
    assert (run["state"], run["tokens"], run["cost_usd"]) == ("succeeded", TOKENS_A_REPLY, None)


def test_work_resumes_by_itself_at_the_stated_reset(field):
    field.open(CLAUDE)
    script = field.script(Refuse(429, "Rate limit reached. Try again in 3s.", {"Retry-After": 0}))
    itinerary = field.send(script)
    field.run(itinerary, "failed")
    script.relent()
    first, second = field.landed(itinerary)
    assert (second["state"], second["attempt"]) == ("succeeded", 1)
    assert second["started_at"] >= field.events("runner.paused")[0]["until"] > first["ended_at"]


def test_a_spent_subscription_pauses_its_runner_until_the_reset_while_others_fly(field):
    field.open(agents={"agent": {"runner": "codex"}, "other": {"runner": "claude"}})
    reset = int(time.time()) + 7200
    quota = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset}
    field.run(field.send(field.script(Refuse(429, fields=quota))), "failed")
    assert reset < field.events("runner.paused")[0]["until"] <= reset + 61
    assert field.fly(field.script(), "other")["state"] == "succeeded"
