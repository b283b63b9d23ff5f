"""A backlog on three nodes, while nodes, the scheduler and the engine are killed and links are cut.

TOWER_SEED chooses other faults. `shift.sh` writes the evidence, to files that every host appends to.
"""

import json
import os
import random
import time
from collections import Counter
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from tests.cluster.sites import PATIENCE
from tests.support.waiting import until

TASKS = 60
NODES = ("a", "b", "c")
KINDS = ("plain", "plain", "relayed", "plain", "retried")
"""A relayed task has two runs in one itinerary, and a retried one has two itineraries."""
LEASE, GIVE_UP_AFTER = 3, 8
FACTORY = """
[runners.shift]
command = {command}
[agents.builder]
runner = "shift"
[agents.finisher]
runner = "shift"
[[routes]]
from = "builder"
to = "finisher"
[pipelines.build]
entry = "builder"
workspace = "per-itinerary"
nodes = ["*"]
merge = "auto"
verify = ["sh", "-c", "! ls broken-*"]
max_attempts = 10
max_tasks = 6
"""


class Storm:
    """Each fault returns once it has been undone. The work on other nodes is wherever it happens to be."""

    def __init__(self, site, seed):
        self.site, self.dice, self.notes = site, random.Random(seed), site.root / "notes"
        self.notes.mkdir()
        command = json.dumps(["sh", str(Path(__file__).with_name("shift.sh")), str(self.notes)])
        times = {"lease": f"{LEASE}s", "give_up_after": f"{GIVE_UP_AFTER}s"}
        self.shop = site.factory(FACTORY.format(command=command), cluster=times).commit_all()
        self.shop.git("config", "user.name", "Operator")
        self.shop.git("config", "user.email", "operator@localhost")
        self.added = 0

    def add_tasks(self, count):
        for number in range(self.added, self.added + count):
            key = f"t{number}"
            self.shop.ask("tasks.add", title=key, key=key, body=f"job: {key} {KINDS[number % len(KINDS)]}")
        self.added += count

    def tasks(self):
        return self.shop.ask("tasks.list")["tasks"]

    def wait_until_left(self, most):
        """Fails only if no task has changed for a long time."""
        seen, deadline = None, 0
        while len(left := [task for task in self.tasks() if task["state"] != "done"]) > most:
            if seen != (seen := [(task["key"], task["state"], task["attempts"]) for task in left]):
                deadline = time.monotonic() + PATIENCE
            assert time.monotonic() < deadline, (left, self.shop.cli("status").stdout)
            assert not [task for task in left if task["state"] in ("blocked", "review")]
            time.sleep(0.2)

    def places(self, key):
        """Each run of a task with its host, once for every stretch in which no other run of it wrote."""
        lines = (self.notes / f"{key}.beats").read_text().split("\n")[:-1]
        return [tuple(line.split()) for line, _ in groupby(lines)]

    def check_no_task_ran_twice_at_once(self):
        for path in self.notes.glob("*.beats"):
            places = self.places(path.stem)
            assert len(dict(places)) == len(places), f"a run of {path.stem} went on beside another: {places}"

    @contextmanager
    def _busy_node(self):
        """Yields a node and a task whose run there cannot end by itself, so that it would write if it could."""
        holds = {name: self.notes / f"hold.{name}" for name in NODES}
        for path in self.notes.glob("*.held.*"):
            path.unlink()
        for hold in holds.values():
            hold.touch()
        self.add_tasks(3)
        held = until(lambda: sorted(self.notes.glob("*.held.*")), "a run to be held", PATIENCE)
        key, _, name = self.dice.choice(held).name.split(".")
        for other in holds.keys() - {name}:
            holds[other].unlink()
        yield self.site.nodes[name], key
        holds[name].unlink()

    def _any_moment(self):
        self.add_tasks(3)
        time.sleep(self.dice.uniform(0, 2))  # The moment is the thing under test.

    def _wait_until_flown_elsewhere(self, node, key):
        until(lambda: self.places(key)[-1][1] != node.host.name, f"{key} to leave {node.host}", PATIENCE, 0.1)

    def kill_the_engine(self):
        self._any_moment()
        self.shop.kill()
        self.shop.serve()

    def kill_the_scheduler(self):
        self._any_moment()
        self.site.scheduler.kill()
        self.site.start()

    def kill_a_node(self):
        self._any_moment()
        self.site.nodes[self.dice.choice(NODES)].kill()
        self.site.start()

    def kill_the_engine_and_a_busy_node(self):
        with self._busy_node() as (node, _):
            self.shop.kill()
            node.kill()
            node.start()
            self.shop.serve()

    def switch_off_a_busy_node(self):
        with self._busy_node() as (node, _):
            node.host.lose_power()
            node.program.wait()
            node.start()

    def cut_a_link_briefly(self):
        self._any_moment()
        host = self.site.hosts[self.dice.choice([*NODES, "engine", "scheduler"])]
        host.cut()
        time.sleep(self.dice.uniform(0.5, LEASE + 1))
        host.restore()

    def cut_off_a_busy_node_until_it_is_given_up(self):
        with self._busy_node() as (node, key):
            node.host.cut()
            self._wait_until_flown_elsewhere(node, key)
            node.host.restore()
            self.shop.nodes_are(**{node.host.name: "up"})

    def faults(self):
        faults = [
            self.kill_the_engine,
            self.kill_the_engine,
            self.kill_the_scheduler,
            self.kill_a_node,
            self.kill_a_node,
            self.kill_the_engine_and_a_busy_node,
            self.switch_off_a_busy_node,
            self.cut_a_link_briefly,
            self.cut_a_link_briefly,
            self.cut_off_a_busy_node_until_it_is_given_up,
        ]
        self.dice.shuffle(faults)
        return faults


def test_each_task_merges_once_runs_in_one_place_at_a_time_and_keeps_its_saved_work(site):
    storm = Storm(site.start(*NODES), int(os.environ.get("TOWER_SEED", 1)))
    shop = storm.shop.serve()
    shop.nodes_are(**dict.fromkeys(NODES, "up"))
    faults, began = storm.faults(), time.monotonic()
    for fault in faults:
        storm.add_tasks(TASKS // len(faults) - 3)
        print(f"{time.monotonic() - began:5.1f} s: {fault.__name__}")
        fault()
        storm.wait_until_left(8)
        storm.check_no_task_ran_twice_at_once()
    storm.wait_until_left(0)
    storm.check_no_task_ran_twice_at_once()

    tasks = storm.tasks()
    trailers = shop.git("log", "--format=%H %(trailers:key=Tower-Task,valueonly)", "--grep=^Tower-Task:")
    merges = Counter(filter(None, trailers.splitlines()))
    assert (merges, len(tasks)) == ({f"{task['commit']} {task['id']}": 1 for task in tasks}, TASKS)

    saved = {event["run"] for event in shop.events("run.ended") if event["state"] == "succeeded"}
    hosts = Counter()
    for task in tasks:
        places = storm.places(task["key"])
        merged = shop.git("show", f"main:work/{task['key']}").split()
        assert len(set(merged)) == len(merged), f"a run of {task['key']} was started twice: {merged}"
        assert set() < saved.intersection(dict(places)) <= set(merged), (task["key"], places)
        hosts.update(host for _, host in places)
    assert hosts.keys() == set(NODES)
    assert shop.git("status", "--porcelain") == ""
    print(
        f"{time.monotonic() - began:5.1f} s: {hosts.total()} runs, of which {len(saved)} succeeded: {hosts}"
    )
