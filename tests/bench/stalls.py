"""What heavy calls in a large repository cost the run that makes them, the engine and other runs."""

import json
import multiprocessing
import os
import shutil
import sys
import threading
import time
from statistics import median, quantiles
from urllib.parse import urlsplit

import psutil

from tests.bench import large_repository
from tests.bench.apis import Line
from tests.bench.rig import ROOT, interleaved, row, soon, spelt, timed, within

REPORT = 'echo "$TOWER_MCP_URL $TOWER_TOKEN" > {0}/new; mv {0}/new {0}/$TOWER_RUN; exec sleep 3000'
RESULT = "".join(f"./src/file{number}.py:1:def function{number}():\n" for number in range(2000))


class Agent:
    """A run of a script that stands in for Claude Code. The benchmark makes its hook calls."""

    def __init__(self, shop, message="work"):
        self.itinerary, self._shop = shop.send("a", message), shop
        soon(lambda: self._runs() and (shop.folder / self._runs()[0]["id"]).exists(), patience=600)
        self.id = self._runs()[0]["id"]
        url, token = (shop.folder / self.id).read_text().split()
        self._line = Line(urlsplit(url).port, token)

    @property
    def label(self):
        return self._runs()[0]["taint"]

    def hook(self, event, tool, expected, **rest):
        call = {"hook_event_name": event, "tool_name": tool, "tool_use_id": os.urandom(8).hex(), **rest}
        self._line.post("/hook", call, expected)

    def read(self, path, expected=b'"allow"'):
        self.hook("PreToolUse", "Read", expected, tool_input={"file_path": path})

    def shell(self, command, expected=b'"allow"'):
        self.hook("PreToolUse", "Bash", expected, tool_input={"command": command})

    def search(self, result=RESULT):
        self.shell(command := "grep -rn function .")
        self.hook(
            "PostToolUse", "Bash", b"200", tool_input={"command": command}, tool_response={"stdout": result}
        )

    def end(self):
        self._shop.ask("cancel", id=self.itinerary)
        soon(lambda: self._shop.itinerary(self.itinerary)["ended_at"], patience=600)

    def _runs(self):
        return self._shop.ask("status", itineraries=[self.itinerary])["runs"]


def engine_in(rig, repository, **options):
    shop = rig.as_claude(
        "", f'work_dir = "{repository}"\n[taint]\ntimeout = "1s"\n[defaults]\nmax_concurrent_runs = 9'
    )
    shop.put("cli", (shop.folder / "cli").read_text() + REPORT.format(shop.folder))
    return shop.serve(**options)


