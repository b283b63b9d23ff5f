"""Whether a long history slows anything down."""

import time
from contextlib import closing
from functools import partial

import psutil

from tests.bench.apis import quietly
from tests.bench.processes import relay, towers_hand_off
from tests.bench.rig import TOWER, interleaved, timed, within
from tower.factory.model import Rails
from tower.protocol import events
from tower.rules.records import Flight, FlightState, Itinerary, ItineraryState, Run, RunState
from tower.store.opening import open_for_writing
from tower.store.store import Store


def with_history(rig, runs):
    """Two runs to an itinerary, each with its flight and events, spread over two months."""
    shop = relay(rig)
    shop.home.create()
    with (
        closing(Store(open_for_writing(shop.home.store), shop.home.store, time.time)) as store,
        store.transaction(),
    ):
        for number in range(runs):
            at, key = time.time() - 60 * 86400 * (1 - number / runs), f"itn-{number // 2}"
            if number % 2 == 0:
                store.itineraries.put(
                    Itinerary(key, "a", Rails(), at, state=ItineraryState.SUCCEEDED, ended_at=at)
                )
            store.add_flight(
                Flight(f"flt-{number}", key, "a", "a", 9, at, FlightState.FLOWN), "Fix the rounding"
            )
            how = {"state": RunState.SUCCEEDED, "ended_at": at, "cost_usd": 0.01}
            store.runs.put(
                Run(f"run-{number}", "a", key, f"flt-{number}", 8, at, "/shop", "/shop", "it", **how)
            )
            store.spending.add(at, 0.01)
            for kind in (events.FlightSent, events.RunStarted, events.RunEnded):
                store.events.add(kind(run=f"run-{number}", itinerary=key))
    return shop


def growth(rig):
    few = rig.size.history
    shops = [with_history(rig, 10 * few), with_history(rig, few)]

    def start(shop):
        shop.stop()
        return timed(lambda: shop.serve().ask("watch"))

    def status(shop):
        return quietly(TOWER, "status", "--json", cwd=shop.folder)

    def memory(shop):
        return psutil.Process(shop.process.pid).memory_info().rss

    for name, measure, rounds in (
        ("start", start, 3),
        ("`status`", status, 5),
        ("hand-off", towers_hand_off, 1),
    ):
        long, short = interleaved(rounds * rig.size.rounds, *(partial(measure, shop) for shop in shops))
        yield within(f"{name}, with {10 * few:,} runs of history", long, f"with {few:,}", short, 1.2)
    yield within(
        "memory, likewise",
        memory(shops[0]),
        f"with {few:,}",
        memory(shops[1]),
        1.2,
        lambda n: f"{n / 1e6:.0f} MB",
    )
