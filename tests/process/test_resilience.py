"""Trees under a stop flag, a killed shim and a shortage of descriptors."""

import os
import select
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import is_alive, state, working_in
from tests.support.trees import FAMILY, beating, crash, exit_of, shim_of, stands_still
from tests.support.waiting import eventually
from tower.process.interface import Exit
from tower.process.local import LocalHost
from tower.process.tag import Tag

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")]
ESCAPEE = "(setsid env -i /bin/sh heart &); exec sh heart"


@pytest.fixture
def flag(tmp_path):
    return tmp_path / "ground-stop"


@pytest.fixture
async def flagged_host(bench, flag):
    host = LocalHost(tag=Tag(stop_flag=str(flag)))
    yield host
    host.close()


def is_idle(tree):
    return not select.select([tree._orders], [], [], 0)[0] and state(tree.record.shim) in ("sleeping", "gone")


async def test_a_shim_with_a_thaw_in_hand_starts_nothing_under_the_flag(flagged_host, bench, flag):
    flag.touch()
    launch = bench.launch("touch started")
    tree = flagged_host.start(launch)
    await eventually(lambda: is_idle(tree), "the shim to read its orders")
    tree.end(30)
    assert (await exit_of(tree)).code == -signal.SIGTERM
    assert not (launch.folder / "started").exists()


async def test_a_thaw_that_was_sent_before_the_flag_continues_nothing(flagged_host, bench, flag):
    launch = bench.launch(FAMILY)
    tree = flagged_host.start(launch)
    await beating(launch.folder)
    flagged_host.freeze([tree])
    tree.order("thaw")
    flag.touch()
    tree.wake_shim()
    await eventually(lambda: is_idle(tree), "the shim to read its orders")
    assert stands_still(launch.folder)
    flag.unlink()
    flagged_host.thaw([tree])
    await beating(launch.folder)


async def test_under_the_flag_a_tree_is_killed_and_not_given_time_to_run(flagged_host, bench, flag):
    launch = bench.launch(FAMILY)
    tree = flagged_host.start(launch)
    await beating(launch.folder)
    flagged_host.freeze([tree])
    flag.touch()
    tree.end(3600)
    assert await exit_of(tree) == Exit(-signal.SIGKILL)


async def test_an_exempt_tree_starts_and_gets_its_grace_under_the_flag(flagged_host, bench, flag):
    flag.touch()
    launch = bench.launch("trap 'exit 5' TERM; touch ready; while :; do sleep 0.02; done")
    tree = flagged_host.start(launch, frozen=True)
    tree.exempt()
    flagged_host.thaw([tree])
    await eventually((launch.folder / "ready").exists)
    tree.end(600)
    assert await exit_of(tree) == Exit(5)


@pytest.mark.parametrize("engine_dead", [False, True])
async def test_a_detached_child_with_no_environment_ends_with_its_killed_shim(host, bench, engine_dead):
    folder, neighbour = bench.folder(), bench.launch(FAMILY)
    host.start(neighbour)
    engine = (
        bench.engine(folder, ESCAPEE) if engine_dead else host.start(bench.launch(ESCAPEE, folder=folder))
    )
    await beating(folder, hearts=2)
    server = psutil.Process(shim_of(folder)).ppid()
    if engine_dead:
        crash(engine)
        await eventually(lambda: stands_still(folder), "the tree to freeze itself")
    os.kill(shim_of(folder), signal.SIGKILL)
    await eventually(lambda: not working_in(folder), "the whole tree to end")
    await beating(neighbour.folder)
    await eventually(lambda: is_alive(server) != engine_dead, "a fork server with no engine or shim to exit")


OUT_OF_DESCRIPTORS = """
import asyncio, errno, os, resource, sys
from contextlib import suppress
from pathlib import Path
from tower.process.interface import Launch
from tower.process.local import LocalHost

async def main(first, second):
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    host = LocalHost(portable=sys.argv[3] == "True")
    tree = host.start(Launch(first, ("sh", "-c", "sleep 60 & touch ready; wait"), {"PATH": os.defpath}, first))
    while not (first / "ready").exists():
        await asyncio.sleep(0.01)
    launch, held = Launch(second, ("sh", "-c", "exit 7"), {"PATH": os.defpath}, second), []
    with suppress(OSError):
        while True:
            held.append(os.dup(0))
    assert host.freeze([tree]).count >= 2
    refusals = 0
    while True:
        try:
            started = host.start(launch)
            break
        except OSError as error:
            assert error.errno == errno.EMFILE
            refusals += 1
            os.close(held.pop())
    tree.end()
    for each in (tree, started):
        each.on_exit((result := asyncio.Future()).set_result)
        print((await result).code)
    assert refusals

asyncio.run(main(*map(Path, sys.argv[1:3])))
"""


@pytest.mark.parametrize("portable", [False, True], ids=["proc", "psutil"])
def test_with_no_descriptor_free_a_freeze_works_and_a_start_can_be_repeated(bench, portable):
    argv = [sys.executable, "-c", OUT_OF_DESCRIPTORS, bench.folder(), bench.folder(), str(portable)]
    assert subprocess.check_output(argv, stdin=subprocess.DEVNULL, text=True, timeout=60).split() == [
        "-9",
        "7",
    ]
