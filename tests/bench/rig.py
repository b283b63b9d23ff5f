"""What the benchmarks share: sizes, a scratch folder, engines, and rows of results."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.support.processes import kill_tree, working_in
from tests.support.tower import Tower

ROOT = Path(__file__).parents[2]
TOWER = str(Path(sys.executable).with_name("tower"))


@dataclass(frozen=True)
class Size:
    rounds: int
    runs: int
    stop_seconds: float
    """How long a peer has to stop its processes."""
    calls: int
    scents: int
    megabytes: int
    history: int
    idle_seconds: float
    tracked: int
    ignored: int
    diff_lines: int
    merges: int
    check_seconds: float
    nodes: int
    runs_a_node: int
    waiting_tasks: int


FULL = Size(
    rounds=3,
    runs=100,
    stop_seconds=30,
    calls=100,
    scents=10_000,
    megabytes=100,
    history=10_000,
    idle_seconds=30,
    tracked=100_000,
    ignored=400_000,
    diff_lines=5000,
    merges=20,
    check_seconds=5,
    nodes=50,
    runs_a_node=20,
    waiting_tasks=32,
)
TINY = Size(
    rounds=1,
    runs=2,
    stop_seconds=0.2,
    calls=3,
    scents=200,
    megabytes=1,
    history=10,
    idle_seconds=0.2,
    tracked=200,
    ignored=800,
    merges=3,
    check_seconds=0.1,
    diff_lines=50,
    nodes=1,
    runs_a_node=2,
    waiting_tasks=1,
)


class Rig(ExitStack):
    def __init__(self, folder, size):
        super().__init__()
        self.folder, self.size = folder.resolve(), size
        os.environ["TOWER_HOME"] = str(self.folder / "state")
        os.environ["XDG_CONFIG_HOME"] = str(self.folder / "config")
        self._made = 0
        self.callback(sweep, self.folder)

    def place(self):
        self._made += 1
        (folder := self.folder / str(self._made)).mkdir()
        return folder

    def factory(self, toml, **options):
        tower = Tower(self.place(), toml, **options)
        self.callback(tower.close)
        return tower

    def flying(self, command, rest="", **options):
        """An engine whose one agent runs a command."""
        runner = f"[runners.it]\ncommand = {json.dumps(command)}"
        defaults = "[defaults]\nmax_concurrent_runs = 999\nmax_hops = 999\nmax_runs = 999"
        return self.factory(
            f'{defaults}\n{runner}\n[agents.a]\nentry = true\nrunner = "it"\n{rest}', **options
        )

    def as_claude(self, script, rest=""):
        """An engine that takes a shell script for Claude Code."""
        toml = '[runners.it]\ncli = "claude"\nprogram = "./cli"\n[agents.a]\nentry = true\nrunner = "it"'
        tower = self.factory(f"{toml}\n{rest}", files={"cli": stand_in_for_claude(script)})
        (tower.folder / "cli").chmod(0o755)
        return tower

    def background(self, *argv, **options):
        process = self.enter_context(subprocess.Popen(argv, cwd=self.folder, **options))
        self.callback(kill_tree, process.pid)
        return process


def stand_in_for_claude(script):
    """A program that proves its hook, as Claude Code does, and then runs a shell script."""
    hello = """curl -s --noproxy '*' -H "Authorization: Bearer $TOWER_TOKEN" "${TOWER_MCP_URL%mcp}hook" """
    hello += """-d '{"hook_event_name": "UserPromptSubmit"}' >/dev/null"""
    return f'#!/bin/sh\n[ "$1" != --version ] || exec echo 9.9.9\n{hello}\n{script}'


def sweep(folder):
    """Kills what a benchmark started in its own folder and left behind, and counts it."""
    left = working_in(folder)
    for pid in left:
        kill_tree(pid)
    return len(left)


def timed(work, *arguments, **named):
    began = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - began


def soon(condition, patience=60):
    """Waits with a finer grain than a test needs."""
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "a benchmark waited too long"
        time.sleep(0.001)


def interleaved(rounds, *contenders):
    """The median of each, taken in turns so that a busy moment falls on all alike."""
    return [
        median(taken) for taken in zip(*([each() for each in contenders] for _ in range(rounds)), strict=True)
    ]


def spelt(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(work, ours, beside, ratio, goal, met):
    return f"| {work} | {ours} | {beside} | {ratio} | {goal} | {'yes' if met else '**no**'} |"


def within(work, ours, name, theirs, most, unit=spelt):
    ratio = ours / theirs
    return row(work, unit(ours), f"{name}: {unit(theirs)}", f"{ratio:.2f}×", f"within {most}×", ratio <= most)


def ahead(work, ours, peers, least, of=None):
    """Against the fastest of the peers, or of those named in `of`."""
    ratio = min(peers[name] for name in of or peers) / ours
    goal = (f"{least}× faster" if least > 1 else "faster") + (f" than {' and '.join(of)}" if of else "")
    beside = ", ".join(f"{name}: {spelt(seconds)}" for name, seconds in peers.items())
    return row(
        work,
        spelt(ours),
        beside,
        f"{ratio:.1f}× faster" if ratio >= 1 else f"{1 / ratio:.1f}× slower",
        goal,
        ratio >= least,
    )
