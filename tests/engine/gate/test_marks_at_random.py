"""On any graph, whatever could have seen a stranger's text is marked, and nothing else is.

The model knows nothing of Tower's labels. It keeps, for each run, file and notebook, the set of origins whose text may
be in it. Secrets are a second origin, so that neither axis can hide or replace the other.
TOWER_FUZZ=50 runs 50 seeds.
"""

import itertools
import os
import random

import pytest

from tests.support import marks
from tests.support.files import outlast_file_times
from tower.rules.records import Resumption

STRANGER, SECRET = "STRANGER", "SECRET"
AGENTS, TALKERS = "abcd", "cd"
LOGBOOK = "logbook"
MOST_ALIVE = 5
JOIN = """
[agents.fan]
entry = true
[agents.left]
[agents.right]
[agents.judge]
[agents.worker]
[agents.wary]  # with it, marked scents are withheld
entry = true
trusted_only = true
[[routes]]
from = "fan"
to = ["left", "right"]
[[routes]]
from = ["left", "right"]
to = "judge"
join = "all"
[pipelines.backlog]
entry = "worker"
max_tasks = 99
[pipelines.tick]
trigger = { every = "1m" }
resumes = true
[defaults]
max_concurrent_runs = 99
max_runs = 999
max_hops = 99
max_spawn_generations = 99
"""


