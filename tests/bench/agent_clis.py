"""From launch to the first model request: each real CLI under Tower, beside the same CLI alone."""

import json
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.agents.airfield import PATIENCE, Airfield, link_system_programs
from tests.agents.clis import CLIS
from tests.bench.rig import ROOT, interleaved, within
from tests.support.model_server import ModelServer
from tower.factory.clis import CLIS as SPECS


def launch(rig):
    """The CLIs must have no network but loopback, so another process takes the measurements."""
    measuring = (sys.executable, "-m", __name__, rig.place(), str(rig.size.rounds**2))
    figures = json.loads(subprocess.check_output(["sh", ROOT / "tests/agents/offline", *measuring]))
    for name, (ours, bare) in figures.items():
        yield within(f"from launch to the first model request: {SPECS[name].title}", ours, "alone", bare, 1.2)


def _until_asked(field, fly):
    asked = Future()
    script = field.script(lambda: asked.set_result(time.perf_counter()) or [])
    began = time.perf_counter()
    assert fly(script, asked), "the run failed"
    return asked.result(0) - began


def _measure(field, cli, rounds):
    def under_tower(script, asked):
        itinerary = field.send(script, cli.name)
        # Polling the engine any sooner would slow what is being timed.
        asked.result(PATIENCE)
        return field.landed(itinerary)[0]["state"] == "succeeded"

    def alone(script, _asked):
        return field.fly_bare(cli, script.cue)

    # The first run unpacks the CLI and fills its caches, and the engine asks for its version.
    _until_asked(field, under_tower)
    return interleaved(rounds, *(partial(_until_asked, field, fly) for fly in (under_tower, alone)))


def main(folder, rounds):
    with ModelServer() as model, ExitStack() as stack:
        field = Airfield(folder, model, link_system_programs(folder / "programs"), folder / "cache")
        stack.callback(field.end_processes)
        field.open(agents={cli.name: {"runner": cli.name} for cli in CLIS})
        print(json.dumps({cli.name: _measure(field, cli, rounds) for cli in CLIS}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
