"""Silent, lost and unfit nodes. They are in the engine's process; `tests/cluster/test_faults.py` has real ones."""

import asyncio
import os
import re
import signal
import time

import pytest

from tests.support.nodes import TABLE, Nodes
from tests.support.processes import is_alive, is_frozen
from tests.support.waiting import until
from tower.engine.health import watch
from tower.node.launches import local
from tower.rules.health import node_health

pytestmark = pytest.mark.slow
SERVICE = """[templates.web]
command = ["sh", "-c", "echo $$ >service.pid; tower call ready; exec sleep 600"]
workspace = "caller"
"""


@pytest.fixture
def cluster(idle_backlog, monkeypatch):
    """Returns a started shop whose builder is a puppet, and its nodes."""
    monkeypatch.setattr(watch, "_PATIENCE", 0.25)
    monkeypatch.setattr(watch, "_FIRST_PATIENCE", 0.25)

    def start(*names, keys='lease = "1s"\n', builder=None, **pipeline):
        builder = {"runner": "puppet", **(builder or {})}
        shop = idle_backlog(TABLE + keys, builder=builder, nodes=["*"], **pipeline)
        nodes = Nodes(shop, monkeypatch)
        shop.start()
        for name in names:
            nodes.add(name)
        return shop, nodes

    return start


def flying(shop):
    shop.add("cart")
    run = shop.puppet("builder")
    return run, int(run.sh("echo $$")[1])


def cut(shop, nodes, name):
    shop.inside(nodes.wires[name].cut)
    nodes.until(name, "silent")


def test_abort_does_not_wait_for_a_silent_node_whose_run_is_later_ended_unthawed(cluster):
    shop, nodes = cluster("a")
    run, pid = flying(shop)
    cut(shop, nodes, "a")
    assert shop.ask("ground_stop.abort")["unanswered"] == ["a"]
    until(lambda: is_frozen(pid), "the lease to lapse")
    run.order(f"touch {shop.notes}/thawed")
    shop.ask("ground_stop.release")

    shop.inside(nodes.wires["a"].mend)
    assert run.ended()["state"] == "aborted"
    assert not is_alive(pid)
    assert not (shop.notes / "thawed").exists()


@pytest.mark.parametrize(("now", "state"), [(True, "aborted"), (False, "succeeded")])
def test_stop_leaves_a_silent_nodes_run_to_the_next_engine(cluster, now, state):
    shop, nodes = cluster("a")
    run, pid = flying(shop)
    cut(shop, nodes, "a")
    until(lambda: is_frozen(pid), "the lease to lapse")
    run.order(f"touch {shop.notes}/thawed; exit 0")
    # Its process here would otherwise outlive the engine's loop.
    shop.wait_inside(nodes.wires["a"].restart())
    shop.stop(now=now)
    assert is_frozen(pid)

    shop.start()
    assert run.ended()["state"] == state
    assert (shop.notes / "thawed").exists() is not now


def test_stop_does_not_wait_for_a_check_that_has_no_node(cluster):
    shop, nodes = cluster("a", verify=["sleep", "60"])
    flying(shop)[0].exit()
    until(lambda: shop.engine.verifier.checking, "the check")
    cut(shop, nodes, "a")
    shop.stop(now=False)
    assert shop.task("cart")["state"] == "working"


def test_a_check_starts_elsewhere_only_once_its_first_copy_is_frozen(cluster, tmp_path):
    pids = tmp_path / "pids"
    shop, nodes = cluster("a", keys='lease = "2s"\n', verify=["sh", "-c", f"echo $$ >>{pids}; exec sleep 60"])

    def copies():
        return [int(pid) for pid in pids.read_text().split()] if pids.exists() else []

    flying(shop)[0].exit()
    (first,) = until(copies, "the check")
    nodes.add("b")
    cut(shop, nodes, "a")
    until(lambda: len(copies()) == 2, "the second copy")
    assert is_frozen(first)
    shop.inside(nodes.wires["a"].mend)
    until(lambda: not is_alive(first), "the first copy to be ended")
    os.kill(copies()[1], signal.SIGKILL)
    assert until(lambda: shop.details("cart")["checks"], "the check's record")[0]["node"] == "b"


