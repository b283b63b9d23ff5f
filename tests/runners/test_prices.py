import random

import genai_prices
import pytest

from tower.factory.model import Rate
from tower.runners.interface import Prices, Spent
from tower.runners.sessions.prices import Meter, Usage, price

MILLION = 1_000_000
RATES = Prices({"m": Rate(1.0, 10.0, cache_read_usd=0.1), "gpt-4.1": Rate(7.0)})
REPLY = Usage(1000, 200, 0, 50)


def test_a_missing_cache_price_is_the_input_price():
    assert price(RATES, "m", Usage(MILLION, MILLION, MILLION, MILLION)) == pytest.approx(12.1)


def test_rates_override_the_library():
    assert price(Prices(), "gpt-4.1", Usage(MILLION)) == 2.0
    assert price(RATES, "gpt-4.1", Usage(MILLION)) == 7.0


@pytest.mark.parametrize(
    ("new", "listed"),
    [("claude-opus-5-9", "claude-opus-5-5"), ("gemini-2.9-pro", "gemini-2.5-pro")],
)
def test_a_model_newer_than_the_library_is_priced_as_its_predecessor(new, listed):
    assert price(Prices(), new, REPLY) == price(Prices(), listed, REPLY) > 0


def test_an_unknown_model_has_tokens_and_no_cost():
    meter = Meter(Prices())
    assert meter.record("1", "home-made", REPLY) == [Spent(None, 1250, estimated=True)]
    assert meter.settle({"home-made": Usage(5000)}, 0.0) == [Spent(None, 5000, estimated=True)]


def test_the_model_asked_for_prices_a_stream_that_names_none():
    assert price(Prices(RATES.rates, model="m"), "", Usage(MILLION)) == 1.0


def test_a_request_reported_again_counts_once_at_its_largest():
    meter = Meter(RATES)
    meter.record("1", "m", Usage(MILLION))
    assert meter.record("1", "m", Usage(MILLION, output=MILLION)) == [Spent(11.0, 2 * MILLION, True)]
    assert meter.record("1", "m", Usage(MILLION)) == []


def test_the_clis_own_figure_stands_only_when_it_is_whole():
    meter = Meter(Prices())
    meter.record("1", "gpt-4.1", Usage(MILLION))
    meter.record("2", "gpt-4.1", Usage(MILLION))
    assert meter.settle({"gpt-4.1": Usage(MILLION)}, 0.9) == [Spent(4.0, 2 * MILLION, estimated=True)]
    assert meter.settle({"gpt-4.1": Usage(2 * MILLION)}, 1.8) == [Spent(1.8, 2 * MILLION)]


def test_a_report_read_after_the_total_is_not_added_to_it():
    meter = Meter(Prices())
    meter.settle({"gpt-4.1": Usage(2 * MILLION)}, 1.8)
    assert meter.record("1", "gpt-4.1", Usage(MILLION)) == [Spent(1.8, 2 * MILLION)]


def test_a_runs_total_is_not_priced_as_one_long_context():
    model, short = "gemini-3.1-pro-preview", Usage(1000)
    [spent] = Meter(Prices()).settle({model: Usage(MILLION)})
    assert spent.usd == pytest.approx(1000 * price(Prices(), model, short))
    assert spent.usd < price(Prices(), model, Usage(MILLION))


@pytest.mark.parametrize(
    ("reported", "usd"), [("own-2025-04-14", 100), ("own@20250414", 100), ("own-mini", None)]
)
def test_a_rate_covers_the_dated_names_of_its_model(reported, usd):
    assert price(Prices({"own": Rate(100, 0)}, None, None), reported, Usage(fresh=1_000_000)) == usd


def test_a_model_with_no_price_is_not_free_in_a_run_that_has_a_figure():
    meter = Meter(Prices({"own": Rate(1, 0)}, None, None))
    meter.record("first", "own", Usage(fresh=1_000_000))
    assert meter.record("second", "unheard-of", Usage(fresh=2_000_000))[0].usd == 3


