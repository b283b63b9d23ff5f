"""Requests cross once and in order, whatever the network does."""

import asyncio
import errno
import random

import pytest

from tests.support.probes import Overdrawn, states_are
from tests.support.waiting import eventually
from tower.cluster.channel import NodeRestarted
from tower.cluster.sessions import engine_end
from tower.cluster.sessions.messages import PIECE, WINDOW

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("seed", range(3))
async def test_each_is_carried_out_once_when_messages_are_lost_and_delayed(engine, monkeypatch, seed):
    monkeypatch.setattr(engine_end, "_RETRY_SECONDS", (0, 0))
    cluster, wire = await engine(a={})
    chance, deliver, delayed, late = random.Random(seed), wire.exchange, [], []

    async def trouble():
        for _ in range(chance.randrange(8)):
            await asyncio.sleep(0)
        if chance.random() < 0.08:
            raise ConnectionResetError

    async def exchange(data):
        if delayed and chance.random() < 0.2:
            late.append(asyncio.create_task(deliver(delayed.pop(chance.randrange(len(delayed))))))
        try:
            await trouble()
        except BaseException:
            delayed.append(data)
            raise
        answer = await deliver(data)
        await trouble()
        return answer

    async def numbers():
        return [number async for number, _ in channel.stream("count", 300, 9000)]

    wire.exchange, channel, large = exchange, cluster.channel("a"), chance.randbytes(3 * PIECE)
    others = asyncio.gather(channel.call("echo", large), numbers())
    for start in range(0, 200, 4):
        channel.notify("record", start)
        calls = (channel.call("record", start + step) for step in (1, 2, 3))
        assert await asyncio.gather(*calls) == [start + 1, start + 2, start + 3]
    assert await others == [large, list(range(300))]
    assert [each for each in wire.served.seen if each != "stream closed"] == list(range(200))


async def test_a_quick_result_returns_with_its_request(engine):
    cluster, wire = await engine(a={})
    await cluster.channel("a").call("echo", 0)
    deliver, exchanges = wire.exchange, []
    wire.exchange = lambda data: exchanges.append(data) or deliver(data)
    for number in range(50):
        assert await cluster.channel("a").call("echo", number) == number
    assert len(exchanges) < 75


async def test_a_large_transfer_does_not_hold_up_small_requests(engine):
    cluster, _ = await engine(a={})
    channel, small = cluster.channel("a"), 0
    large = asyncio.create_task(channel.call("echo", bytes(20 * PIECE)))
    while not large.done():
        small += await channel.call("echo", 1)
    assert small >= 20
    assert len(large.result()) == 20 * PIECE


async def test_a_stream_runs_only_a_window_ahead_and_ends_when_it_is_closed(engine):
    cluster, wire = await engine(a={})
    items = cluster.channel("a").stream("count", 10_000, 10_000)
    await anext(items)
    for _ in range(10):
        await cluster.channel("a").call("echo", 0)
    assert 1 < wire.served.produced <= WINDOW // 10_000 + 2
    await items.aclose()
    await eventually(lambda: wire.served.seen == ["stream closed"])


async def test_cancelling_reaches_the_node_and_an_unsent_request_is_never_sent(engine):
    cluster, wire = await engine(a={})
    channel = cluster.channel("a")
    running = asyncio.create_task(channel.call("block"))
    await eventually(lambda: wire.served.seen)
    wire.cut()
    running.cancel()
    await states_are(cluster, a="silent")
    unsent = asyncio.create_task(channel.call("record", "unsent"))
    await asyncio.sleep(0)
    unsent.cancel()
    wire.mend()
    await channel.call("echo", 0)
    assert wire.served.seen == ["blocked", "cancelled"]


async def test_exceptions_keep_their_types_and_attributes(engine):
    cluster, _ = await engine(a={})
    channel = cluster.channel("a")
    with pytest.raises(Overdrawn, match=r"^7 is over 5$") as own:
        await channel.call("fail", "own")
    assert own.value.amount == 7
    assert "in fail" in str(own.value.__cause__)
    with pytest.raises(OSError, match="No space") as disk:
        await channel.call("fail", how="os")
    assert (disk.value.errno, disk.value.filename) == (errno.ENOSPC, "/disk")
    with pytest.raises(RuntimeError, match="Local: cannot be pickled"):
        await channel.call("fail", "local")
    with pytest.raises(AttributeError, match="absent"):
        await channel.call("absent")


async def test_a_restart_fails_what_was_sent_and_keeps_what_was_waiting(engine):
    cluster, wire = await engine(a={})
    channel = cluster.channel("a")
    channel.on_fresh(lambda: channel.notify("record", "adopt"))
    sent = asyncio.create_task(channel.call("block"))
    await eventually(lambda: wire.served.seen)
    wire.cut()
    await wire.restart()
    await states_are(cluster, a="silent")
    channel.notify("record", "waiting")
    wire.mend()
    with pytest.raises(NodeRestarted):
        await sent
    assert await channel.call("history") == ["adopt", "waiting"]
