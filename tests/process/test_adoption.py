import itertools
import os
import shutil
import signal
from unittest import mock

import pytest

from tests.support.processes import is_alive, kill_tree, working_in
from tests.support.trees import FAMILY, beating, crash, exit_of, shim_of, stands_still
from tests.support.waiting import eventually
from tower.process import trees
from tower.process.interface import Exit
from tower.process.local import LocalHost

pytestmark = pytest.mark.anyio
both_ways = pytest.mark.parametrize("portable", [False, True], ids=["proc", "psutil"])


async def orphaned(bench):
    """The folder of a tree that froze itself when its engine was killed."""
    folder = bench.folder()
    engine = bench.engine(folder, FAMILY)
    await beating(folder)
    crash(engine)
    await eventually(lambda: stands_still(folder), "the tree to freeze itself")
    return folder


@both_ways
async def test_an_orphaned_tree_freezes_and_flies_on_once_adopted_and_thawed(host, bench):
    folder = await orphaned(bench)
    tree = host.adopt(folder)
    await exit_of(host.start(bench.launch("true")))
    assert stands_still(folder)
    host.thaw([tree])
    assert tree.pid in await beating(folder)
    (folder / "stop").touch()
    assert await exit_of(tree) == Exit(0)
    assert (folder / "starts").read_text() == "started\n"


@both_ways
async def test_the_shim_watches_each_engine_in_turn(host, bench):
    folder = await orphaned(bench)
    for _ in range(2):
        engine = bench.engine(folder)
        await beating(folder)
        crash(engine)
        await eventually(lambda: stands_still(folder), "the tree to freeze again")
    tree = host.adopt(folder)
    tree.end()
    assert await exit_of(tree) == Exit(-signal.SIGKILL)
    assert working_in(folder) == []


@both_ways
async def test_a_thaw_wins_over_a_shim_that_is_still_freezing(host, bench, portable):
    launch = bench.launch(FAMILY)
    host.start(launch)
    await beating(launch.folder)
    for _ in range(10):
        host.close()
        host = LocalHost(portable=portable)
        tree = host.adopt(launch.folder)
        host.thaw([tree])
        await beating(launch.folder)
    (launch.folder / "stop").touch()
    assert await exit_of(tree) == Exit(0)


async def test_a_tree_that_its_engine_froze_stays_frozen_through_an_adoption(host, bench):
    launch = bench.launch(FAMILY)
    tree = host.start(launch)
    await beating(launch.folder)
    host.freeze([tree])
    host.close()
    tree = host.adopt(launch.folder)
    await exit_of(host.start(bench.launch("true")))
    assert stands_still(launch.folder)
    host.thaw([tree])
    await beating(launch.folder)


async def test_an_exit_that_no_engine_saw_is_collected(host, bench):
    folder = bench.folder()
    engine = bench.engine(folder, "exit 9")
    await eventually((folder / "exit").exists)
    crash(engine)
    assert await exit_of(host.adopt(folder)) == Exit(9)


@both_ways
async def test_a_tree_whose_shim_died_with_no_engine_is_swept_and_lost(host, bench):
    folder = await orphaned(bench)
    os.kill(shim_of(folder), signal.SIGKILL)
    assert await exit_of(host.adopt(folder)) == Exit(None)
    assert working_in(folder) == []


@pytest.mark.parametrize("torn", [False, True])
async def test_a_tree_that_went_with_its_machine_is_lost(host, bench, torn):
    folder = await orphaned(bench)
    shim = shim_of(folder)
    os.kill(shim, signal.SIGSTOP)
    kill_tree(shim)
    await eventually(lambda: not is_alive(shim))
    if torn:
        (folder / "shim").write_bytes(b"\0" * 80)
        (folder / "exit").write_bytes(b"exit 1")
    assert await exit_of(host.adopt(folder)) == Exit(None)


async def test_an_unused_or_missing_folder_was_never_started(host, bench):
    assert host.adopt(bench.folder()) == host.adopt(bench.root / "absent") == "never started"


async def test_a_tree_whose_folder_is_gone_ends_with_its_engine(host, bench):
    work = bench.folder()
    launch = bench.launch(FAMILY, cwd=work)
    host.start(launch)
    await beating(work)
    shutil.rmtree(launch.folder)
    host.close()
    await eventually(lambda: not working_in(work), "the tree to end")


async def test_a_launch_runs_once_whichever_system_call_was_its_engines_last(host, bench):
    script = "echo started >> starts; exit 3"
    adopted = []
    for last_call in itertools.count(1):
        folder = bench.folder()
        engine = bench.engine(folder, script, last_call)
        crash(engine)
        tree = host.adopt(folder)
        adopted.append(tree != "never started")
        if tree == "never started":
            tree = host.start(bench.launch(script, folder=folder))
        host.thaw([tree])
        assert await exit_of(tree) == Exit(3)
        assert (folder / "starts").read_text() == "started\n"
        if engine.flew:
            break
    assert set(adopted[:-1]) == {False, True}


@pytest.mark.parametrize("signals", [1, 2, 4])
async def test_a_tree_freezes_though_its_engine_died_in_the_act_of_freezing_it(host, bench, signals):
    launch = bench.launch(FAMILY)
    tree = host.start(launch)
    await beating(launch.folder)
    fates = iter([trees.send] * signals)
    with mock.patch.object(trees, "send", lambda *args: next(fates)(*args)), pytest.raises(StopIteration):
        host.freeze([tree])
    host.close()
    await eventually(lambda: stands_still(launch.folder), "the shim to finish the freeze")
