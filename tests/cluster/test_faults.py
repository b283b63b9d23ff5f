"""Nodes that are cut off, given up, full or without the CLI."""

import json
import os
import shutil
import signal

from tests.agents.clis import CLAUDE, KEY
from tests.cluster.sites import PATIENCE, runner_for
from tests.support.processes import is_alive, is_frozen
from tests.support.puppets import Holder
from tests.support.waiting import until

NOTIFY = """[tower]\nnotify = ["sh", "-c", 'echo "$0" >> "$HOME/told"']\n"""
PUPPET = {"runner": "puppet"}


def pid_of(puppet):
    """The pid that this process sees, of the puppet's own shell."""
    mark = puppet.env["TOWER_TOKEN"]
    return next(each.pid for each in puppet.host.processes() if each.environ().get("TOWER_TOKEN") == mark)


def told(shop):
    path = shop.host.home / "told"
    return [line for line in path.read_text().splitlines() if "backlog" not in line] if path.exists() else []


def test_the_ground_stop_names_a_node_that_is_cut_off_which_freezes_itself_at_its_lease(site):
    site.start("a", "b", slots=1)
    shop = site.shop(builder=PUPPET, cluster={"lease": "4s"}).serve()
    shop.add("one"), shop.add("two")
    runs = {run.host.name: run for run in (shop.puppet("builder"), shop.puppet("builder"))}
    near, far = pid_of(runs["a"]), pid_of(runs["b"])

    runs["b"].host.cut()
    stop = shop.cli("ground-stop", "--json")
    assert json.loads(stop.stdout)["unanswered"] == ["b"] == shop.board("summary")["unanswered"]
    assert "the node b" in stop.stderr
    assert "lease" in stop.stderr
    assert is_frozen(near)
    until(lambda: is_frozen(far), "the lease to lapse")

    runs["b"].host.restore()
    until(lambda: not shop.board("summary")["unanswered"], "the node to confirm the stop", PATIENCE)
    assert is_frozen(near)
    assert is_frozen(far)
    shop.cli("ground-stop", "--release")
    assert [run.sh("echo on") for run in runs.values()] == [(0, "on\n")] * 2

    shop.kill()
    stop = shop.cli("ground-stop", "--json")
    assert json.loads(stop.stdout)["unanswered"] == ["a", "b"]
    assert "Only an engine" in stop.stderr
    until(lambda: is_frozen(near) and is_frozen(far), "the leases to lapse")
    shop.cli("ground-stop", "--release")
    shop.cli("stop", "--now")
    assert not is_alive(near)
    assert not is_alive(far)
    assert [each["state"] for each in shop.status()["itineraries"]] == ["aborted"] * 2


def test_work_leaves_a_node_that_is_given_up_and_what_it_had_not_saved_comes_back_on_a_side_branch(site):
    site.start("a")
    toml = f'[agents.tester]\n[[routes]]\nfrom = "builder"\nto = "tester"\n{NOTIFY}'
    shop = site.shop(
        toml, builder=PUPPET, merge="auto", verify=["true"], cluster={"lease": "1s", "give_up_after": "3s"}
    ).serve()
    task = shop.add("cart")
    builder = shop.puppet("builder")
    builder.sh("echo saved > saved.txt")
    builder.send("tester")
    builder.exit()
    lost = shop.puppet("tester")
    lost.sh("echo unsaved > unsaved.txt")
    lost.spend(0.25)
    pid = pid_of(lost)

    lost.host.cut()
    site.start("b", slots=1)
    again = shop.puppet("tester")
    assert is_frozen(pid)
    assert again.host.name == "b"
    assert again.sh("cat saved.txt; test ! -e unsaved.txt") == (0, "saved\n")
    assert (lost.row["state"], lost.row["cost_usd"], again.row["attempt"]) == ("interrupted", 0.25, 1)
    with again.host.entered():
        assert Holder(again.url, lost.token).post("/call/gate", {"tool": "read", "input": {}})[0] == 401
    again.call("report", outcome="done", summary="Done.")
    again.exit()
    assert shop.reaches(task, "done")["attempts"] == 1

    lost.order("touch thawed.txt")
    shop.kill()
    lost.host.restore()
    shop.serve()
    (kept,) = until(lambda: shop.events("worktree.set_aside"), "the side branch", PATIENCE)
    files = shop.git("ls-tree", "--name-only", kept["branch"]).split()
    assert "unsaved.txt" in files
    assert "thawed.txt" not in files
    assert not is_alive(pid)
    assert not lost.cwd.exists()
    assert shop.merged() == ["cart"]
    until(lambda: any(kept["branch"] in line for line in told(shop)), "the operator to be told")

    shop.add("till"), shop.add("shelf")
    assert "a" in {shop.puppet("builder").host.name for _ in range(2)}


