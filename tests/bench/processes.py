"""Starting, freezing, handing off and reading output."""

import json
import math
import sqlite3
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from statistics import median

import psutil

from tests.bench import floors
from tests.bench.peers import Honcho, Pm2, Supervisor
from tests.bench.rig import ahead, interleaved, row, soon, spelt, sweep, timed, within
from tests.support.processes import is_alive, is_frozen, working_in
from tower.client import control
from tower.protocol import requests

TREE = ["sh", "-c", "setsid sleep 900 & (trap '' TERM; exec sleep 900) & echo >> ready; exec sleep 900"]
SENDER = '[agents.sender]\nentry = true\n[[routes]]\nfrom = "sender"\nto = "a"'
RELAY = """
echo $EPOCHREALTIME >> stamps
tower call send '{"to": "a", "body": ""}' >/dev/null
echo $EPOCHREALTIME >> stamps
"""


def until_ready(folder, count, start):
    (ready := folder / "ready").write_text("")
    start()
    soon(lambda: ready.stat().st_size == count)


def settle(folder, processes):
    soon(lambda: len(working_in(folder)) >= processes)


def towers_fleet(rig, count):
    """Like a peer, it knows of all its runs beforehand: they depart as the one that sent them exits."""
    shop = rig.flying(TREE, SENDER).serve()
    sender = shop.fly("sender")
    for _ in range(count):
        sender.send("a")
    started = timed(until_ready, shop.folder, count, partial(sender.order, "exit"))
    settle(shop.folder, 3 * count)
    stops, missed = [], 0
    for _ in range(3):
        stops.append(timed(shop.ask, "ground_stop.engage"))
        missed += sum(not is_frozen(pid) for pid in working_in(shop.folder) if pid != shop.process.pid)
        shop.ask("ground_stop.release")
        soon(lambda: not any(map(is_frozen, working_in(shop.folder))))
    shop.ask("ground_stop.abort")
    shop.stop()
    return started, median(stops), missed


def bare_freeze(rig, count):
    folder, shims = rig.place(), []
    start = partial(subprocess.Popen, floors.under_a_shim(TREE), cwd=folder)
    until_ready(folder, count, lambda: shims.extend(start() for _ in range(count)))
    settle(folder, 4 * count)
    took = timed(floors.freeze, [shim.pid for shim in shims])
    sweep(folder)
    for shim in shims:
        shim.wait()
    return took


def peers_fleet(rig, kind, count):
    """The time to start, the time until no process runs (infinite if some still do), and how many still do."""
    with closing(kind(folder := rig.place(), TREE, count)) as peer:
        started = timed(until_ready, folder, count, peer.start)
        soon(lambda: len(sleepers(folder)) == 3 * count)
        running, began = sleepers(folder), time.perf_counter()
        peer.stop()
        while running and time.perf_counter() < began + rig.size.stop_seconds:
            if is_alive(running[-1]):
                time.sleep(0.001)
            else:
                running.pop()
        stopped = time.perf_counter() - began
        left = sum(map(is_alive, running))
    sweep(folder)
    return started, math.inf if left else stopped, left


def sleepers(folder):
    named = {each.pid for each in psutil.process_iter(["name"]) if each.info["name"] == "sleep"}
    return [pid for pid in working_in(folder) if pid in named]


def stopping(work, ours, peers, patience):
    """A peer that leaves processes running has no ratio."""
    beside = ", ".join(
        f"{name}: {spelt(seconds) if seconds < math.inf else f'not in {patience} s'}"
        for name, seconds in peers.items()
    )
    ratio = min(peers.values()) / ours
    shown = f"{ratio:.0f}× faster" if ratio < math.inf else ""
    return row(work, spelt(ours), beside, shown, "15× faster than any that gets there", ratio >= 15)


def fleet(rig):
    count, starts, stops, left = rig.size.runs, defaultdict(list), defaultdict(list), defaultdict(list)
    peers = {"supervisor": Supervisor, "pm2": Pm2, "honcho": Honcho}
    contenders = {
        "tower": partial(towers_fleet, rig, count),
        "five times": partial(towers_fleet, rig, 5 * count),
        **{name: partial(peers_fleet, rig, kind, count) for name, kind in peers.items()},
    }
    for _ in range(rig.size.rounds):
        for name, contender in contenders.items():
            for figures, figure in zip((starts, stops, left), contender(), strict=True):
                figures[name].append(figure)
        stops["floor"].append(bare_freeze(rig, count))
    start, stop = ({name: median(taken) for name, taken in each.items()} for each in (starts, stops))
    work = f"Ground Stop, {count} trees of three, until no process runs"
    yield stopping(work, stop["tower"], {name: stop[name] for name in peers}, rig.size.stop_seconds)
    yield within("the same", stop["tower"], "a bare shim and walk", stop["floor"], 2)
    yield within(f"Ground Stop, {5 * count} trees", stop["five times"], f"{count} trees", stop["tower"], 6)
    missed = sum(left["tower"] + left["five times"])
    theirs = ", ".join(f"{name}: {median(left[name])}" for name in peers)
    yield row("processes left running", missed, theirs, "", "none", not missed)
    yield ahead(f"starting {count} runs", start["tower"], {name: start[name] for name in peers}, 1)


