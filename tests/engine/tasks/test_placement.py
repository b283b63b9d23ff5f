"""Work of a pipeline with `nodes`: where it goes, what it waits for, and how it is steered there."""

import json
from contextlib import ExitStack

import pytest

from tests.support.marks import CLI_RUNNER, converse, install_cli
from tests.support.nodes import TABLE, Nodes
from tests.support.parking import PARK, park
from tests.support.seats import Seat
from tests.support.waiting import until

pytestmark = pytest.mark.slow

FAR = '[pipelines.far]\nentry = "coder"\nworkspace = "per-itinerary"\nnodes = ["*"]\n'
LOCAL = "[agents.local]\nentry = true\n"


@pytest.fixture
def fleet(idle_backlog, monkeypatch):
    """Its pipelines `build` and `far` fly on nodes. The agent of `far` is a puppet, and `coder` has its keys."""

    def start(toml="", *, coder="", nodes=("*",), **options):
        shop = idle_backlog(f"{TABLE}{FAR}[agents.coder]\n{coder}\n{LOCAL}{toml}", nodes=nodes, **options)
        shop.nodes = Nodes(shop, monkeypatch)
        return shop

    return start


def fly(shop):
    shop.send("far")
    return shop.puppet("coder")


def node_of(shop, run):
    return shop.inside(lambda: shop.engine.context.store.runs[run.id].node)


def says(shop, words):
    until(lambda: any(words in each for each in shop.status()["notices"]), f"a notice with {words!r}")


def test_slots_replace_the_limits_of_home_and_waiting_work_blocks_no_other(fleet):
    shop = fleet("[defaults]\nmax_concurrent_runs = 1\n", nodes=["gpu"]).start()
    keys = ["one", "two", "three"]
    for key in keys:
        shop.add(key, f"write {key}.py", "hold", pipeline="build")
    shop.nodes.add("plain")
    until(lambda: "no node has the tag gpu" in (shop.task("one")["detail"] or ""))
    assert shop.fly("local").exit()["state"] == "succeeded"

    shop.nodes.add("big", slots=2, tags=["gpu"])
    shop.briefing("one"), shop.briefing("two")
    shop.reaches("three", "waiting", detail="it waits for a node: all slots are taken")
    shop.fly("local")
    far = fly(shop)
    assert node_of(shop, far) == "plain"
    queued = shop.send("far")
    says(shop, "1 flight: all slots are taken")
    assert shop.nodes.used() == {"big": 2, "plain": 1}

    shop.ask("cancel", id=queued)
    far.exit()
    shop.release(*keys)
    for key in keys:
        shop.reaches(key, "done", files=[f"{key}.py"], detail=None)
    until(lambda: shop.nodes.used() == {"big": 0, "plain": 0})


def test_work_that_stands_still_gives_up_its_slot_and_goes_on_at_the_same_node(fleet):
    shop = fleet(PARK).start()
    shop.nodes.add("a")
    asker = fly(shop)
    asker.edit("draft.py", "unfinished")
    asker.later("help", question="Which way?")
    asker.until(held_for="help")
    paused = fly(shop)
    park(shop, asker)
    shop.ask("pause", id=paused.id)
    last = fly(shop)

    shop.nodes.add("b")
    shop.ask("answer", id=shop.status()["questions"][0]["id"], text="Left.")
    says(shop, "all slots are taken on a, which has its worktree")
    last.exit()
    again = shop.puppet("coder")
    assert (node_of(shop, again), again.cwd) == ("a", asker.cwd)
    assert "Left." in again.stdin
    shop.ask("resume", id=paused.id)
    until(lambda: shop.nodes.used() == {"a": 2, "b": 0})


