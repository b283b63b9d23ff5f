"""Runs on other hosts. The engine, the scheduler and the nodes are real, and each host is a set of namespaces here."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

import psutil

from tests.bench import floors, large_repository
from tests.bench.apis import Line
from tests.bench.rig import FULL, ROOT, TINY, Rig, interleaved, row, spelt, stand_in_for_claude, timed, within
from tests.cluster.sites import Site
from tests.support.processes import is_frozen, working_in
from tests.support.tower import COMMAND
from tests.support.waiting import until

PATIENCE = 600
GATE_PERIOD = 5
PIPELINE = '[pipelines.p]\nentry = "a"\nworkspace = "per-itinerary"\n'
ANYWHERE = 'nodes = ["*"]\n'
REPORT = (
    """curl -s --noproxy '*' -H "Authorization: Bearer $TOWER_TOKEN" "${TOWER_MCP_URL%mcp}call/report" """
    """-d '{"outcome": "done", "summary": "Did it."}'"""
)
_call_numbers = count()


def in_a_closed_network(group, rig):
    """The rows of a group, from a process that has no route out."""
    closed = ("sh", ROOT / "tests/support/loopback-only")
    argv = [
        *closed,
        sys.executable,
        "-m",
        __spec__.name,
        group,
        rig.folder,
        "tiny" if rig.size is TINY else "full",
    ]
    return subprocess.check_output(argv, cwd=ROOT, text=True).splitlines()


def wait(condition, what):
    return until(condition, what, PATIENCE, pause=0.05)


def open_site(rig):
    subprocess.run(
        [*COMMAND, "cluster", "keys", keys := rig.folder / "keys"], check=True, capture_output=True
    )
    site = rig.enter_context(Site(rig.place(), keys))
    os.environ["TOWER_HOME"] = str(site.host("engine").state)
    return site


def serve(shop):
    shop.serve().nodes_are(**dict.fromkeys(shop.site.nodes, "up"))
    return shop


class Callers:
    """Runs that stand for Claude Code and only sleep. The benchmark makes their hook's requests, on their own hosts."""

    def __init__(self, site):
        self.site, self._folder = site, site.root / "callers"
        self._folder.mkdir()
        say = f'echo "$(uname -n) $TOWER_MCP_URL $TOWER_TOKEN" >.new; mv .new {self._folder}/$TOWER_RUN'
        toml = f'[runners.it]\ncli = "claude"\nprogram = "./cli"\n[agents.a]\nrunner = "it"\n{PIPELINE}{ANYWHERE}'
        files = {"cli": stand_in_for_claude(f"{say}; exec sleep 9000"), "src/cart.py": ""}
        self.shop = site.factory(toml, files=files)
        (self.shop.folder / "cli").chmod(0o755)
        self.shop.commit_all()

    def add(self, more):
        wanted = len(os.listdir(self._folder)) + more
        for _ in range(more):
            self.shop.send("p")
        wait(lambda: len(os.listdir(self._folder)) == wanted, f"{wanted} runs")

    def openers(self):
        """For each run, a function that connects to Tower as that run."""
        return [partial(self._connect, *path.read_text().split()) for path in self._folder.iterdir()]

    def _connect(self, host, url, token):
        with self.site.hosts[host].entered():
            return closing(Line(urlsplit(url).port, token))


def ask_gate(line, tool, **arguments):
    hook = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": arguments}
    return timed(line.post, "/hook", hook | {"tool_use_id": f"u{next(_call_numbers)}"}, b'"allow"')


