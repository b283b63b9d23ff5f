"""Whether a long backlog slows the choice of the next task, and how the time to list it grows."""

import json
from functools import partial
from itertools import pairwise
from statistics import median

from tests.bench.apis import quietly
from tests.bench.rig import TOWER, interleaved, soon, within
from tower.cli import reach
from tower.protocol.task_requests import GetTask, ListTasks

FACTORY = """
[runners.quick]
command = ["true"]
[agents.builder]
runner = "quick"
[pipelines.build]
entry = "builder"
max_tasks = 1
"""


def with_backlog(rig, count):
    """Its tasks have seven priorities, and every tenth waits for the one before it."""
    shop = rig.factory(FACTORY)
    tasks = [
        {
            "title": f"Fix the rounding in report {n}",
            "key": n,
            "priority": n % 7,
            "after": [n - 1] * (n % 10 == 9),
        }
        for n in range(count)
    ]
    shop.cli("tasks", "import", "-", input=json.dumps(tasks))
    return shop


def choosing(shop, samples):
    """The time from one task's end to the next one's start, as the engine records them."""
    shop.serve()
    soon(lambda: len(shop.events("run.ended")) > samples)
    shop.stop()
    done = [task for task in reach.query(shop.home, ListTasks())["tasks"] if task["state"] == "done"]
    return median(
        reach.query(shop.home, GetTask(id=later["id"]))["attempts"][0]["started_at"] - earlier["changed_at"]
        for earlier, later in pairwise(sorted(done, key=lambda task: task["changed_at"]))
    )


def growth(rig):
    many = rig.size.history
    some, few = max(many // 10, 5), max(many // 100, 5)
    long, middling, short = (with_backlog(rig, count) for count in (many, some, few))
    listings = [partial(quietly, TOWER, "tasks", cwd=shop.folder) for shop in (long, middling)]
    ours, theirs = interleaved(3 * rig.size.rounds, *listings)
    yield within(f"`tower tasks`, with {many:,} open", ours, f"with {some:,}", theirs, many // some)
    ours, theirs = (choosing(shop, few // 2) for shop in (long, short))
    yield within(f"choosing the next task, with {many:,} open", ours, f"with {few:,}", theirs, 2)