def relay(rig):
    return rig.flying(
        ["bash", "-c", RELAY], '[[routes]]\nfrom = "a"\nto = "a"\n[pipelines.p]\nentry = "a"\nmax_hops = 12'
    )


def gap(folder):
    """The median time from one run's last instruction to the next one's first."""
    stamps = list(map(float, (folder / "stamps").read_text().replace(",", ".").split()))
    (folder / "stamps").unlink()
    return median(begin - end for end, begin in zip(stamps[1::2], stamps[2::2], strict=False))


def ended(shop, target):
    """Waits without asking again and again, which would be work for the engine."""
    key = shop.send(target)
    for update in control.stream(shop.home, requests.WatchBoard(topics=["itineraries"])):
        if (update["itineraries"].get(key) or {}).get("ended_at"):
            return update["itineraries"][key]
    raise AssertionError("the engine ended")


def towers_hand_off(shop):
    ended(shop, "p")
    return gap(shop.folder)


def hand_off(rig):
    shop, folder = relay(rig).serve(), rig.place()

    def floor():
        with closing(sqlite3.connect(folder / "db", isolation_level=None)) as store:
            store.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS t (a)"
            )
            for _ in range(12):
                subprocess.run(floors.under_a_shim(["bash", "-c", RELAY.replace("tower", ":")]), cwd=folder)
                store.execute("INSERT INTO t VALUES (1)")
        return gap(folder)

    ours, bare = interleaved(rig.size.rounds, partial(towers_hand_off, shop), floor)
    yield within(
        "hand-off, from one run's exit to the next one's start", ours, "a commit and a bare shim", bare, 3
    )


def stream(path, megabytes):
    """Claude Code's stream, each reply a call with a result of 1 kB. Its last line serves a script too."""
    with open(path, "w") as file:
        while file.tell() < megabytes * 1_000_000:
            key = f"id-{file.tell()}"
            usage = {"input_tokens": 1, "cache_read_input_tokens": file.tell() % 97, "output_tokens": 1}
            call = {"type": "tool_use", "id": key, "name": "Glob", "input": {"pattern": "src/**/*.py"}}
            reply = {"id": key, "model": "claude-sonnet-4-6", "usage": usage, "content": [call]}
            result = {"type": "tool_result", "tool_use_id": key, "content": "src/shop/cart/totals.py\n" * 42}
            print(json.dumps({"type": "assistant", "message": reply}), file=file)
            print(json.dumps({"type": "user", "message": {"content": [result]}}), file=file)
        print(json.dumps({"type": "result", "is_error": False, "total_cost_usd": 5}), file=file)
    return path.stat().st_size


def ingest(rig):
    size = stream(source := rig.folder / "stream", rig.size.megabytes)
    script, claude = rig.flying(["cat", str(source)]).serve(), rig.as_claude(f"exec cat {source}").serve()

    def ours(shop):
        def fly():
            itinerary = ended(shop, "a")
            assert (itinerary["state"], itinerary["spent_usd"] > 0) == ("succeeded", True)

        return timed(fly)

    def theirs(kind):
        """Its process stays, since pm2 drops what it has yet to read from one that has exited."""
        with closing(kind(rig.place(), ["sh", "-c", f"cat {source}; sleep 900"], 1)) as peer:
            return timed(
                lambda: (
                    peer.start(),
                    soon(lambda: peer.output.exists() and peer.output.stat().st_size >= size),
                )
            )

    contenders = (
        partial(ours, script),
        partial(ours, claude),
        partial(theirs, Pm2),
        partial(theirs, Supervisor),
    )
    as_text, parsed, pm2, supervisor, floor = interleaved(
        rig.size.rounds, *contenders, partial(timed, floors.parse, source)
    )
    peers = {"pm2": pm2, "supervisor": supervisor}
    yield ahead(f"{rig.size.megabytes} MB of a script's output, metered", as_text, peers, 1, of=["pm2"])
    yield within(
        "the same as Claude Code's stream, parsed and priced", parsed, "`json.loads` alone", floor, 3
    )
