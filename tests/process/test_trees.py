import asyncio
import os
import signal
import subprocess
import sys

import pytest

from tests.support.processes import is_frozen, state, working_in
from tests.support.trees import FAMILY, beating, beats, exit_of, shim_of, stands_still
from tests.support.waiting import eventually
from tower.process.interface import Exit
from tower.process.rescue import Survey

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("portable", [False, True], ids=["proc", "psutil"])]

# Threads that fork without pause; each child leaves the session and orphans a short-lived grandchild.
FORKER = """
import os, threading, time
def fork():
    for _ in range(2000):
        if not (child := os.fork()):
            os.setsid()
            if not os.fork():
                time.sleep(0.05)
            os._exit(0)
        os.waitpid(child, 0)
        with open("beat.1", "a") as beat:
            beat.write(".")
threading.Thread(target=fork).start()
fork()
"""


async def fly(host, bench, script=FAMILY, hearts=3):
    launch = bench.launch(script)
    tree = host.start(launch)
    return tree, launch.folder, await beating(launch.folder, hearts)


async def test_stragglers_are_dead_before_the_exit_is_reported(host, bench):
    script = FAMILY.replace("exec sh heart", "until [ -e leave ]; do sleep 0.02; done; exit 3")
    tree, folder, _ = await fly(host, bench, script, hearts=2)
    (folder / "leave").touch()
    assert await exit_of(tree) == Exit(3)
    assert working_in(folder) == []


async def test_hearts_stop_at_a_freeze_and_carry_on_after_a_thaw(host, bench):
    tree, folder, hearts = await fly(host, bench)
    _, neighbour, _ = await fly(host, bench)
    count = host.freeze([tree]).count
    assert count == len(working_in(folder)) >= len(hearts)
    assert stands_still(folder)
    before = beats(folder)
    await beating(neighbour)
    assert beats(folder) == before
    host.thaw([tree])
    await beating(folder)
    (folder / "stop").touch()
    assert await exit_of(tree) == Exit(0)


async def test_a_tree_that_forks_as_it_is_frozen_is_frozen_whole(host, bench):
    launch = bench.launch(argv=(sys.executable, "-I", "-S", "-c", FORKER))
    tree = host.start(launch)
    for _ in range(5):
        await beating(launch.folder, hearts=1)
        host.freeze([tree])
        assert stands_still(launch.folder)
        host.thaw([tree])
    tree.end()
    assert await exit_of(tree) == Exit(-signal.SIGKILL)
    assert working_in(launch.folder) == []


async def test_a_thaw_does_not_overtake_the_freeze_that_follows_it(host, bench):
    tree, folder, _ = await fly(host, bench)
    _, neighbour, _ = await fly(host, bench)
    for _ in range(20):
        host.thaw([tree])
        host.freeze([tree])
    await beating(neighbour)
    assert stands_still(folder)


async def test_a_program_frozen_before_its_start_waits_for_the_thaw(host, bench):
    launch = bench.launch("echo started >> starts")
    tree = host.start(launch)
    host.freeze([tree])
    ran = (launch.folder / "starts").exists()
    await exit_of(host.start(bench.launch("true")))
    assert (launch.folder / "starts").exists() == ran
    host.thaw([tree])
    assert await exit_of(tree) == Exit(0)
    assert (launch.folder / "starts").read_text() == "started\n"


async def test_freezing_at_every_moment_of_a_start_never_wedges_it(host, bench, portable):
    launch = bench.launch("echo started >> starts")
    tree = host.start(launch)
    result = asyncio.create_task(exit_of(tree))
    while not result.done():
        host.freeze([tree])
        host.thaw([tree])
        await asyncio.sleep(0.02 if portable else 0.0002)
    assert result.result() == Exit(0)
    assert (launch.folder / "starts").read_text() == "started\n"


async def test_a_frozen_tree_is_ended_without_running_again(host, bench):
    tree, folder, _ = await fly(host, bench)
    host.freeze([tree])
    before = beats(folder)
    tree.end()
    host.freeze([tree])
    assert await exit_of(tree) == Exit(-signal.SIGKILL)
    assert beats(folder) == before
    assert working_in(folder) == []


