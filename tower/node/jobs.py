"""Runs the commands that Tower itself needs in a workspace: git, a pipeline's `setup`, deleting a tree.

A job runs under a shim, in a folder of `home.live`, so the Ground Stop finds it with or without an engine.
It does not start during a Ground Stop, and its deadline pauses with it. Cancelling the task that awaits
a job ends its whole process tree. The next engine ends the jobs that it inherits before it starts any,
so every step that is made of jobs must be safe to repeat. Brief and detached jobs are the exceptions to the shim.
"""

import asyncio
import os
import shutil
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tower.node import brief, threads
from tower.node.detached import DetachedCommands
from tower.node.shortage import is_shortage, patiently
from tower.node.trees import ProcessTrees
from tower.process.interface import Exit, Launch, Tree
from tower.process.record import CANNOT_START, STDERR, STDOUT
from tower.protocol.home import Home
from tower.timers import Timers

KEPT_OUTPUT = 64 * 1024
"""How many bytes are kept of the end of each stream."""

_T = TypeVar("_T")
_PREFIX = "job-"
_GRACEFUL_PREFIX = "job-graceful-"
_GRACE = 1.0
_UNKILLABLE_AFTER = 10.0
_RETRY_AFTER = 0.5


@dataclass(frozen=True)
class Limits:
    timeout: float
    """Seconds that each command may run."""
    despite_stop: bool = False
    """Start even during a Ground Stop. Only for completing what the operator has ordered since it began."""


@dataclass(frozen=True)
class Job:
    argv: tuple[str, ...]
    environment: Mapping[str, str]
    limits: Limits
    cwd: str = "/"
    stdin: bytes = b""
    whole_stdout: bool = False
    most_stdout: int | None = None
    """With `whole_stdout`, the bytes after which the rest is left unread."""
    one_stream: bool = False
    """Whether standard error goes to standard output."""
    graceful: bool = False
    """End it with SIGTERM first, because it holds locks that others need and only it can remove."""
    detached: bool = False
    """Once it has started, let it run to its end whatever happens; see `detached`. It ignores `cwd`."""
    brief: bool = False
    """It takes no lock and usually ends at once, so it is first tried for a moment with no shim."""


@dataclass(frozen=True)
class JobResult:
    code: int | None
    """Negative for a signal; `None` if the status was lost."""
    stdout: bytes = b""
    stderr: bytes = b""
    """Includes the reason if the program could not be started."""
    timed_out: bool = False
    started: bool = True


def is_job_folder(folder: str | Path) -> bool:
    return os.path.basename(folder).startswith(_PREFIX)


async def in_thread(work: Callable[..., _T], *arguments: object) -> _T:
    """Like `threads.in_thread`, but a cancellation waits for the work, which then cannot race a repeat."""
    running = threads.in_thread(work, *arguments)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await _outlast(running)
        raise


