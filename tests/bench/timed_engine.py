"""Runs `tower`, and appends each step that blocks its event loop for long to the file `slow-steps`."""

import asyncio.events
import sys
from time import perf_counter, thread_time

from tower.cli.entry import main

_WORTH_NOTING = 0.002
_run = asyncio.events.Handle._run


def run_timed(handle):
    began, cpu = perf_counter(), thread_time()
    _run(handle)
    if (took := perf_counter() - began) > _WORTH_NOTING:
        with open("slow-steps", "a") as steps:
            step = str(getattr(handle._callback, "__self__", handle))[:100]
            print(took, f"({(thread_time() - cpu) * 1000:.0f} ms of CPU) {step}", file=steps)


if __name__ == "__main__":
    asyncio.events.Handle._run = run_timed
    sys.exit(main())
