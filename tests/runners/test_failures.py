import time
from datetime import datetime

import pytest

from tower.rules.health.blame import Blame, Diagnosis, diagnose
from tower.runners.sessions.failures import failure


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


@pytest.mark.parametrize(
    ("more", "blame"), [('"type": "invalid_request_error"', Blame.WORK), ('"code": 429', Blame.PASSING)]
)
def test_a_json_body_gives_its_message_and_its_status(more, blame):
    said = "Invalid value: 'rate limit'."
    failed, finished = failure(f'{{"error": {{{more}, "message": "{said}"}}}}')
    assert (diagnose(failed), finished.detail) == (Diagnosis(blame, said), said)