def test_a_variable_is_looked_for_on_each_node_and_not_in_the_engine(fleet):
    shop = fleet(coder='env_from = ["REGION"]').start()
    shop.nodes.add("a")
    key = shop.send("far")
    says(shop, "a: REGION is not in its environment")
    assert "REGION" in until(lambda: shop.board("summary")["shortage"])
    shop.nodes.add("b", env={"REGION": "north-1"})
    coder = shop.puppet("coder")
    assert (coder.env["REGION"], coder.row["attempt"], coder.row["itinerary"]) == ("north-1", 1, key)


def test_a_node_without_a_log_in_loses_its_work_and_pauses_no_runner(fleet):
    shop = fleet(CLI_RUNNER, coder='runner = "cli"\nrecovery = "never"')
    install_cli(shop)
    shop.commit_all().start()
    shop.nodes.add("a", slots=2)
    first = fly(shop)
    shop.nodes.add("b")
    first.say(
        json.dumps({"type": "result", "is_error": True, "result": "Invalid API key. Please run /login"})
    )
    first.exit(1)
    second = shop.puppet("coder")
    assert (node_of(shop, second), second.row["attempt"]) == ("b", 1)
    assert not shop.events("runner.paused")

    converse(second)
    second.exit()
    shop.ended(second.row["itinerary"])
    shop.pass_time(16)
    shop.ask("tell", id=second.id, text="One more thing.")
    third = shop.puppet("coder")
    assert (node_of(shop, third), third.row["conversation"]) == ("b", second.row["conversation"])


def test_a_cli_that_no_node_has_gives_way_to_its_fallback(fleet):
    runner = '[runners.cli]\ncli = "claude"\nprogram = "no-such-cli"\nfallback = "puppet"\n'
    shop = fleet(runner, coder='runner = "cli"').start()
    shop.nodes.add("a")
    assert "It flies on puppet" in shop.transcript(fly(shop).id)
    assert not shop.events("runner.paused")


def test_a_run_that_nobody_attends_is_refused_once_no_node_has_come(fleet):
    shop = fleet().start()
    attended, unattended = shop.send("far"), shop.send("far", attended=False)
    says(shop, "2 flights: no node has joined the cluster")
    shop.pass_time(601)
    assert shop.ended(unattended)["state"] == "failed"
    assert [each["code"] for each in shop.events("flight.refused")] == ["no_node"]
    assert shop.itinerary(attended)["ended_at"] is None
    shop.stop(now=False)


def test_work_that_is_out_comes_back_after_the_table_is_removed(fleet):
    shop = fleet().start()
    shop.nodes.add("a")
    shop.add("out", "write out.py", "hold", pipeline="build")
    shop.briefing("out")
    shop.file.write_text(shop.file.read_text().replace(TABLE, "").replace('nodes = ["*"]\n', ""))
    shop.ask("reload")
    assert node_of(shop, fly(shop)) is None
    shop.restart()
    shop.release("out")
    shop.reaches("out", "done", attempts=1, files=["out.py"])


def test_a_takeover_brings_the_work_home_and_hands_it_back_to_a_node(fleet):
    shop = fleet().start()
    shop.nodes.add("a")
    first = fly(shop)
    first.edit("cart.py", "the agent's")
    with ExitStack() as files:
        seat = Seat(shop, first.id, files)
        assert seat.folder.is_relative_to(shop.home.worktrees)
        assert (seat.folder / "cart.py").read_text() == "the agent's"
        until(lambda: shop.nodes.used() == {"a": 0})
        (seat.folder / "mine.py").write_text("mine")
        seat.leave("agent", "Keep my file.")
    second = shop.puppet("coder")
    assert (node_of(shop, second), (second.cwd / "mine.py").read_text()) == ("a", "mine")
    assert "Keep my file." in second.stdin

    shop.inside(shop.nodes.wires["a"].cut)
    shop.nodes.until("a", "silent")
    refusal = shop.refusal("takeover.begin", id=second.id, terminal="another")
    assert "on the node a, which does not answer" in refusal.message
    shop.inside(shop.nodes.wires["a"].mend)
    shop.nodes.until("a", "up")
