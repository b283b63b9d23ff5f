"""What it costs to poll a source whose list has not changed."""

import asyncio
import json
import subprocess
import time
from functools import partial

from tests.bench.rig import interleaved, soon, timed, within

EVERY = 3600
FACTORY = """
[agents.builder]
[pipelines.build]
entry = "builder"
max_tasks = 1
source = {{ command = {command}, every = {every} }}
"""
COMMANDS = (["jq", "map({number, title, body, url})", "list.json"], ["cat", "list.json"])


async def poll(shop):
    """Runs on the engine's loop, and times a poll from its alarm to its end."""
    ended = asyncio.Event()
    disconnect = shop.engine.sources.polled.connect(lambda _pipeline: ended.set())
    began = time.perf_counter()
    shop.clock.move(EVERY)
    await ended.wait()
    disconnect()
    return time.perf_counter() - began


def bare(command, folder):
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


def unchanged_poll(rig):
    count = max(rig.size.history // 10, 5)
    body = "Totals of 0.005 are rounded up, and should be rounded half to even.\n" * 15
    items = [
        {"number": n, "title": f"Fix report {n}", "body": body, "url": f"https://tracker.test/issues/{n}"}
        for n in range(count)
    ]
    for command in COMMANDS:
        toml = FACTORY.format(command=json.dumps(command), every=EVERY)
        shop = rig.factory(toml, files={"list.json": json.dumps(items)}).start()
        soon(partial(shop.events, "run.started"))
        ours, theirs = interleaved(
            10 * rig.size.rounds,
            lambda shop=shop: shop.wait_inside(poll(shop)),
            partial(timed, bare, command, shop.folder),
        )
        assert not shop.status()["notices"]
        shop.stop()
        work = f"an unchanged poll of {count:,} items, from `{command[0]}`"
        yield within(work, ours, "running it and parsing its JSON", theirs, 2)