def test_a_timeout_counts_neither_a_nodes_silence_nor_the_engines_stall(cluster):
    shop, nodes = cluster("a", timeout="30s")
    run, _ = flying(shop)
    cut(shop, nodes, "a")
    until(lambda: shop.engine.live_runs.runs[run.id].pauses, "its clocks to stop")
    shop.hurry(60)
    shop.inside(nodes.wires["a"].mend)
    until(lambda: not shop.engine.live_runs.runs[run.id].pauses, "its clocks to go on")

    def stall_past_the_timeout():
        shop.engine.live_runs.runs[run.id].countdowns[0].cancel()
        late = shop.engine.context.timers.after(1.3, lambda: fired.append(True))
        shop.engine.live_runs.runs[run.id].countdowns.append(late)
        time.sleep(1.4)

    async def has_fired_after_a_stall():
        stall_past_the_timeout()
        await asyncio.sleep(0.001)  # Every timer that fell due in the stall comes before this one.
        return bool(fired)

    fired = []
    assert not shop.wait_inside(has_fired_after_a_stall())
    assert run.exit()["state"] == "succeeded"


def test_a_node_that_joins_during_a_stop_confirms_it_and_works_after_the_release(cluster):
    shop, nodes = cluster()
    shop.add("cart")
    shop.ask("ground_stop.engage")
    nodes.add("a")
    assert shop.ask("ground_stop.confirm")["unanswered"] == []
    assert not shop.runs()
    shop.ask("ground_stop.release")
    assert shop.puppet("builder").exit()["state"] == "succeeded"


def test_a_lost_run_that_may_not_be_repeated_fails_its_attempt_and_even_a_forgotten_node_is_readmitted(
    cluster,
):
    keys = 'lease = "1s"\ngive_up_after = "2s"\n'
    shop, nodes = cluster("a", keys=keys, builder={"recovery": "never"}, max_attempts=1)
    run, pid = flying(shop)
    run.edit("cart.py", "unsaved")
    cut(shop, nodes, "a")
    assert run.ended()["state"] == "interrupted"
    shop.reaches("cart", "blocked")
    assert len(shop.runs()) == 1
    assert "`tower cluster forget`" in " ".join(shop.status()["notices"])
    shop.ask("cluster.forget", name="a")
    assert shop.ask("cluster")["nodes"] == []
    assert "node a" not in " ".join(shop.status()["notices"])

    shop.inside(nodes.wires["a"].mend)
    (kept,) = until(lambda: shop.events("worktree.set_aside"), "the side branch")
    assert shop.git("show", f"{kept['branch']}:cart.py") == "unsaved"
    assert not is_alive(pid)
    assert not shop.engine.node_health.conditions


def test_an_unfit_node_that_never_comes_back_is_lost_and_can_be_forgotten_with_no_engine(
    cluster, monkeypatch
):
    monkeypatch.setattr(watch, "silence_to_give_up", lambda *_: 0.1)
    shop, _ = cluster()
    shop.inside(lambda: shop.engine.node_health.mark_unfit("a", "it has no sandbox", node_health.SANDBOX))
    assert "no node named a is lost" in shop.refusal("cluster.forget", name="a").message
    shop.stop()
    shop.start()
    until(lambda: shop.events("node.lost"), "the node to be given up")
    shop.stop()
    assert "Forgot the node a." in shop.cli("cluster", "forget", "a").stderr
    shop.start()
    assert shop.ask("cluster")["nodes"] == []


def test_a_pause_names_a_silent_node_and_takes_effect_when_it_answers(cluster):
    shop, nodes = cluster("a", keys="")
    _, pid = flying(shop)
    cut(shop, nodes, "a")
    said = shop.cli("pause", "cart").stderr
    assert "No answer from the node a." in said
    assert "froze" not in said
    assert not is_frozen(pid)
    shop.inside(nodes.wires["a"].mend)
    until(lambda: is_frozen(pid), "the pause to arrive")