def test_a_cache_write_for_an_hour_and_fast_mode_cost_more():
    model = "claude-opus-5-5"
    assert price(Prices(), model, Usage(cache_write=100_000)) == pytest.approx(0.5)
    assert price(Prices(), model, Usage(cache_write=100_000, cache_write_1h=100_000)) == pytest.approx(0.8)
    assert price(Prices(), model, Usage(cache_write=100_000, fast=True)) == pytest.approx(1.0)


def listed_price(model, usage):
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=usage.output,
    )
    context = {"speed": "fast", "service_tier": "priority"} if usage.fast else {"speed": "standard"}
    return float(genai_prices.calc_price(counts, model, price_context=context).total_price)


@pytest.mark.parametrize(
    "model", ["claude-opus-5-5", "claude-sonnet-4-5", "gemini-3.1-pro-preview", "gpt-5.4", "gpt-4.1"]
)
def test_random_requests_cost_what_the_library_says_in_every_tier(model):
    dice, meter, total = random.Random(model), Meter(Prices()), 0.0
    at_a_boundary = [start + step for start in (128_000, 200_000, 272_000) for step in (-1, 0, 1)]
    for prompt in (*at_a_boundary, *(dice.randrange(1, 10 ** dice.randint(1, 6)) for _ in range(20))):
        for fast in (False, True):
            read = dice.randint(0, prompt)
            written = dice.randint(0, prompt - read)
            usage = Usage.of_prompt(prompt, read, written, dice.randrange(64_000))
            usage.cache_write_1h, usage.fast = dice.randint(0, written), fast
            total += (listed := listed_price(model, usage))
            assert price(Prices(), model, usage) == pytest.approx(listed, rel=1e-12)
            assert meter.record(str(dice.random()), model, usage)[0].usd == pytest.approx(total, rel=1e-12)


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-5[1m]",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "global.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]",
        "anthropic.claude-sonnet-4-5",
        "arn:aws:bedrock:us-east-1:1:inference-profile/us-gov.anthropic.claude-sonnet-4-5-v1",
        "claude-sonnet-4-5@20250929",
        "anthropic/claude-sonnet-4-5",
    ],
)
def test_a_providers_name_for_a_model_has_the_models_price_and_rate(name):
    plain = "claude-sonnet-4-5"
    assert price(Prices(), name, REPLY) == price(Prices(), plain, REPLY) > 0
    assert price(Prices({plain: Rate(100)}), name, Usage(MILLION)) == 100
    assert price(Prices({name: Rate(100)}, model=name), f"{plain}-20250929", Usage(MILLION)) == 100
    assert price(Prices({name: Rate(100)}, model=name), "gpt-4.1", Usage(MILLION)) == 2


def test_rates_win_over_the_clis_own_dollars():
    meter = Meter(RATES)
    assert meter.record("1", "m", Usage(MILLION), usd=3.4)[0].usd == 1.0
    assert meter.settle({"m": Usage(MILLION)}, 3.4)[0].usd == 1.0
    assert meter.settle({"m": Usage(2 * MILLION)}, 6.8)[0].usd == 2.0


def test_a_model_without_a_rate_keeps_its_price_beside_one_that_has():
    meter = Meter(RATES)
    meter.record("1", "m", Usage(MILLION), usd=3.4)
    meter.record("2", "other", Usage(MILLION), usd=0.5)
    assert meter.settle({"m": Usage(MILLION), "other": Usage(MILLION)}, 3.9)[0].usd == 1.5


def test_a_rate_settles_a_run_whose_replies_named_another_model():
    meter = Meter(RATES)
    meter.record("1", "claude-opus-5-5", Usage(MILLION))
    assert meter.settle({"m": Usage(MILLION)}, 3.4)[0].usd == 1.0


def test_a_rate_of_nothing_makes_a_run_free():
    meter = Meter(Prices({"local": Rate()}))
    assert meter.record("1", "local", REPLY, usd=0.2)[0].usd == 0
    assert meter.settle({"local": REPLY}, 0.2)[0].usd == 0
