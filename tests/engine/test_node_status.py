"""What clients are told of a cluster's nodes, and of the work on them."""

import pytest

from tests.support.nodes import TABLE, Nodes
from tests.support.waiting import until
from tower.rules.health.node_health import SANDBOX


@pytest.mark.slow
def test_a_node_that_is_missing_unfit_or_silent_is_named_with_its_work(idle_backlog, monkeypatch):
    shop = idle_backlog(f'{TABLE}lease = "1s"', nodes=["gpu"])
    nodes = Nodes(shop, monkeypatch)
    shop.start()

    def notices():
        return " ".join(shop.status()["notices"])

    def needs():
        return [(need["cause"], need["text"]) for need in shop.ask("tasks.summary")["needs_you"]]

    until(lambda: "No node has the tag gpu, so the work of build waits" in notices(), "the notice")
    assert needs() == [("cluster", notices())]
    nodes.add("a", tags=["gpu"])
    nodes.add("b")
    shop.inside(lambda: shop.engine.node_health.mark_unfit("b", "it has no sandbox", SANDBOX))
    shop.add("slow", "hold")
    (run,) = until(lambda: [each for each in shop.runs() if each["pid"]], "the run")
    assert (run["node"], shop.task("slow")["node"]) == ("a", "a")
    why = "It has no sandbox. Later work tries it again."
    assert shop.ask("cluster")["nodes"] == [
        {"name": "a", "state": "up", "tags": ["gpu"], "slots": 1, "used": 1, "why": None},
        {"name": "b", "state": "unfit", "tags": [], "slots": 1, "used": 0, "why": why},
    ]
    assert notices() == f"The node b is unfit. {why}"
    assert needs() == [("node", notices())]

    shop.inside(nodes.wires["a"].cut)
    until(lambda: shop.runs()[0]["doing"] == "its node does not answer", "the run's row to say so")
    assert "The node a is silent." in notices()
    shop.inside(nodes.wires["a"].mend)
    until(lambda: not shop.runs()[0]["silent"], "the run to be heard again")
