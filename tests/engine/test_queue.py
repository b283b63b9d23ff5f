"""The order of the queue, and what flights wait for."""

import pytest

from tests.support.tower import COMMAND
from tests.support.waiting import until
from tower.engine.flights import time_slices
from tower.engine.runs import headroom

TWO = """
[defaults]
max_concurrent_runs = {slots}
[agents.a]
entry = true
max_concurrent = 1
[agents.b]
entry = true
"""


def body(puppet):
    return puppet.flights[0]["body"]


def test_flights_for_different_agents_start_in_the_order_that_they_were_sent(tower):
    shop = tower(TWO.format(slots=1))
    for number, agent in enumerate("abbab"):
        shop.send(agent, str(number))
    for number, agent in enumerate("abbab"):
        puppet = shop.puppet(agent)
        assert body(puppet) == str(number)
        puppet.exit()


def test_a_pass_does_not_look_at_the_flights_behind_an_agents_cap(tower, monkeypatch):
    shop = tower(TWO.format(slots=4))
    for _ in range(20):
        shop.send("a")
    looked_at, has_room = [], shop.engine._queue._has_room
    monkeypatch.setattr(shop.engine._queue, "_has_room", lambda *a: looked_at.append(a) or has_room(*a))

    assert (
        shop.inside(lambda: (looked_at.clear(), shop.engine._queue._depart_some(), len(looked_at)))[-1] == 1
    )
    assert body(shop.fly("b", "overtakes")) == "overtakes"


def test_a_rollback_keeps_the_order_of_the_queue(tower):
    shop = tower(TWO.format(slots=1))
    first = shop.fly("a")
    for number in range(3):
        shop.send("a", str(number))
    store = shop.engine.context.store
    order = shop.inside(lambda: list(store.flights.live))

    def fail_part_way():
        with store.transaction():
            for key in order[:2]:
                store.drop_flight(store.flights[key], "never committed")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        shop.inside(fail_part_way)
    assert (list(shop.board("flights")), shop.board("summary")["queued"]) == (order, 3)
    first.exit()
    assert body(shop.puppet("a")) == "0"


def test_a_flight_whose_start_raises_fails_and_blocks_no_other(tower, monkeypatch, caplog):
    shop = tower(TWO.format(slots=1))
    fitness = shop.engine._queue.fitness
    monkeypatch.setattr(
        shop.engine._queue, "fitness", lambda it: 1 / 0 if it.agent.name == "a" else fitness(it)
    )

    assert "ZeroDivisionError" in shop.ended(shop.send("a"))["fault"]
    assert shop.fly("b").exit()["state"] == "succeeded"
    caplog.clear()


def test_flights_wait_for_descriptors_and_then_all_succeed(factory):
    shop = factory(
        """
        [defaults]
        max_concurrent_runs = 99
        runner = "waits"
        [runners.waits]
        command = ["sh", "-c", "until [ -e go ]; do sleep 0.2; done"]
        [agents.a]
        entry = true
        """
    )
    shop.serve(["sh", "-c", 'ulimit -n 128; exec "$@"', "sh", *COMMAND])
    sent = [shop.send("a") for _ in range(30)]

    assert "raise `ulimit -n`" in until(lambda: shop.status()["notices"], "a notice")[0]
    assert shop.status()["queued"] > 0
    shop.put("go", "")
    assert {shop.ended(each)["state"] for each in sent} == {"succeeded"}
    assert not shop.status()["notices"]


def test_flights_wait_for_memory_and_the_operator_is_notified(tower, monkeypatch):
    monkeypatch.setattr(headroom, "memory", lambda: (2**20, 2**33))
    shop = tower('[tower]\nnotify = ["sh", "-c", "echo $0 >> told"]' + TWO.format(slots=4))
    shop.fly("b", "one run may always start")
    shop.send("b", "second")

    until(
        lambda: (shop.folder / "told").exists() and "memory" in (shop.folder / "told").read_text(), "`notify`"
    )
    assert shop.status()["queued"] == 1
    assert "less than 256 MB of memory" in shop.board("summary")["shortage"]
    monkeypatch.setattr(headroom, "memory", lambda: (2**32, 2**33))
    assert body(shop.puppet("b")) == "second"
    assert shop.board("summary")["shortage"] is None


def test_a_containers_memory_limit_counts_and_its_page_cache_is_available(tmp_path):
    (tmp_path / "memory.current").write_text("900\n")
    (tmp_path / "memory.stat").write_text("anon 600\ninactive_file 200\nactive_file 50\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert headroom.memory(tmp_path) == (350, 1000)
    (tmp_path / "memory.max").write_text("max\n")
    assert headroom.memory(tmp_path)[1] > 2**20


@pytest.mark.parametrize("how", ["abort", "stop"])
def test_a_queue_that_takes_many_slices_is_aborted_whole_before_the_answer(tower, monkeypatch, how):
    monkeypatch.setattr(time_slices, "TIME_SLICE", 0)
    shop = tower(TWO.format(slots=1))
    defers = shop.fly("a")
    defers.call("defer", after="1h", body="later")
    defers.exit()
    shop.fly("a")
    shop.inside(lambda: [shop.engine.dispatcher.begin("a", "work", {}) for _ in range(60)])
    shop.cli("ground-stop")
    shop.cli("ground-stop", "--abort") if how == "abort" else shop.stop()

    status = shop.status()
    assert [each["state"] for each in status["itineraries"]] == ["succeeded"] + ["aborted"] * 61
    assert (len(status["runs"]), len(status["flights"])) == (2, how == "stop")


def test_a_step_that_raises_is_undone_and_the_later_steps_still_run(tower, caplog):
    shop = tower(TWO.format(slots=1))
    store = shop.engine.context.store
    steps = [lambda: store.set("x", 1), lambda: store.set("y", 1) or 1 / 0, lambda: store.set("z", 1)]
    shop.inside(lambda: time_slices.TimeSlicer(shop.engine.context).add(steps))

    until(
        lambda: shop.inside(lambda: [store.setting(name) for name in "xyz"]) == [1, None, 1],
        "the other steps",
    )
    caplog.clear()