def test_a_save_that_a_ground_stop_prevents_is_made_after_the_release_even_of_paused_work(cluster):
    shop, nodes = cluster("a", keys='[agents.tester]\n[[routes]]\nfrom = "builder"\nto = "tester"\n')
    run, pid = flying(shop)
    run.edit("cart.py", "unsaved")
    run.send("tester")
    cut(shop, nodes, "a")
    run.order("exit 0")
    until(lambda: not is_alive(pid), "the run to exit")
    shop.ask("pause", id="cart")
    shop.ask("ground_stop.engage")
    shop.inside(nodes.wires["a"].mend)
    assert run.ended()["state"] == "succeeded"

    def is_saved():
        return "cart.py" in shop.git("log", "--branches", "--name-only")

    assert not is_saved()
    shop.ask("ground_stop.release")
    until(is_saved, "the save")
    assert not shop.runs("tester")


def test_a_node_is_given_up_even_after_the_table_is_removed_and_its_services_end(cluster):
    keys = 'lease = "1s"\ngive_up_after = "2s"\n'
    shop, nodes = cluster("a", keys=keys + SERVICE, builder={"deploy": ["web"]})
    run, _ = flying(shop)
    key = run.call("register", template="web", name="preview")["id"]
    run.call("start", id=key)
    assert run.call("wait", target=key) == {"ready": True}
    service = int(run.sh("cat service.pid")[1])

    shop.file.write_text(shop.file.read_text().replace(TABLE + keys, "").replace('nodes = ["*"]\n', ""))
    shop.ask("reload")
    cut(shop, nodes, "a")
    again = shop.puppet("builder")
    assert (run.row["state"], again.row["node"]) == ("interrupted", None)
    assert is_frozen(service)
    again.call("start", id=key)
    assert again.call("wait", target=key) == {"ready": True}

    shop.inside(nodes.wires["a"].mend)
    until(lambda: not is_alive(service), "the first process to be ended")
    assert shop.board("services")[key]["state"] == "live"


def test_work_that_fills_every_disk_does_not_move_for_ever(cluster, monkeypatch):
    shop, _ = cluster("a", max_attempts=1)
    faults = []
    monkeypatch.setattr(node_health, "MOST_MOVES", 1)
    monkeypatch.setattr(local, "lack_of_space", lambda _folder: faults.pop() if faults else None)
    shop.add("cart")
    run = shop.puppet("builder")
    faults.append("Its disk is full.")
    assert run.exit(1)["state"] == "interrupted"
    shop.pass_time(16)
    run = shop.puppet("builder")
    faults.append("Its disk is full.")
    assert run.exit(1)["state"] == "failed"
    shop.reaches("cart", "blocked")


def test_a_node_with_no_sandbox_is_reported_once_however_often_it_is_tried(cluster, monkeypatch):
    monkeypatch.setattr(local.sandbox, "fault", lambda _environment: "bubblewrap is not installed")
    shop, _ = cluster("a", builder={"sandbox": True})
    shop.add("cart")
    until(lambda: shop.events("node.unfit"), "the first try")
    shop.pass_time(16)
    until(lambda: shop.engine.node_health.of("a").unfit["sandbox"].failures == 2, "the second try")
    assert [each["need"] for each in shop.events("node.unfit")] == ["sandbox"]
    assert re.search("is not installed.* Later work tries it again", " ".join(shop.status()["notices"]))
    assert (shop.runs(), shop.task("cart")["attempts"]) == ([], 1)


def test_a_silent_node_is_listed_after_the_table_is_removed_and_its_task_names_the_side_branch(cluster):
    shop, nodes = cluster("a", keys='lease = "1s"\ngive_up_after = "2s"\n')
    run, _ = flying(shop)
    run.sh("echo unsaved > unsaved.txt")
    shop.file.write_text(
        re.sub(r"(?m)^(.cluster.|(address|keys|lease|give_up_after|nodes) = .*)$", "", shop.file.read_text())
    )
    shop.ask("reload")
    cut(shop, nodes, "a")
    (row,) = shop.ask("cluster")["nodes"]
    assert row["why"].endswith("after 1s of silence, and its work flies elsewhere after 2s.")
    assert shop.puppet("builder").row["node"] is None

    shop.inside(nodes.wires["a"].mend)
    (kept,) = until(lambda: shop.events("worktree.set_aside"), "the side branch")
    assert kept["branch"] in shop.cli("tasks", "show", "cart").stdout
