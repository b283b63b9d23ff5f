"""Measures Tower beside its peers and beside bare floors, and prints the ratios: `make bench`."""

import argparse
import compileall
import os
import platform
import tempfile
from functools import partial
from pathlib import Path

from tests.bench import (
    agent_clis,
    apis,
    backlog,
    cluster,
    history,
    merging,
    parking,
    peers,
    processes,
    pull_requests,
    queue,
    screen,
    sources,
    stalls,
    worktrees,
)
from tests.bench.rig import FULL, ROOT, TINY, Rig

GROUPS = {
    "fleet": processes.fleet,
    "hand-off": processes.hand_off,
    "launch": agent_clis.launch,
    "ingest": processes.ingest,
    "gate": apis.gate,
    "messages": apis.idle_messages,
    "claims": apis.claims,
    "commands": apis.commands,
    "start": screen.start,
    "load": screen.under_load,
    "diffs": screen.long_diffs,
    "parked": parking.at_rest,
    "queue": queue.sends,
    "backlog": backlog.growth,
    "sources": sources.unchanged_poll,
    "stalls": stalls.stalls,
    "scaling": stalls.scaling,
    "history": history.growth,
    "worktrees": worktrees.open_and_close,
    "merging": merging.queue,
    "one-task": merging.one_task,
    "pull-requests": pull_requests.following,
    **{name: partial(cluster.in_a_closed_network, name) for name in cluster.GROUPS},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"only these, of: {', '.join(GROUPS)}")
    parser.add_argument(
        "--tiny", action="store_true", help="only show that it still runs; the figures mean nothing"
    )
    options = parser.parse_args()
    peers.install()
    for package in ("tower", "widgets"):
        compileall.compile_dir(ROOT / package, quiet=1)
    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}\n")
    print("| Work | Tower | Beside | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
    for name in options.groups or GROUPS:
        with (
            tempfile.TemporaryDirectory() as scratch,
            Rig(Path(scratch), TINY if options.tiny else FULL) as rig,
        ):
            for row in GROUPS[name](rig):
                print(row, flush=True)


if __name__ == "__main__":
    main()