class World:
    def __init__(self, factory, seed):
        self.dice = dice = random.Random(seed)
        self.edges = [pair for pair in itertools.product(AGENTS, AGENTS) if dice.random() < 0.6]
        toml = JOIN + marks.OPEN_GATE + marks.CLI_RUNNER + '[scent]\non_conflict = "warn"\n'
        for name in AGENTS:
            toml += f'[agents.{name}]\nentry = true\nadds_tasks = ["backlog"]\n'
            toml += 'runner = "cli"\n' * (name in TALKERS)
        for sender, to in self.edges:
            mode = dice.choice(["async", "spawn"])
            toml += f'[[routes]]\nfrom = "{sender}"\nto = "{to}"\ndepart = "now"\nmode = "{mode}"\n'
        self.shop = factory(toml, files={".env": f"{SECRET}=1\n", "src/cart": "text of the cart\n"})
        marks.install_cli(self.shop)
        self.shop.start()
        self.runs = {}
        self.files = {".env": {SECRET}, "src/cart": set()}
        self.folders = ["src"]
        self.notes = {}
        self.numbers = itertools.count()

    def step(self):
        if len(self.runs) < 2:
            return self.meet(self.shop.fly(self.dice.choice(AGENTS)), set())
        run = self.dice.choice(list(self.runs))
        steps = [
            *(self.fetch, self.read, self.read, self.search, self.edit, self.edit, self.copy),
            *(self.write_unnamed, self.rename_file, self.rename_folder, self.note, self.recall, self.scent),
            *(self.send, self.send, self.add_task, self.defer, self.join),
            *(self.land, self.land, self.follow_up, self.follow_up, self.restart, self.fly),
        ]
        return (self.land if len(self.runs) > MOST_ALIVE else self.dice.choice(steps))(run)

    def check(self, run):
        taint = marks.record(self.shop, run).taint
        found = {STRANGER} if taint.untrusted else set()
        assert found | ({SECRET} if taint.label == "private" else set()) == self.runs[run], taint
        assert not taint.untrusted or "forum.example" in taint.mark[0]

    def meet(self, run, origins):
        self.runs[run] = set(origins)
        self.shown(run, run.stdin)
        self.check(run)
        return run

    def shown(self, run, text):
        assert {origin for origin in (STRANGER, SECRET) if origin in text} <= self.runs[run]

    def words(self, run):
        """A run repeats all that it has seen."""
        return " ".join(("text", str(next(self.numbers)), *sorted(self.runs[run])))

    def new_file(self):
        return f"{self.dice.choice(self.folders)}/file-{next(self.numbers)}"

    def held_in(self, folder):
        return set().union(*(held for path, held in self.files.items() if path.startswith(f"{folder}/")))

    def any_file(self):
        return self.dice.choice([path for path in self.files if path != ".env"])

    def fly(self, _):
        self.meet(self.shop.fly(self.dice.choice(AGENTS)), set())

    def fetch(self, run):
        self.runs[marks.fetch(run)].add(STRANGER)

    def read(self, run, path=None):
        run.read(path := path or self.dice.choice(list(self.files)))
        self.runs[run] |= self.files[path]
        self.shown(run, (self.shop.folder / path).read_text())

    def search(self, run):
        folder = self.dice.choice(self.folders)
        self.runs[run] |= self.held_in(folder)
        if agent_of(run) in TALKERS:  # A CLI's search is judged by its result, and a script's beforehand.
            self.shown(run, marks.bash(run, f"grep -r text {folder}"))
        else:
            assert run.gate("read", path=folder, pattern="text")["allowed"]

    def edit(self, run):
        path = self.dice.choice([self.new_file(), self.any_file()])
        self.runs[run] |= self.files.get(path, set())
        run.edit(path, self.words(run))
        self.files[path] = set(self.runs[run])

    def copy(self, run):
        old, new = self.any_file(), self.new_file()
        self.runs[run] |= self.files[old]
        self.files[new] = set(self.runs[run])
        self.shell(run, f"cat {old} | sort > {new}")

    def write_unnamed(self, run):
        self.files[path := self.new_file()] = set(self.runs[run])
        self.shell(run, "make", does=f"echo {self.words(run)} > {path}")

    def rename_file(self, run):
        old, new = self.any_file(), self.new_file()
        self.runs[run] |= self.files.pop(old)
        self.files[new] = set(self.runs[run])
        self.shell(run, f"mv {old} {new}")

    def rename_folder(self, run):
        old, new = self.folders.pop(0), f"folder-{next(self.numbers)}"
        self.runs[run] |= self.held_in(old)  # A command may read whatever it names.
        self.files = {path.replace(f"{old}/", f"{new}/"): held for path, held in self.files.items()}
        self.folders += [new, spare := f"folder-{next(self.numbers)}"]
        self.shell(run, f"mv {old} {new} && mkdir {spare}")

    def shell(self, run, command, does=None):
        """Any change in the workspace could be the doing of a live shell, so one that knows anything ends soon."""
        outlast_file_times()
        assert run.gate("shell", command=command)["allowed"]
        assert run.sh(does or command) == (0, "")
        if self.runs[run]:
            if self.dice.random() < 0.2:
                self.restart(run)
            self.read(self.dice.choice(list(self.runs)), list(self.files)[-1])
            self.land(run)

    def note(self, run):
        append, shared = (self.dice.random() < 0.4 for _ in range(2))
        assert "text" in run.call("memory_write", text=self.words(run), append=append, shared=shared)
        key = LOGBOOK if shared else agent_of(run)
        self.notes[key] = self.runs[run] | (self.notes.get(key, set()) if append or shared else set())

    def recall(self, run):
        shared = self.dice.random() < 0.5
        text = run.call("memory_read", shared=shared)["text"]
        self.runs[run] |= self.notes.get(LOGBOOK if shared else agent_of(run), set())
        self.shown(run, text)

    def scent(self, run):
        assert run.call("mark", kind="avoid", target=self.words(run))["marked"]
        for other in self.runs:
            self.shown(other, other.call("sync")["text"])

    def send(self, run):
        if peers := [to for sender, to in self.edges if sender == agent_of(run)]:
            run.send(to := self.dice.choice(peers), self.words(run))
            self.meet(self.shop.puppet(to), self.runs[run])

    def add_task(self, run):
        if agent_of(run) in AGENTS:
            assert "task" in run.call("add_task", title=self.words(run), body=self.words(run))
            self.meet(self.shop.puppet("worker"), self.runs[run])

    def defer(self, run):
        assert "flight" in run.call("defer", after="1s", body=self.words(run))
        origins = self.land(run)
        self.shop.pass_time(61)
        self.meet(self.shop.puppet(agent_of(run)), origins)

    def join(self, _):
        fan = self.meet(self.shop.fly("fan"), set())
        for side in ("left", "right"):
            fan.send(side)
        origins = self.land(fan)
        for side in ("left", "right"):
            run = self.meet(self.shop.puppet(side), set())
            self.dice.choice([self.fetch, self.read, self.restart])(run)
            run.send("judge", self.words(run))
            origins |= self.land(run)
        self.meet(self.shop.puppet("judge"), origins)

    def land(self, run):
        self.check(run)
        if agent_of(run) in TALKERS:
            marks.converse(run)
        assert (row := run.exit())["state"] == "succeeded", row["doing"]
        return self.runs.pop(run)

    def follow_up(self, run):
        if agent_of(run) in AGENTS:
            origins = self.land(run)
            retries, record = self.shop.engine.retries, marks.record(self.shop, run)
            self.shop.inside(lambda: retries.continue_run(record, "Go on.", Resumption.FOLLOW_UP))
            later = self.meet(self.shop.puppet(agent_of(run)), origins)
            assert later.row["resumes"] == (run.id if agent_of(run) in TALKERS else None)

    def restart(self, _):
        self.shop.restart()
        for run in self.runs:
            run.until(state="running")


def agent_of(run):
    return run.env["TOWER_AGENT"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("TOWER_FUZZ") or 4)))
def test_whatever_could_have_seen_marked_text_is_marked_and_nothing_else_is(factory, seed):
    world = World(factory, seed)
    for _ in range(60):
        world.step()
        for run in world.runs:
            world.check(run)
    for path in world.files:
        world.read(reader := world.meet(world.shop.fly("a"), set()), path)
        world.land(reader)
