"""Whether a long queue slows a send, whatever its flights wait for."""

import threading
import time
from contextlib import closing, suppress
from functools import partial

from tests.bench.rig import interleaved, soon, timed, within
from tower.client import control
from tower.factory.model import Rails
from tower.protocol.errors import TowerError
from tower.protocol.requests import WatchBoard
from tower.rules.records import Flight, Itinerary
from tower.store.opening import open_for_writing
from tower.store.store import Store

FACTORY = """
[defaults]
runner = "sleeps"
max_concurrent_runs = {slots}
[runners.sleeps]
command = ["sleep", "600"]
[runners.limited]
command = ["sleep", "600"]
[agents.busy]
entry = true
max_concurrent = 1
[agents.other]
[agents.paused]
runner = "limited"
"""
WAITING_FOR = {
    "a slot": "other",
    "an agent's cap": "busy",
    "fuel": "other",
    "a paused runner": "paused",
    "a Ground Stop": "other",
}
"""Each reason, and the agent that the waiting flights are for."""


def with_queue(rig, reason, flights):
    """An engine with one run of `busy`, so that each further send to it is only queued, and a client watching."""
    shop = rig.factory(FACTORY.format(slots=1 if reason in ("a slot", "a Ground Stop") else 4))
    shop.home.create()
    now = time.time()
    with (
        closing(Store(open_for_writing(shop.home.store), shop.home.store, time.time)) as store,
        store.transaction(),
    ):
        store.set("paused_runners", {"limited": now + 3600})
        for number, to in enumerate(["busy", *[WAITING_FOR[reason]] * flights]):
            spent = 99.0 if number and reason == "fuel" else 0.0
            store.itineraries.put(Itinerary(f"itn-{number}", to, Rails(), now, spent_usd=spent))
            store.add_flight(
                Flight(f"flt-{number}", f"itn-{number}", "operator", to, 9, now), "Fix the rounding"
            )
    shop.serve()
    soon(lambda: shop.board("summary")["flying"])
    if reason == "fuel" and flights:
        soon(lambda: shop.itinerary(f"itn-{flights}")["needs"])
    if reason == "a Ground Stop":
        shop.cli("ground-stop")
    watching = threading.Event()
    threading.Thread(target=watch, args=(shop, watching), daemon=True).start()
    assert watching.wait(60)
    return shop


def watch(shop, watching):
    with suppress(TowerError):
        for _ in control.stream(shop.home, WatchBoard(screen=True)):
            watching.set()


def sends(rig):
    many = rig.size.history // 2
    for reason in WAITING_FOR:
        shops = [with_queue(rig, reason, many), with_queue(rig, reason, 0)]
        # Under a Ground Stop a send is refused, so that is what is timed.
        send = [partial(timed, send_or_be_refused, shop) for shop in shops]
        long, empty = interleaved(rig.size.calls, *send)
        yield within(f"a send, with {many:,} flights waiting for {reason}", long, "with none", empty, 1.5)
        for shop in shops:
            shop.stop()


def send_or_be_refused(shop):
    try:
        shop.send("busy")
    except TowerError as error:
        if error.code != "ground_stop":
            raise
