import asyncio
import os

import pytest

from tests.support.processes import is_alive
from tests.support.waiting import eventually
from tower.node.jobs import KEPT_OUTPUT, Job, Jobs, Limits
from tower.node.trees import ProcessTrees
from tower.process.local import LocalHost
from tower.protocol.home import Home
from tower.timers import Timers

pytestmark = pytest.mark.anyio


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "factory.toml")
    home.create()
    return home


@pytest.fixture
def timers():
    return Timers()


@pytest.fixture
async def jobs(home, timers):
    trees = ProcessTrees(LocalHost())
    jobs = Jobs(home, trees, timers)
    yield jobs
    await jobs.close()
    trees.close()


def shell(script, folder, *, despite_stop=False, **options):
    return Job(("sh", "-c", script), dict(os.environ), Limits(60, despite_stop), str(folder), **options)


async def test_a_job_reads_its_input_and_keeps_the_end_of_its_output(jobs, home, tmp_path):
    job = shell("cat; echo failed >&2; exit 3", tmp_path, stdin=b"x" * KEPT_OUTPUT + b"end")
    result = await jobs.run(job)
    assert (result.code, len(result.stdout), result.stdout[-3:]) == (3, KEPT_OUTPUT, b"end")
    assert (result.stderr, home.live_folders()) == (b"failed\n", [])


async def test_a_brief_job_that_does_not_end_at_once_is_run_again_where_it_can_be_frozen(
    jobs, home, tmp_path
):
    script = f"echo $$ >> pids; until ls {home.live}/job-*; do sleep 0.01; done"
    assert (await jobs.run(shell(script, tmp_path, brief=True))).code == 0
    assert not any(is_alive(int(pid)) for pid in (tmp_path / "pids").read_text().split())


async def test_a_missing_program_is_named(jobs):
    result = await jobs.run(Job(("no-such-program",), {}, Limits(60)))
    assert (result.code, b"no-such-program" in result.stderr) == (127, True)


async def test_only_an_exempt_job_starts_during_a_ground_stop(jobs, home, timers, tmp_path):
    timers.pause()
    waiting = asyncio.create_task(jobs.run(shell("true", tmp_path)))
    assert (await jobs.run(shell("true", tmp_path, despite_stop=True))).code == 0
    assert (waiting.done(), home.live_folders()) == (False, [])
    timers.resume()
    assert (await waiting).code == 0


@pytest.mark.parametrize("ending", ["cancel", "close"])
async def test_no_process_outlives_a_cancelled_job(jobs, home, tmp_path, ending):
    running = asyncio.create_task(jobs.run(shell("sleep 60 & echo $! > pid; wait", tmp_path)))
    pid = int(await eventually(lambda: (file := tmp_path / "pid").exists() and file.read_text()))
    running.cancel() if ending == "cancel" else await jobs.close()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (is_alive(pid), home.live_folders()) == (False, [])


async def test_a_graceful_job_removes_its_lock_when_it_is_cancelled(jobs, tmp_path):
    script = "trap 'rm lock; exit' TERM; : > lock; while :; do sleep 0.05; done"
    running = asyncio.create_task(jobs.run(shell(script, tmp_path, graceful=True)))
    await eventually((tmp_path / "lock").exists)
    running.cancel()
    await asyncio.wait([running])
    assert not (tmp_path / "lock").exists()
