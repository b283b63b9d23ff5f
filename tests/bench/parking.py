"""What parked runs cost while they wait."""

import time

import psutil

from tests.bench.rig import row, soon
from tests.bench.screen import cpu_seconds
from tests.support.puppets import ASKS


def at_rest(rig):
    size = rig.size
    tower = rig.flying(ASKS, '[tower]\nunanswered = "park"\npark_after = "1s"').serve()
    for _ in range(size.runs):
        tower.send("a")
    soon(lambda: len(tower.events("run.ended")) == size.runs)
    tower.kill()
    engine = psutil.Process(tower.serve().process.pid)
    time.sleep(size.idle_seconds / 3)
    tree = [engine, *engine.children(recursive=True)]
    before = cpu_seconds(tree)
    time.sleep(size.idle_seconds)
    share = (cpu_seconds(tree) - before) / size.idle_seconds
    parked = [run for run in tower.runs() if run["state"] == "parked"]
    assert len(parked) == len(tower.status()["questions"]) == size.runs
    alive = sum(psutil.pid_exists(run["pid"]) for run in parked)
    yield row(
        f"engine with {size.runs} parked runs, after a restart",
        f"{share:.2%} of a core, {alive} runs' processes",
        "",
        "",
        "under 1%, and none",
        share < 0.01 and not alive,
    )
