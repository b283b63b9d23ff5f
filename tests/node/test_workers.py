"""The pool of worker processes: no request waits for another, and no failure outlasts its request."""

import asyncio
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import eventually
from tower.node.workers import forking
from tower.node.workers.pool import WorkerFailed, WorkerPool

pytestmark = pytest.mark.anyio


@pytest.fixture
async def pool(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2]), *sys.path])
    with closing(WorkerPool(lambda end: forking.fork("tests.support.worker", "run", [end]), None)) as pool:
        yield pool


async def busy(pool, flag, count):
    """Requests that last until the flag is made, and their workers' pids."""
    calls = [asyncio.create_task(pool.call("spin_until", str(flag), timeout=60)) for _ in range(count)]
    await eventually(lambda: len(list(flag.parent.glob("flag.*"))) == count, "the workers")
    return calls, [int(path.suffix[1:]) for path in flag.parent.glob("flag.*")]


async def test_a_request_is_answered_while_slow_ones_go_on(pool, tmp_path):
    calls, _ = await busy(pool, tmp_path / "flag", 6)
    assert await pool.call("divide", 2, timeout=30) == 0.5
    assert not any(call.done() for call in calls)
    (tmp_path / "flag").touch()
    await asyncio.gather(*calls)


async def test_every_worker_old_or_new_sees_the_shared_state(pool, tmp_path):
    pool.share({"gone": 1})
    assert await pool.call("shared", timeout=30) == {"gone": 1}
    many = {number: number for number in range(600)}
    pool.share({"gone": None, **many})
    calls, _ = await busy(pool, tmp_path / "flag", 3)
    (tmp_path / "flag").touch()
    assert await asyncio.gather(*calls) == [many] * 3


async def test_a_cancelled_request_ends_its_worker(pool, tmp_path):
    [call], [pid] = await busy(pool, tmp_path / "flag", 1)
    call.cancel()
    await eventually(lambda: not psutil.pid_exists(pid), "the worker to end")
    assert await pool.call("divide", 1, timeout=30) == 1


@pytest.mark.parametrize(
    ("request_", "timeout", "error"),
    [
        (("divide", 0), 30, ZeroDivisionError),
        (("crash",), 30, WorkerFailed),
        (("spin_until", "never"), 0.2, TimeoutError),
    ],
)
async def test_a_failure_reaches_its_caller_and_the_pool_goes_on(pool, tmp_path, request_, timeout, error):
    arguments = [str(tmp_path / word) if word == "never" else word for word in request_]
    with pytest.raises(error):
        await pool.call(*arguments, timeout=timeout)
    assert await pool.call("divide", 4, timeout=30) == 0.25


async def test_a_pool_that_can_start_no_worker_says_so():
    def start(_end):
        raise OSError(24, "Too many open files")

    with closing(WorkerPool(start, None)) as pool, pytest.raises(WorkerFailed, match="Too many open files"):
        await pool.call("divide", 1, timeout=30)


async def test_a_worker_is_not_replaced_for_the_time_that_the_shared_state_took_to_reach_it(pool):
    pool.share({"delay": 0.25})
    pids = [await pool.call("pid", timeout=30) for _ in range(6)]
    assert len(set(pids)) < len(pids)