async def test_a_shell_is_told_to_end_before_it_can_see_its_job_die(host, bench):
    others = "for n in $(seq 30); do sleep 60 & done"
    launch = bench.launch(f"{others}; (touch ready; sleep 60; true); echo > went-on")
    tree = host.start(launch)
    await eventually((launch.folder / "ready").exists)
    tree.end(1)
    assert await exit_of(tree) == Exit(-signal.SIGTERM)
    assert not (launch.folder / "went-on").exists()


@pytest.mark.parametrize("grace", [0, 0.05])
async def test_a_tree_can_be_ended_the_moment_it_is_started(host, bench, grace):
    launch = bench.launch("sleep 60")
    tree = host.start(launch)
    host.freeze([tree])
    tree.end(grace)
    result = await exit_of(tree)
    assert result.code in (-signal.SIGKILL, -signal.SIGTERM)
    assert await exit_of(host.adopt(launch.folder)) == result


async def test_grace_lets_even_a_frozen_program_tidy_up(host, bench):
    script = "trap 'echo tidy; exit 5' TERM; while :; do echo >> beat.$$; sleep 0.02; done"
    tree, folder, _ = await fly(host, bench, script, hearts=1)
    host.freeze([tree])
    tree.end(grace=600)
    assert await exit_of(tree) == Exit(5)
    assert (folder / "stdout").read_text() == "tidy\n"


async def test_what_ignores_sigterm_is_killed_when_grace_runs_out(host, bench):
    tree, folder, _ = await fly(host, bench)
    tree.end(grace=600)
    await beating(folder)
    tree.end(grace=0.05)
    assert await exit_of(tree) == Exit(-signal.SIGKILL)
    assert working_in(folder) == []


@pytest.mark.parametrize("frozen", [False, True])
async def test_the_tree_of_a_killed_shim_is_swept_and_reported_lost(host, bench, frozen):
    tree, folder, _ = await fly(host, bench, "(env -i sh heart &)" + FAMILY, hearts=4)
    _, neighbour, _ = await fly(host, bench)
    host.freeze([tree] if frozen else [])
    os.kill(shim_of(folder), signal.SIGKILL)
    assert await exit_of(tree) == Exit(None)
    assert working_in(folder) == []
    await beating(neighbour)


async def test_an_orphan_with_no_session_or_environment_is_held_by_the_shim(host, bench, portable):
    if portable or sys.platform != "linux":
        pytest.skip("needs a subreaper")
    tree, folder, [heart] = await fly(host, bench, "(env -i setsid sh heart &); sleep 60", hearts=1)
    assert host.owner(heart) == folder
    host.freeze([tree])
    assert is_frozen(heart)
    tree.end()
    await exit_of(tree)
    assert state(heart) == "gone"


async def test_every_process_is_traced_to_its_own_launch(host, bench):
    flown = [await fly(host, bench) for _ in range(2)]
    folders = [str(folder) for _, folder, _ in flown]
    survey = Survey(lambda: folders)
    for _, folder, hearts in flown:
        assert {host.owner(pid) for pid in hearts} == {folder}
        assert {survey.owner(pid).folder for pid in hearts} == {str(folder)}
    for stranger in (os.getpid(), 1, 0, 2**22 + 1):
        assert host.owner(stranger) is survey.owner(stranger) is None


async def test_a_reused_pid_is_never_signalled(host, bench):
    # Births are told apart to a hundredth of a second, far less than pids take to come round.
    launch = bench.launch("sleep 0.03")
    await exit_of(host.start(launch))
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as heir:  # noqa: ASYNC220
        try:
            record = launch.folder / "shim"
            entries = [line.split(" ") for line in record.read_text().splitlines()]
            record.write_text("".join(f"{word} {heir.pid} {' '.join(rest)}\n" for word, _, *rest in entries))
            (launch.folder / "exit").unlink()
            survey = Survey([str(launch.folder)].copy)
            assert survey.freeze() == (0, [])
            assert survey.owner(heir.pid) is None
            tree = host.adopt(launch.folder)
            assert host.freeze([tree]).count == 0
            tree.end()
            assert await exit_of(tree) == Exit(None)
            assert await eventually(lambda: {state(heir.pid)} - {"running", "disk-sleep"}) == {"sleeping"}
        finally:
            heir.kill()
