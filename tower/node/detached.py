"""Runs the few commands that must never be cut short, such as moving the operator's branch.

A job is frozen or killed along with the engine, which would leave git's locks in the operator's way and their
checkout half updated. A detached command has no shim and a session of its own, so nothing that Tower does
stops it. Its standard input is a locked file, by which any engine can tell that it still runs.
"""

import asyncio
import fcntl
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tower.node import threads
from tower.node.shortage import patiently
from tower.process.readable import IfReadable


class DetachedCommands:
    def __init__(self, root: str) -> None:
        self._root = Path(root)
        self._running: set[asyncio.Future[Any]] = set()
        self._has_inherited = False

    async def run(
        self, argv: Sequence[str], environment: Mapping[str, str], stdin: bytes
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command in an empty folder. Cancelling this only stops waiting for it."""
        self._inherit()
        folder = self._root / os.urandom(6).hex()
        running = threads.in_thread(_run, folder, argv, environment, stdin)
        self._track(running)
        return await asyncio.shield(running)

    async def wait(self) -> None:
        """Wait for the commands that have begun, including an earlier engine's."""
        self._inherit()
        if self._running:
            await asyncio.wait(self._running)

    def _inherit(self) -> None:
        if not self._has_inherited:
            for folder in list(self._root.glob("*")):
                self._track(asyncio.create_task(patiently(partial(threads.in_thread, _outwait, folder))))
            self._has_inherited = True

    def _track(self, running: asyncio.Future[Any]) -> None:
        self._running.add(running)
        running.add_done_callback(self._running.discard)


def _run(
    folder: Path, argv: Sequence[str], environment: Mapping[str, str], given: bytes
) -> subprocess.CompletedProcess[bytes]:
    folder.mkdir(mode=0o700, parents=True)
    stdin, stdout, stderr = (folder / name for name in ("stdin", "stdout", "stderr"))
    try:
        stdin.write_bytes(given)
        # Files, since writing to a pipe would kill it once the engine has gone.
        with stdin.open("rb") as source, stdout.open("wb") as output, stderr.open("wb") as errors:
            fcntl.flock(source, fcntl.LOCK_EX)
            code = subprocess.call(
                argv,
                stdin=source,
                stdout=output,
                stderr=errors,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        return subprocess.CompletedProcess(argv, code, stdout.read_bytes(), stderr.read_bytes())
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _outwait(folder: Path) -> None:
    with IfReadable(), (folder / "stdin").open("rb") as source:
        fcntl.flock(source, fcntl.LOCK_EX)
    shutil.rmtree(folder, ignore_errors=True)
