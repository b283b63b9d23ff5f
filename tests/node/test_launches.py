"""The node's launches, through their interface alone."""

import asyncio
import os
import pickle

import pytest

from tower.engine.core import eager
from tower.node.launches.interface import CommandSpec, LaunchError, Variables
from tower.node.local import LocalNode
from tower.node.secrets import Secrets
from tower.process.local import LocalHost
from tower.protocol.home import Home
from tower.timers import Timers

pytestmark = pytest.mark.anyio


@pytest.fixture
async def launches(tmp_path):
    (home := Home(tmp_path / "factory.toml")).create()
    node = LocalNode(home, LocalHost(), Timers(), os.environ, Secrets({}))
    yield node.launches
    for name in await node.launches.names():
        await node.launches.discard(name)
    await node.close()


@pytest.fixture
def launch(launches, tmp_path):
    def launch(name, script, **options):
        return launches.launch(CommandSpec(name, ("sh", "-c", script), Variables(), str(tmp_path), **options))

    return launch


def text(outputs):
    return b"".join(lines for output in outputs for _, lines in output.lines)


async def test_output_is_plain_data_and_resumes_from_any_cursor(launches, launch):
    await launch("a", "seq 100000; printf end; exit 3")
    whole = pickle.loads(pickle.dumps([output async for output in launches.output("a", {})]))
    assert (text(whole).split(), whole[-1].exit.code) == ([b"%d" % n for n in range(1, 100001)] + [b"end"], 3)
    for at in (0, len(whole) // 2, len(whole) - 1):
        rest = [output async for output in launches.output("a", whole[at].cursor)]
        assert text(rest) == text(whole[at + 1 :])


async def test_a_long_line_is_read_in_several_steps(launches, launch):
    await launch("a", "head -c 5000000 /dev/zero | tr '\\0' x")
    await launches.wait("a")
    outputs = [output async for output in launches.output("a", {})]
    assert (text(outputs), len(outputs) > 4) == (b"x" * 5_000_000 + b"\n", True)


async def test_lines_after_a_file_is_emptied_are_delivered(launches, launch):
    script = "echo a long first line >&2; read _; echo b >/dev/stderr; read _; echo c >&2"
    await launch("a", script, takes_input=True)
    seen = []
    async for output in launches.output("a", {}):
        if output.lines:
            seen.append(text([output]))
            await launches.write("a", b"\n")
    assert seen == [b"a long first line\n", b"b\n", b"c\n"]


async def test_a_child_launch_ends_with_its_parent_and_none_starts_afterwards(launches, launch):
    await launch("run", "read _", takes_input=True)
    await launch("server", "exec sleep 600", parent="run")
    await launches.write("run", b"\n")
    assert (await launches.wait("server")).code < 0
    with pytest.raises(LaunchError, match="has ended"):
        await launch("late", "true", parent="run")


async def test_freezing_takes_effect_without_suspending(launches, launch):
    await launch("a", "exec sleep 600")
    assert [eager.begin(launches.freeze(["a"])), eager.begin(launches.freeze_all())] == [None, None]


async def test_a_request_that_suspends_is_finished_by_a_task():
    steps = []

    async def request():
        steps.append("begun")
        await asyncio.sleep(0.001)
        steps.append("finished")

    rest = eager.begin(request())
    assert steps == ["begun"]
    await asyncio.create_task(rest)
    assert steps == ["begun", "finished"]


async def test_bytes_that_are_cut_count_in_a_position_so_that_every_reader_agrees(launches, launch):
    await launch("a", "head -c 20000000 /dev/zero | tr '\\0' x; echo")
    await launches.wait("a")
    outputs = [output async for output in launches.output("a", {})]
    assert len(text(outputs)) < outputs[-1].position == 20_000_001
