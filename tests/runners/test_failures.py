import time
from datetime import datetime

import pytest

from tests.support.runs import only
from tower.runners.failures import failure
from tower.runners.interface import Finished, Outage


@pytest.mark.parametrize(
    ("message", "status", "outage"),
    [
        ("no", 429, True),
        ("no", 529, True),
        ("exceeded retry limit, last status: 503 Service Unavailable", 0, True),
        ("You have run out of quota", 403, True),
        ("no", 401, False),
        ("unexpected status 401 Unauthorized", 0, False),
        ("prompt is too long: 500 tokens over", 400, False),
        ("error_max_turns", 0, False),
    ],
)
def test_only_the_services_own_failure_is_an_outage(message, status, outage):
    seen = failure(message, status)
    assert bool(only(Outage, seen)) is outage
    assert [each.ok for each in only(Finished, seen)] == [False]


def test_a_refused_log_in_names_its_fix():
    assert "`env_from`" in failure("bad key", 401)[0].detail


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("Please retry in 34.5s.", 34.5), ("will reset after 2h3m4s.", 7384), ("again in 1 day 2 hours", 93600)],
)
def test_a_stated_wait_gives_the_reset(words, seconds):
    before = time.time()
    assert before + seconds <= failure(words, 429)[0].resets_at <= time.time() + seconds


def test_a_stated_time_gives_the_reset_in_local_time():
    outage = failure("You've hit your usage limit; try again at Mar 2nd, 2031 3:05 PM.")[0]
    assert outage.resets_at == datetime(2031, 3, 2, 15, 6).timestamp()