def gate(rig):
    site = open_site(rig).start("a")
    engine = site.host("engine")
    callers = Callers(site)
    serve(callers.shop)
    argv = engine.argv(sys.executable, "-c", floors.ACTOR, site.address, site.keys_on(engine))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    actor = rig.enter_context(subprocess.Popen(argv, env=engine.env, **pipes))
    callers.add(1)
    line = rig.enter_context(callers.openers()[0]())

    def bare():
        print(file=actor.stdin, flush=True)
        return float(actor.stdout.readline())

    calls = {
        "a read": partial(ask_gate, line, "Read", file_path="src/cart.py"),
        "an edit, with its claim": partial(ask_gate, line, "Edit", file_path="src/cart.py"),
        "`pytest -q src`, with its event": partial(ask_gate, line, "Bash", command="pytest -q src"),
    }
    floor, *ours = interleaved(3 * rig.size.calls, bare, *calls.values())
    for name, took in zip(calls, ours, strict=True):
        yield within(f"the gate for a remote run: {name}", took, "a bare call to a Dask actor", floor, 4)


def ground_stop(rig):
    trees, site = rig.size.runs, open_site(rig)
    names = "abc"[: rig.size.nodes]
    site.start(*names, slots=-(-trees // len(names)))
    tree = ["sh", "-c", "setsid sleep 9000 & (trap '' TERM; exec sleep 9000) & exec sleep 9000"]
    toml = f"[defaults]\nmax_concurrent_runs = 999\n[runners.it]\ncommand = {json.dumps(tree)}\n"
    toml += f'[agents.a]\nrunner = "it"\n{PIPELINE}'
    home, remote = rig.factory(toml).commit_all().serve(), serve(site.factory(toml + ANYWHERE).commit_all())

    def sleepers(folder):
        try:
            return [pid for pid in working_in(Path(folder)) if psutil.Process(pid).name() == "sleep"]
        except psutil.NoSuchProcess:
            return []

    def fly(shop, folders):
        def all_asleep():
            found = [pid for folder in folders for pid in sleepers(folder)]
            return len(found) == 3 * trees and found

        for _ in range(trees):
            shop.send("p")
        return until(all_asleep, "the trees", PATIENCE, pause=0.5)

    missed = []

    def engage(shop):
        """As `tower ground-stop` does, it waits for the nodes to say that all is frozen."""
        if shop.ask("ground_stop.engage")["unanswered"]:
            assert not shop.ask("ground_stop.confirm")["unanswered"]

    def stop(shop, pids):
        took = timed(engage, shop)
        missed.extend(pid for pid in pids if not is_frozen(pid))
        shop.ask("ground_stop.release")
        wait(lambda: not any(map(is_frozen, pids)), "the trees to thaw")
        return took

    ours, theirs = interleaved(
        3 * rig.size.rounds,
        partial(stop, remote, fly(remote, [site.hosts[name].state for name in names])),
        partial(stop, home, fly(home, [home.home.worktrees])),
    )
    home.ask("ground_stop.abort")
    yield within(f"Ground Stop, {trees} trees of three on {len(names)} nodes", ours, "at home", theirs, 3)
    yield row("processes missed", len(missed), "", "", "none", not missed)


def finish(shop, tasks):
    """Adds tasks, and waits until every one is merged."""
    for _ in range(tasks):
        shop.ask("tasks.add", title=f"Change {next(_call_numbers)}")
    wait(lambda: all(task["state"] == "done" for task in shop.ask("tasks.list")["tasks"]), "the tasks")


def merging_factory(site, seconds, tags):
    command = ["sh", "-c", f"sleep {seconds}; echo >$TOWER_RUN; {REPORT}"]
    toml = f'[runners.it]\ncommand = {json.dumps(command)}\n[agents.a]\nrunner = "it"\n{PIPELINE}'
    return site.factory(
        f'{toml}nodes = {json.dumps(tags)}\nmerge = "auto"\nverify = ["true"]\nmax_tasks = 99'
    )


def with_an_operator(shop):
    shop.commit_all()
    shop.git("config", "user.name", "Operator")
    shop.git("config", "user.email", "operator@localhost")
    return shop


def scaling(rig):
    site, tasks, seconds = open_site(rig), rig.size.waiting_tasks, 2 * rig.size.check_seconds
    names = list("abcd"[: rig.size.nodes])
    for name in names:
        site.node(name, slots=2, tags=[name])
    site.start()
    took = {}
    for nodes in sorted({1, min(2, len(names)), len(names)}):
        shop = serve(with_an_operator(merging_factory(site, seconds, names[:nodes])))
        took[nodes] = timed(finish, shop, tasks)
        shop.stop()
    ratio = took[1] / took[len(names)]
    yield row(
        f"merging {tasks} tasks that each wait {seconds:g} s, on {len(names)} nodes of two slots",
        spelt(took.pop(len(names))),
        ", ".join(f"on {nodes}: {spelt(each)}" for nodes, each in took.items()),
        f"{ratio:.2f}× faster",
        "3.5× faster than on one",
        ratio >= 3.5,
    )


def second_task(rig):
    """Counts every byte that reaches the node's host: requests, heartbeats and headers as well as commits."""
    site = open_site(rig).start("a")
    shop, host = merging_factory(site, 0, ["*"]), site.hosts["a"]
    large_repository.generate(shop.folder, rig.size.tracked, 0)
    serve(with_an_operator(shop))

    def sent():
        before = host.bytes_received()
        finish(shop, 1)
        return host.bytes_received() - before

    first = sent()
    shop.put(large_repository.tracked_file(0), "# Changed by hand.\n")
    shop.git("commit", "--quiet", "--all", "--message=Change a file")
    second = sent()
    yield row(
        f"all that a node is sent for a second task, among {rig.size.tracked:,} files",
        f"{second / 1000:,.0f} kB",
        f"for the first: {first / 1000:,.0f} kB",
        f"{second / first:.1%}",
        "only the new commits: under 5%",
        second < first / 20,
    )


def fleet(rig):
    size, site = rig.size, open_site(rig)
    callers = Callers(site.start())
    shop = callers.shop.serve()
    for number in range(size.nodes):
        site.start(f"n{number}", slots=size.runs_a_node)
        callers.add(size.runs_a_node)
    openers, turns = callers.openers(), max(round(2 * size.idle_seconds / GATE_PERIOD), 1)
    period = min(GATE_PERIOD, size.idle_seconds)

    def call(opener):
        with opener() as line:
            return ask_gate(line, "Read", file_path="src/cart.py")

    def load(turns):
        """The calls are spread evenly, and one that is slow delays no other."""
        began, calls = time.monotonic(), []
        with ThreadPoolExecutor(len(openers)) as pool:
            for number, opener in enumerate(openers * turns, 1):
                calls.append(pool.submit(call, opener))
                time.sleep(max(began + number * period / len(openers) - time.monotonic(), 0))
        return [each.result() for each in calls], time.monotonic() - began

    def processor_time():
        return sum(sum(each.cpu_times()[:2]) for each in site.host("engine").processes())

    load(1)  # A node starts its file workers at the first call.
    before = processor_time()
    waits, elapsed = load(turns)
    cores = (processor_time() - before) / elapsed
    megabytes = shop.process.process.memory_info().rss / 1e6
    rate, wanted = len(waits) / elapsed, len(openers) / period
    work = f"{len(openers):,} simulated runs on {size.nodes} nodes, each at the gate once in {period:g} s"
    beside = f"{rate:.0f} calls a second; median {spelt(median(waits))}"
    beside += f", 99th percentile {spelt(quantiles(waits, n=100, method='inclusive')[-1])}"
    kept_up = rate > 0.95 * wanted
    yield row(
        f"the engine, with {work}", f"{cores:.0%} of a core", beside, "", "under one", cores < 1 and kept_up
    )
    yield row("its memory meanwhile (RSS)", f"{megabytes:.0f} MB", "", "", "under 400 MB", megabytes < 400)


GROUPS = {
    "remote-gate": gate,
    "remote-stop": ground_stop,
    "remote-scaling": scaling,
    "remote-transfer": second_task,
    "remote-fleet": fleet,
}

if __name__ == "__main__":
    group, folder, size = sys.argv[1:]
    with Rig(Path(folder), TINY if size == "tiny" else FULL) as rig:
        for line in GROUPS[group](rig):
            print(line)
