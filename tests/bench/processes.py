"""Starting, freezing, handing off and reading output."""

import json
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import closing
from functools import partial
from statistics import median

import psutil

from tests.bench import floors
from tests.bench.peers import Honcho, Pm2, Supervisor
from tests.bench.rig import GIVEN_UP_AFTER, ahead, interleaved, row, soon, sweep, timed, within
from tests.support.processes import is_frozen, working_in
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


def fleet(rig):
    count, starts, stops, missed, left = rig.size.runs, defaultdict(list), defaultdict(list), 0, {}
    for _ in range(rig.size.rounds):
        for name, trees in (("tower", count), ("five times", 5 * count)):
            started, stopped, escaped = towers_fleet(rig, trees)
            starts[name].append(started)
            stops[name].append(stopped)
            missed += escaped
        stops["floor"].append(bare_freeze(rig, count))
        for kind in (Supervisor, Pm2, Honcho):
            with closing(kind(folder := rig.place(), TREE, count)) as peer:
                starts[kind.__name__.lower()].append(timed(until_ready, folder, count, peer.start))
                settle(folder, 3 * count)
                stops[kind.__name__.lower()].append(timed(peer.stop))
                left[kind.__name__.lower()] = sum(
                    psutil.Process(pid).name() == "sleep" for pid in working_in(folder)
                )
            sweep(folder)
    start, stop = ({name: median(taken) for name, taken in each.items()} for each in (starts, stops))
    peers = ("supervisor", "pm2", "honcho")
    work = f"Ground Stop, {count} trees of three"
    yield ahead(work, stop["tower"], {name: stop[name] for name in peers}, 15, given_up_after=GIVEN_UP_AFTER)
    yield within("the same", stop["tower"], "a bare shim and walk", stop["floor"], 2)
    yield within(f"Ground Stop, {5 * count} trees", stop["five times"], f"{count} trees", stop["tower"], 6)
    yield row(
        "processes missed",
        missed,
        ", ".join(f"{name}: {left[name]}" for name in peers),
        "",
        "none",
        not missed,
    )
    yield ahead(
        f"starting {count} runs", start["tower"], {name: start[name] for name in peers}, 1, of=peers[:2]
    )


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
    yield ahead(
        "the same as Claude Code's stream, parsed and priced",
        parsed,
        {**peers, "`json.loads` alone": floor},
        1,
        of=["pm2"],
    )