class Jobs:
    def __init__(self, home: Home, trees: ProcessTrees, timers: Timers) -> None:
        """`timers` are the ones that the Ground Stop pauses."""
        self._home = home
        self._trees = trees
        self._timers = timers
        self._unpaused = Timers()
        self._detached = DetachedCommands(home.detached)
        self._running: set[asyncio.Task[Any]] = set()
        self._recovery: asyncio.Task[None] | None = None
        self._closed = False

    async def run(self, job: Job) -> JobResult:
        """Run a command to its end. Returns or raises only when none of its processes is left, unless it is detached.

        Raises:
            OSError: the job's folder could not be written or read.
        """
        return await self._own(self._run(job))

    async def new_folder(self) -> Path:
        """Name a folder for what a job needs beside it. If it is left behind, the next engine deletes it."""
        await self.recover()
        return Path(self._home.live, _PREFIX + os.urandom(6).hex())

    async def recover(self) -> None:
        """End the jobs of an earlier engine. Only the first call does anything."""
        self._recovery = self._recovery or asyncio.create_task(self._end_inherited())
        await asyncio.shield(self._recovery)

    async def wait_for_detached(self, limits: Limits) -> bool:
        """Wait for the detached jobs of this engine and earlier ones. Returns false if that times out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(limits.timeout):
                await self._detached.wait()
            return True
        return False

    async def close(self) -> None:
        """End every job. Whoever awaits one, now or later, is cancelled."""
        self._closed = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, self.recover(), return_exceptions=True)

    def _own(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        if self._closed:
            task.cancel()
        return task

    async def _run(self, job: Job) -> JobResult:
        await self.recover()
        timers = self._unpaused if job.limits.despite_stop else self._timers
        self._trees.check_stop()
        await timers.wait(asyncio.Event(), 0)  # paused timers make this last until the release
        if job.detached:
            return await self._run_detached(job)
        if job.brief:
            with suppress(OSError):  # no thread could be started
                if ended := await in_thread(brief.attempt, job.argv, job.environment, job.cwd, job.stdin):
                    return JobResult(ended.returncode, ended.stdout, ended.stderr)
        prefix = _GRACEFUL_PREFIX if job.graceful else _PREFIX
        folder = Path(self._home.live, prefix + os.urandom(6).hex())
        over = asyncio.Event()
        deadline = timers.after(job.limits.timeout, over.set)
        exited: asyncio.Future[Exit] | None = None
        try:
            folder.mkdir(mode=0o700)
            tree = await self._start(job, folder, timers, over)
            exited = _exit_of(tree)
            exited.add_done_callback(lambda _: over.set())
            try:
                await over.wait()
                timed_out = not tree.has_exited
            finally:
                await _end(tree, exited, folder)
            exit = exited.result() if exited.done() else Exit(None)
            return await patiently(lambda: in_thread(_result, job, folder, exit, timed_out))
        finally:
            deadline.cancel()
            if exited is None or exited.done():
                await in_thread(shutil.rmtree, folder, True)

    async def _run_detached(self, job: Job) -> JobResult:
        with suppress(TimeoutError):
            async with asyncio.timeout(job.limits.timeout):
                ended = await self._detached.run(job.argv, job.environment, job.stdin)
            return JobResult(ended.returncode, ended.stdout, ended.stderr)
        return JobResult(None, timed_out=True)

    async def _start(self, job: Job, folder: Path, timers: Timers, over: asyncio.Event) -> Tree:
        """Start the tree, waiting until the deadline while descriptors, memory or processes are short."""
        stdin = folder / "stdin" if job.stdin else None
        launch = Launch(
            folder, job.argv, job.environment, Path(job.cwd), stdin, job.one_stream, repeatable=True
        )
        while True:
            try:
                if stdin:
                    await in_thread(stdin.write_bytes, job.stdin)
                return self._trees.start_job(launch, despite_stop=job.limits.despite_stop)
            except OSError as error:
                if not is_shortage(error) or over.is_set():
                    raise
            await timers.wait(asyncio.Event(), _RETRY_AFTER)

    async def _end_inherited(self) -> None:
        async def clear(folder: Path) -> None:
            if tree := self._trees.adopt(folder):
                await _end(tree, _exit_of(tree), folder)
            if tree is None or tree.has_exited:
                await in_thread(shutil.rmtree, folder, True)

        # A failure here must not fail every later job; the folder stays for the next engine.
        with suppress(OSError):
            inherited = [Path(each) for each in self._home.live_folders() if is_job_folder(each)]
            await asyncio.gather(*map(clear, inherited))


def _exit_of(tree: Tree) -> asyncio.Future[Exit]:
    exited: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
    tree.on_exit(exited.set_result)
    return exited


async def _end(tree: Tree, exited: asyncio.Future[Exit], folder: Path) -> None:
    if not tree.has_exited:
        if graceful := folder.name.startswith(_GRACEFUL_PREFIX):
            tree.exempt()  # it must remove its locks even under a Ground Stop
        tree.end(_GRACE if graceful else 0)
    await _outlast(exited, _UNKILLABLE_AFTER)


async def _outlast(future: asyncio.Future[Any], timeout: float | None = None) -> None:
    """Wait for a future, putting off any cancellation until it is done."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future], timeout=timeout)
            break
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


def _result(job: Job, folder: Path, exit: Exit, timed_out: bool) -> JobResult:
    if exit.error:
        return JobResult(CANNOT_START, stderr=exit.error.encode(errors="replace"), started=False)
    stdout = _start_of(folder / STDOUT, job.most_stdout) if job.whole_stdout else _end_of(folder / STDOUT)
    return JobResult(exit.code, stdout, b"" if job.one_stream else _end_of(folder / STDERR), timed_out)


def _start_of(path: Path, most: int | None) -> bytes:
    with path.open("rb") as file:
        return file.read(most and min(most, os.fstat(file.fileno()).st_size))


def _end_of(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - KEPT_OUTPUT))
        return file.read(KEPT_OUTPUT)
