import pytest

from tower.factory.model import Rate
from tower.runners.interface import Prices, Spent
from tower.runners.prices import Meter, Usage, price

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
    meter = Meter(RATES)
    meter.record("1", "m", Usage(MILLION))
    meter.record("2", "m", Usage(MILLION))
    assert meter.settle({"m": Usage(MILLION)}, 0.9) == [Spent(2.0, 2 * MILLION, estimated=True)]
    assert meter.settle({"m": Usage(2 * MILLION)}, 1.8) == [Spent(1.8, 2 * MILLION)]


def test_a_report_read_after_the_total_is_not_added_to_it():
    meter = Meter(RATES)
    meter.settle({"m": Usage(2 * MILLION)}, 1.8)
    assert meter.record("1", "m", Usage(MILLION)) == [Spent(1.8, 2 * MILLION)]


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
