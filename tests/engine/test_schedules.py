"""Triggers and deferred work, on a clock that the test moves."""

import time
from datetime import datetime

import pytest

from tests.support.waiting import until
from tower.engine.flights.ticks import next_tick
from tower.factory.model import Trigger

AGENT = "[agents.coder]\nentry = true\n"


def scheduled(trigger):
    return f'{AGENT}[pipelines.tick]\nentry = "coder"\nmessage = "Sweep"\ntrigger = {trigger}\n'


def test_a_start_trigger_fires_once_as_the_engine_starts(tower):
    shop = tower(scheduled('"start"'))
    coder = shop.puppet("coder")
    assert coder.flights == [{"from": "trigger", "body": "Sweep"}]
    coder.exit()
    shop.rewrite(scheduled('"start"') + "[agents.other]")
    shop.ask("reload")
    assert len(shop.status()["itineraries"]) == 1


def test_a_tick_is_skipped_while_the_last_itinerary_flies(tower):
    shop = tower(scheduled('{ every = "1h" }'))
    assert round((shop.board("summary")["next_firings"]["tick"] - time.time()) / 60) == 60
    assert shop.runs() == []
    shop.pass_time(3600)
    first = shop.puppet("coder")
    shop.pass_time(3600)
    assert len(shop.events("trigger.skipped")) == 1
    first.exit()
    shop.pass_time(3600)
    assert shop.puppet("coder")


@pytest.mark.parametrize("trigger", ['{ every = "1h" }', '{ cron = "0 * * * *" }'])
@pytest.mark.parametrize("absence", ["sleep", "downtime"])
def test_eight_missed_ticks_fire_once(factory, trigger, absence):
    shop = factory(scheduled(trigger))
    shop.pass_time((30 - time.localtime().tm_min) % 60 * 60)  # To half past, so that no real hour strikes.
    shop.start()
    until(lambda: shop.board("summary")["next_firings"])
    if absence == "downtime":
        shop.stop()
    shop.pass_time(8 * 3600)
    if absence == "downtime":
        shop.start()
    shop.puppet("coder").exit()
    assert len(shop.events("itinerary.opened", "trigger.")) == 1
    assert shop.board("summary")["next_firings"]["tick"] > shop.clock.now()


def test_cron_is_local_time(tower, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-5:30")
        time.tzset()
        at = tower(scheduled('{ cron = "0 9 * * 1-5" }')).board("summary")["next_firings"]["tick"]
    time.tzset()
    assert (time.gmtime(at)[3:5], time.gmtime(at).tm_wday < 5) == ((3, 30), True)


@pytest.mark.parametrize(
    ("cron", "start", "ticks"),
    [
        ("*/30 * * * *", "2026-11-01T04:45Z", "01 05:00, 01 05:30, 01 06:00, 01 06:30, 01 07:00"),
        ("30 1 * * *", "2026-11-01T04:45Z", "01 05:30, 02 06:30"),
        ("30 1 * * *", "2026-11-01T06:10Z", "02 06:30"),
        ("*/30 * * * *", "2026-03-08T06:15Z", "08 06:30, 08 07:00, 08 07:30"),
        ("30 2 * * *", "2026-03-08T06:15Z", "08 07:00, 09 06:30"),
    ],
)
def test_cron_follows_the_clocks_as_they_change(monkeypatch, cron, start, ticks):
    at, fired = datetime.fromisoformat(start).timestamp(), []
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        for _ in ticks.split(", "):
            at = next_tick(Trigger("cron", cron=cron), at)
            fired.append(time.strftime("%d %H:%M", time.gmtime(at)))
    time.tzset()
    assert ", ".join(fired) == ticks


def test_deferred_work_comes_back_when_due_with_its_label_flags_and_routes_even_after_a_restart(tower):
    routes = '[agents.next]\n[[routes]]\nfrom = "coder"\nto = "next"\npipelines = "tick"'
    shop = tower(scheduled('"manual"') + f"flags.deep.default = false\n{routes}", files={".env": ""})
    first = shop.send("tick", flags={"deep": True})
    coder = shop.puppet("coder")
    coder.read(".env")
    coder.call("defer", after="2h", body="Look again")
    coder.exit()
    assert shop.ended(first)["state"] == "succeeded"
    shop.restart().pass_time(7000)
    assert len(shop.runs()) == 1
    shop.pass_time(201)
    again = shop.puppet("coder")
    assert again.flights[0]["body"] == "Look again"
    assert again.label == "private"
    assert again.row["itinerary"] != first
    assert '"deep": true' in again.sh('cat "$TOWER_FLIGHT"')[1]
    assert again.send("next")


def test_ticks_may_be_allowed_to_overlap(tower):
    shop = tower(scheduled('{ every = "1h" }') + 'overlap = "allow"')
    for _ in range(2):
        shop.pass_time(3600)
        shop.puppet("coder")
    assert ([run["state"] for run in shop.runs()], shop.events("trigger.skipped")) == (["running"] * 2, [])


@pytest.mark.parametrize("entry", ['entry = "coder"', ""])
def test_a_pipeline_that_resumes_fires_only_for_deferred_work_that_is_due(tower, entry):
    shop = tower(f'{AGENT}[pipelines.tick]\n{entry}\ntrigger = {{ every = "1h" }}\nresumes = true')
    coder = shop.fly("coder")
    coder.call("defer", after="90m", body="Look again")
    coder.exit()
    shop.pass_time(3601)
    shop.pass_time(1801)
    assert len(shop.status()["itineraries"]) == 1
    shop.pass_time(1801)
    assert shop.puppet("coder").flights[0]["body"] == "Look again"


def test_work_that_defers_itself_again_and_again_is_held_to_max_runs(tower):
    shop = tower(AGENT + "[defaults]\nmax_runs = 2")
    shop.send("coder")
    answers = []
    for _ in range(3):
        coder = shop.puppet("coder")
        answers.append(coder.call("defer", after=0, body="again").get("refused"))
        coder.exit()
    assert answers == [None, None, "run_cap_reached"]


@pytest.mark.parametrize(("ending", "left"), [("cancel", 0), ("abort", 0), ("stop now", 1)])
def test_deferred_work_is_listed_until_it_is_cancelled_or_aborted(tower, ending, left):
    shop = tower(AGENT)
    coder = shop.fly("coder")
    flight = coder.call("defer", after="1h", body="Look again")["flight"]
    key = coder.exit()["itinerary"]
    assert all(words in shop.cli("status").stdout for words in (flight, "Look again"))
    {
        "cancel": lambda: shop.ask("cancel", id=key),
        "abort": lambda: shop.ask("ground_stop.abort"),
        "stop now": shop.stop,
    }[ending]()
    assert len(shop.status()["flights"]) == left