def test_the_runs_of_a_suspended_node_process_freeze_before_their_work_flies_elsewhere(site):
    site.start("a", "b", slots=1)
    shop = site.shop(builder=PUPPET, cluster={"lease": "2s", "give_up_after": "8s"}).serve()
    shop.add("cart")
    run = shop.puppet("builder")
    pid, program = pid_of(run), site.nodes[run.host.name].program

    program.send_signal(signal.SIGSTOP)
    until(lambda: is_frozen(pid), "the lease to lapse")
    program.send_signal(signal.SIGCONT)
    assert run.sh("echo on") == (0, "on\n")

    program.send_signal(signal.SIGSTOP)
    assert shop.puppet("builder").host is not run.host
    assert is_frozen(pid)
    run.order(f"touch {shop.notes}/thawed")
    program.send_signal(signal.SIGCONT)
    until(lambda: not is_alive(pid), "the run to be ended", PATIENCE)
    assert not (shop.notes / "thawed").exists()


def test_an_engine_that_is_itself_cut_off_gives_up_no_node(site):
    site.start("a")
    shop = site.shop(builder=PUPPET, cluster={"lease": "1s", "give_up_after": "6s"}).serve()
    shop.add("cart")
    shop.puppet("builder")
    shop.host.cut()
    until(lambda: "scheduler at" in " ".join(shop.status()["notices"]), "the engine to notice", PATIENCE, 0.2)
    assert [each["state"] for each in shop.runs()] == ["running"]


def test_work_leaves_a_full_disk_and_a_node_without_the_cli_and_the_operator_is_told_once(site):
    small, model = site.host("small"), site.install("good", CLAUDE)
    small.shrink_disk(32)
    site.start("small", tags=["scripts"])
    no_cli = [each for each in os.get_exec_path() if not shutil.which("claude", path=each)]
    site.start("bare", tags=["cli"], env={"PATH": os.pathsep.join(no_cli), CLAUDE.key_name: KEY})
    toml = f"""
        [agents.writer]
        runner = "claude"
        [pipelines.write]
        entry = "writer"
        workspace = "per-itinerary"
        nodes = ["cli"]
        {NOTIFY}
    """
    shop = site.shop(
        runner_for(CLAUDE, model) + toml, builder=PUPPET, nodes=["scripts"], merge="auto", verify=["true"]
    ).start()

    def unfit():
        return [(each["node"], each["need"]) for each in shop.events("node.unfit")]

    shop.nodes_are(small="up", bare="up")
    filler, task = small.fill_disk(), shop.add("cart", pipeline="build")
    until(lambda: unfit() == [("small", "disk")], "the disk to be found full before the run")
    assert not shop.runs()
    filler.unlink()
    shop.pass_time(16)
    first = shop.puppet("builder")
    first.sh("echo unsaved > unsaved.txt")
    filler = small.fill_disk()
    assert first.exit(1)["state"] == "interrupted"

    writing = shop.send("write", model.script([]).cue)
    until(lambda: ("bare", "runner claude") in unfit(), "the CLI to be missed")
    notices = "\n".join(shop.status()["notices"])
    assert all(word in notices for word in ("small", "disk is full", "bare", "claude"))

    site.start("good", tags=["scripts", "cli"])
    again = shop.puppet("builder")
    again.sh("echo new > cart.txt")
    again.call("report", outcome="done", summary="Done.")
    assert (again.host.name, again.exit()["attempt"]) == ("good", 1)
    assert shop.reaches(task, "done")["attempts"] == 1
    assert shop.ended(writing)["state"] == "succeeded"
    assert [run["node"] for run in shop.runs("writer")] == ["good"]

    filler.unlink()
    shop.pass_time(60)
    kept = until(
        lambda: [it["branch"] for it in shop.events("worktree.set_aside") if it["branch"]], "a side branch"
    )
    assert shop.git("show", f"{kept[0]}:unsaved.txt") == "unsaved"
    until(lambda: any(kept[0] in line for line in told(shop)), "the operator to be told")
    assert [line.split()[4] for line in told(shop) if "is unfit" in line] == ["small", "small", "bare"]
