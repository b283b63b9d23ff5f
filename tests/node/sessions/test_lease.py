"""A node's runs go on only while a live engine that has not given it up hears from it."""

import asyncio
import pickle

import pytest

from tests.support.probes import Probe, states_are
from tests.support.waiting import eventually
from tower.cluster.sessions import engine_end, lease
from tower.cluster.sessions.messages import NodeHello
from tower.node.cluster import NodeLost

pytestmark = pytest.mark.anyio
SHORT = 0.15


def overhear(wire):
    """Returns the list to which every later message to the node is added."""
    deliver, messages = wire.exchange, []
    wire.exchange = lambda data: messages.append(data) or deliver(data)
    return messages


async def cut_until_lapsed(cluster, wire):
    wire.cut()
    await states_are(cluster, a="silent")
    await eventually(lambda: wire.served.seen[-1:] == ["lapsed"])
    wire.served.seen.clear()


async def test_the_requests_that_waited_start_before_the_node_thaws(engine):
    cluster, wire = await engine(lease=SHORT, a={})
    await cut_until_lapsed(cluster, wire)
    cluster.channel("a").notify("echo", bytes(2_000_000))
    cluster.channel("a").notify("record", "stay frozen")
    wire.mend()
    await eventually(lambda: "renewed" in wire.served.seen)
    assert wire.served.seen[:2] == ["stay frozen", "renewed"]


async def test_delayed_messages_neither_thaw_a_node_nor_start_anything(engine):
    cluster, wire = await engine(lease=SHORT, a={})
    delayed = overhear(wire)
    wire.cut(silently=True)
    cluster.channel("a").notify("record", "too late")
    await eventually(lambda: any(b"too late" in each for each in delayed))
    await eventually(lambda: wire.served.seen[-1:] == ["lapsed"])
    wire.served.seen.clear()
    cluster.give_up("a")
    for data in [each for each in delayed if getattr(pickle.loads(each), "renews", False)]:
        await wire.host.exchange(data)
    assert wire.served.seen == []


async def test_a_node_that_was_given_up_stays_frozen_until_it_is_readmitted(engine):
    cluster, wire = await engine(a={})
    channel, first = cluster.channel("a"), wire.served
    await cluster.place("work", ["*"])
    waiting = asyncio.create_task(channel.call("block"))
    await eventually(lambda: first.seen)
    wire.cut()
    cluster.give_up("a")
    for request in (waiting, channel.call("echo", 0)):
        with pytest.raises(NodeLost, match="a was given up"):
            await request
    assert (await states_are(cluster, a="lost"))["a"].used == 0

    wire.mend()
    await states_are(cluster, a="returned")
    placing = asyncio.create_task(cluster.place("next", ["*"]))
    assert first.seen == ["blocked", "cancelled", "closed"]
    assert await channel.call("history") == ["lapsed"]
    assert not placing.done()
    cluster.readmit("a")
    assert await placing == "a"
    await eventually(lambda: wire.served.seen == ["lapsed", "renewed"])


async def test_a_node_can_be_given_up_before_it_is_heard_from(engine):
    cluster, _ = await engine(other={})
    cluster.give_up("a")
    await states_are(cluster, a="lost")
    wire = cluster.add("a", Probe.open)
    await states_are(cluster, a="returned")
    assert wire.served.seen == ["lapsed"]


async def test_a_new_engine_ends_the_last_ones_session_for_good(engine):
    old, wire = await engine(a={})
    first, messages = wire.served, overhear(wire)
    new, *_ = await engine(wire)
    second = wire.served
    assert first.seen == ["closed"]
    assert "another engine" in (await states_are(old, a="refused"))["a"].why

    hello = next(each for each in map(pickle.loads, messages) if isinstance(each, NodeHello))
    unheard = NodeHello(hello.greeting, "a", "an engine that has died", 9, hello.replaces, renews=True)
    await wire.host.exchange(pickle.dumps(unheard))
    assert await new.channel("a").call("record", "served") == "served"
    new.channel("a").notify("record", "last")
    await new.close()
    assert second.seen == ["served", "last", "closed"]


async def test_a_node_that_cannot_serve_is_refused_until_it_can(engine, monkeypatch):
    monkeypatch.setattr(engine_end, "_REFUSED_RETRY_SECONDS", 0.01)
    cluster, _ = await engine(other={})
    faults = [OSError("the disk is full")]

    async def open_served(*_):
        if faults:
            raise faults[0]
        return Probe()

    cluster.add("a", open_served)
    assert "the disk is full" in (await states_are(cluster, a="refused"))["a"].why
    faults.clear()
    assert await cluster.channel("a").call("echo", 1) == 1


async def test_a_new_lease_applies_to_the_same_session(engine, monkeypatch):
    monkeypatch.setattr(lease, "_LOOK_EVERY", 0.02)
    cluster, wire = await engine(a={})
    served = wire.served
    cluster.reconfigure("tls://scheduler:1", None, SHORT)
    await cluster.channel("a").call("echo", 0)
    await cut_until_lapsed(cluster, wire)
    assert wire.served is served


async def test_closing_ends_even_if_an_exchange_fails_as_it_is_cancelled(engine):
    cluster, wire = await engine(lease=SHORT, a={})
    deliver, reached = wire.exchange, asyncio.Event()

    async def fail_when_cancelled(_data):
        wire.exchange = deliver
        reached.set()
        try:
            await asyncio.Future()
        finally:
            raise ConnectionResetError

    wire.exchange = fail_when_cancelled
    await reached.wait()
    async with asyncio.timeout(10):
        await cluster.close()