def private_files(rig, repository, count, size):
    for number in range(count):
        path = repository / f"secret{number}.pem"
        path.write_text("".join(f"{os.urandom(32).hex()}\n" for _ in range(size // 65)))
        rig.callback(path.unlink)


def private_run(shop):
    spy = Agent(shop)
    spy.read("secret0.pem")
    spy.shell("cp a b")
    return spy


def heavy_inputs(rig, shop, repository):
    """Each step is named when it is done."""
    many = rig.size.tracked // 10
    agent = Agent(shop)
    agent.search()
    yield "a search, with ten private files of 2 MB"

    spy = private_run(shop)
    for number in range(many):
        (repository / large_repository.ignored_file(number)).write_text(f"object code {number}\n")
    agent.search()
    spy.end()
    agent.search()
    yield "searches while and after a private run rewrites build files"

    spy = private_run(shop)
    rig.callback(shutil.rmtree, modules := repository / "node_modules", ignore_errors=True)
    for number in range(3 * many):
        (modules / f"package{number // 25}").mkdir(parents=True, exist_ok=True)
        (modules / f"package{number // 25}/{number}.js").write_text(f"exports.number = {number}\n")
    spy.end()
    agent.search()
    shutil.rmtree(modules)
    shop.ask("labels.list")
    yield "a private run installs many files, which are then deleted"

    assert agent.label == "internal", shop.ask("run", id=agent.id)["trail"]
    agent.shell(
        "cat > notes.txt <<END\n" + "a line of $text in a here-document\n" * 11_500 + "END",
        b"permissionDecision",
    )
    agent.shell("; ".join(f"echo {number}" for number in range(5000)), b"permissionDecision")
    agent.shell("ls */*/*/*", b"permissionDecision")
    agent.shell("wc -l src/package[0-2]/*/*.py")
    agent.read("a/" * 500_000, b"4,096")
    yield "a 400 KB here-document, 5,000 chained commands, wide globs and a path of 1 MB"

    Agent(shop, 'Set "@/*": ["./src/*"] in tsconfig.json').end()
    yield "a task with an import alias"


def call_until(agent, stop, times):
    taken = []
    while not stop.wait(0.005):
        taken.append(timed(agent.read, large_repository.tracked_file(0)))
    times.send(taken)


def times_of_calls_during(agent, work):
    """The calls come from another process, so that the benchmark's own work does not delay them."""
    context = multiprocessing.get_context("fork")
    stop, (ours, theirs) = context.Event(), context.Pipe()
    caller = context.Process(target=call_until, args=(agent, stop, theirs))
    caller.start()
    theirs.close()
    try:
        work()
    finally:
        stop.set()
        taken = ours.recv()
        caller.join()
    return taken


def helpers_memory(shop):
    """Of the engine and all its Python descendants, in proportional set size."""
    engine, total = psutil.Process(shop.process.pid), 0
    for process in (engine, *engine.children(recursive=True)):
        try:
            total += process.memory_full_info().pss if process.exe() == engine.exe() else 0
        except psutil.NoSuchProcess:
            continue
    return total


def stalls(rig):
    repository = large_repository.large(rig.size)
    private_files(rig, repository, 10, rig.size.tracked * 20)
    shop = engine_in(
        rig, repository, command=(sys.executable, "-P", str(ROOT / "tests/bench/timed_engine.py"))
    )
    bystander, memory, steps = Agent(shop), [], shop.folder / "slow-steps"
    idle = median(times_of_calls_during(bystander, lambda: time.sleep(2)))
    steps.write_text("")

    def work():
        done = threading.Event()
        sampler = threading.Thread(target=sample, args=(done,))
        sampler.start()
        try:
            began = time.perf_counter()
            for name in heavy_inputs(rig, shop, repository):
                print(f"  {spelt(time.perf_counter() - began)}: {name}", file=sys.stderr)
                began = time.perf_counter()
        finally:
            done.set()
            sampler.join()

    def sample(done):
        while not done.wait(0.25):
            memory.append(helpers_memory(shop))

    busy = quantiles(times_of_calls_during(bystander, work), n=100)[-1]
    slow = sorted(
        (float(took), step) for took, step in (line.split(" ", 1) for line in steps.read_text().splitlines())
    )
    for took, step in slow[-5:]:
        print(f"  {spelt(took)}: {step}", file=sys.stderr)
    longest = slow[-1][0] if slow else 0.002
    yield row(
        "the longest block of the event loop, under heavy calls",
        spelt(longest),
        "",
        "",
        "50 ms",
        longest <= 0.05,
    )
    yield within("another run's gate call meanwhile, 99th percentile", busy, "idle median", idle, 10)
    peak = max([*memory, helpers_memory(shop)]) / 1e6
    yield row(
        "peak memory of the engine and its helpers meanwhile (PSS)",
        f"{peak:.0f} MB",
        "",
        "",
        "under 250 MB",
        peak < 250,
    )


def scaling(rig):
    repositories = large_repository.large(rig.size), large_repository.small(rig.size)
    for repository in repositories:
        private_files(rig, repository, 3, 200)

    def searcher(repository):
        agent, result = Agent(engine_in(rig, repository)), RESULT[:2000]
        agent.search(result)
        return lambda: timed(agent.search, result)

    large, small = interleaved(rig.size.calls // 2, *map(searcher, repositories))
    yield within("judging a search of the root, in the large repository", large, "at 1,000 files", small, 2)

    def starter(repository):
        shop = rig.flying(["true"], f"work_dir = {json.dumps(str(repository))}\nsandbox = true").serve()

        def run():
            itinerary = shop.send("a")
            soon(lambda: shop.itinerary(itinerary)["ended_at"], patience=600)
            assert shop.itinerary(itinerary)["state"] == "succeeded"

        run()
        return lambda: timed(run)

    large, small = interleaved(3 * rig.size.rounds, *map(starter, repositories))
    yield within("a sandboxed run from send to end, likewise", large, "at 1,000 files", small, 2)
