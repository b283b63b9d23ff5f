"""Work goes only to a fit node that is up and has room."""

import asyncio

import pytest

from tests.support.probes import states_are
from tests.support.waiting import eventually

pytestmark = pytest.mark.anyio
ANY = ["*"]


async def waits(cluster, key, tags=ANY, **options):
    """Returns a `place` that is still waiting after a later one, which needs no slot, has been seated."""
    placing = asyncio.create_task(cluster.place(key, tags, **options))
    await asyncio.sleep(0)
    await cluster.place("later", ANY, takes_slot=False)
    assert not placing.done()
    return placing


async def test_slots_fill_and_the_first_to_wait_gets_the_next(engine):
    cluster, a, b = await engine(a={"slots": 1}, b={"slots": 3})
    names = await asyncio.gather(*(cluster.place(str(key), ANY) for key in range(4)))
    assert sorted(names) == ["a", "b", "b", "b"]
    cancelled, first, second = [await waits(cluster, key) for key in ("cancelled", "first", "second")]
    cancelled.cancel()
    cluster.release(str(names.index("a")))
    assert await first == "a"
    assert not second.done()
    second.cancel()
    for key in ("0", "1", "2", "3", "first"):
        cluster.release(key)
    await eventually(lambda: not a.slot_tasks and not b.slot_tasks)
    assert [node.used for node in cluster.status().nodes] == [0, 0]


async def test_tags_avoid_and_prefer(engine):
    cluster, *_ = await engine(a={"slots": 9}, b={"slots": 1, "tags": ["gpu"]}, c={"tags": ["mac"]})
    assert await cluster.place("1", ["gpu", "mac"], avoid=["c"]) == "b"
    assert await cluster.place("2", ANY, prefer="c") == "c"
    assert await cluster.place("3", ANY, prefer="b", avoid=["c"]) == "a"
    assert await cluster.place("4", ANY, prefer="b", takes_slot=False) == "b"
    assert await cluster.place("5", ["mac"], prefer="b", takes_slot=False) == "c"
    (await waits(cluster, "6", ["arm"])).cancel()


async def test_a_silent_node_gets_no_work(engine):
    cluster, a, _ = await engine(a={}, b={"slots": 1})
    a.cut()
    cluster.channel("a").notify("echo", 0)
    await states_are(cluster, a="silent")
    assert await cluster.place("1", ANY, prefer="a") == "b"
    placing = await waits(cluster, "2")
    a.mend()
    assert await placing == "a"


async def test_slots_that_an_earlier_engine_placed_count_even_beyond_the_limit(engine):
    cluster, _ = await engine(a={"slots": 1})
    for key in ("1", "2"):
        cluster.hold(key, "a")
    cluster.release("1")
    placing = await waits(cluster, "3")
    cluster.release("2")
    assert await placing == "a"


async def test_factories_share_a_nodes_slots(engine):
    one, wire = await engine(a={"slots": 1})
    await one.place("1", ANY)
    await one.channel("a").call("echo", 0)
    two, *_ = await engine(wire, factory="other")
    placing = await waits(two, "1")
    await one.close()
    two.channel("a").notify("echo", 0)
    assert await placing == "a"


async def test_the_slots_of_an_engine_that_has_gone_are_freed_at_its_lease(engine):
    cluster, wire = await engine(lease=0.15, a={})
    await cluster.place("1", ANY)
    wire.cut()
    await eventually(lambda: not wire.slot_tasks)
    wire.mend()
    await eventually(lambda: wire.slot_tasks)


async def test_changes_reports_each_change(engine):
    cluster, _ = await engine(a={})
    changes = cluster.changes()
    assert (await anext(changes)).nodes[0].used == 0
    cluster.hold("1", "a")
    assert (await anext(changes)).nodes[0].used == 1
    await changes.aclose()
