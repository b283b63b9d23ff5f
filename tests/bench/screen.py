"""The screen, in a real pseudo-terminal."""

import random
import re
import sys
import time
from statistics import quantiles

import psutil

from tests.bench import floors
from tests.bench.apis import fill
from tests.bench.rig import TOWER, interleaved, row, soon, within
from tests.support.backlog import Shop
from tests.support.terminal import Terminal
from tower.client.start import is_running

CHATTER = [
    "perl",
    "-e",
    '$| = 1; while (1) { print "line ", $n++, " of a chatty run\\n" for 1..10; select(undef, undef, undef, 0.05) }',
]
MB = 1_000_000


def opened(shop):
    return Terminal([TOWER], env=shop.env, cwd=shop.folder)


def start(rig):
    shop, live = rig.factory("[agents.a]\nentry = true"), []

    def ours():
        began = time.perf_counter()
        with opened(shop) as terminal:
            soon(lambda: "GROUND STOP" in terminal.raw)
            first = time.perf_counter() - began
            soon(lambda: "Nothing has run yet." in terminal.raw)
            live.append(time.perf_counter() - began)
        soon(lambda: not is_running(shop.home))
        time.sleep(0.3)  # The engine's process outlasts its socket by a moment.
        return first

    def bare():
        began = time.perf_counter()
        with Terminal([sys.executable, "-c", floors.APP], env=shop.env, cwd=shop.folder) as terminal:
            soon(lambda: "first frame" in terminal.raw)
            return time.perf_counter() - began

    first, floor = interleaved(3 * rig.size.rounds**2, ours, bare)
    yield within("first frame, with no engine running", first, "a bare Textual app", floor, 1.4)
    yield within("live data", sorted(live)[len(live) // 2], "the same", floor, 5)


def key_to_cursor(terminal, moves):
    """The 95th percentile of the time from each key until the cursor is painted on a row with that text."""
    dice, taken = random.Random(0), []
    for key, text in moves:
        time.sleep(dice.uniform(0.05, 0.15))
        painted, began = re.compile(rf"▌[^\n▌]*{text}"), time.perf_counter()
        terminal.press(key)
        soon(lambda painted=painted: painted.search(terminal.raw))
        taken.append(time.perf_counter() - began)
    return quantiles(taken, n=20)[-1]


def key_to_repaint(terminal, presses):
    """Moves the cursor down the scent field."""
    terminal.press("\t")
    terminal.expect("Mark")
    terminal.press("o")
    terminal.expect("by target")
    return key_to_cursor(terminal, [("j", f"t{number:05}") for number in range(1, presses + 1)])


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def under_load(rig):
    size = rig.size
    calm = fill(rig.flying(CHATTER).serve(), size.calls + 1)
    with opened(calm) as terminal:
        terminal.expect("t00")
        idle = key_to_repaint(terminal, size.calls)
        pair = [psutil.Process(calm.process.pid), psutil.Process(terminal.process.pid)]
        time.sleep(size.idle_seconds / 3)
        before = cpu_seconds(pair)
        time.sleep(size.idle_seconds)
        share = (cpu_seconds(pair) - before) / size.idle_seconds
    calm.stop()

    busy = fill(rig.flying(CHATTER).serve(), size.scents)
    for _ in range(size.runs):
        busy.send("a")
    with opened(busy) as terminal:
        terminal.expect(f"{size.runs} flying")
        loaded = key_to_repaint(terminal, size.calls)
        engine = psutil.Process(busy.process.pid)
        memory = sum(each.memory_info().rss for each in (engine, psutil.Process(terminal.process.pid))) / MB
        shims = [shim.memory_full_info().pss / MB for shim in engine.children()]
    load = f"{size.runs} runs printing 200 lines a second and {size.scents:,} scents"
    yield within(f"key to repaint, 95th percentile, with {load}", loaded, "idle", idle, 2)
    yield row(
        "memory of engine and screen, under that load",
        f"{memory:.0f} MB",
        "",
        "",
        "under 200 MB",
        memory < 200,
    )
    each = sum(shims) / len(shims)
    yield row(
        "memory for each run, besides its runner (PSS)", f"{each:.1f} MB", "", "", "under 4 MB", each < 4
    )
    yield row("idle engine and screen", f"{share:.2%} of a core", "", "", "under 1%", share < 0.01)


def long_diffs(rig):
    presses, lines = rig.size.calls, rig.size.diff_lines
    shop = Shop(rig.place(), merge="review")
    rig.callback(shop.close)
    fill(shop.serve(), presses + 1)
    for key in ("first", "second"):
        shop.add(key, f"seq -f '{key}_%05g = round(price * 1.2, 2)  # with tax' {lines} > {key}.py")
        shop.reaches(key, "review")
    with opened(shop) as terminal:
        terminal.expect("While you were away")
        terminal.press("\x1b")
        terminal.expect("tab Pane")
        idle = key_to_repaint(terminal, presses)
        terminal.press("b")
        terminal.expect("first_00001")
        opening = key_to_cursor(terminal, [("j", "second"), ("k", "first")] * (presses // 2 + 1))
        terminal.press("\r")
        terminal.expect("first_00001")
        terminal.press("j")
        terminal.expect("@@")
        reading = key_to_cursor(terminal, [("j", f"first_{number:05}") for number in range(1, presses + 1)])
        memory = sum(psutil.Process(each.process.pid).memory_info().rss for each in (shop, terminal)) / MB
    work = "key to repaint, 95th percentile"
    yield within(f"{work}, when each key opens a diff of {lines:,} lines", opening, "idle", idle, 3)
    yield within(f"{work}, scrolling that diff", reading, "idle", idle, 3)
    yield row(
        "memory of engine and screen, after that", f"{memory:.0f} MB", "", "", "under 200 MB", memory < 200
    )
