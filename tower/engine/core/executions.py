"""Takes one launch from its start to its exit, for a run or a service.

Starting is repeated while resources are short, and can be cancelled at any point. Output is followed
from a cursor that is saved with the transcript's length, so that the next engine repeats no line.
"""

import asyncio
from contextlib import aclosing
from typing import Protocol

from tower.engine.core.context import Context, log
from tower.engine.core.transcripts import Transcript
from tower.node.cluster import NodeLost
from tower.node.launches.interface import Adopted, Cursor, LaunchError, Output
from tower.node.shortage import is_shortage, pauses
from tower.node.workspaces.interface import WorkspaceError
from tower.process.interface import Exit
from tower.store.opening import StoreError
from tower.text import one_line

_WRITTEN = "transcript"
"""The cursor's key for the transcript's length."""


class Supervised(Protocol):
    def is_wanted(self) -> bool:
        """Return whether the launch should still be started."""

    async def start(self) -> None: ...

    def postpone(self, why: str) -> None:
        """Called when it could not start for now, and will be tried again."""

    def take(self, output: Output) -> None: ...


class Execution:
    def __init__(self, context: Context, name: str, transcript: Transcript, node: str | None = None) -> None:
        self.pid: int | None = None
        self._context = context
        self._launches = context.nodes.named(node).launches
        self._name = name
        self._transcript = transcript
        self._cursor: Cursor | None = None
        """`None` while there is no process to follow."""
        self._starting: asyncio.Task[Exception | None] | None = None
        self._position: float = 0
        self._progress = asyncio.Event()

    def resume(self, adopted: Adopted) -> None:
        """Follow an earlier engine's process, instead of starting one."""
        self._cursor, self.pid = adopted.cursor, adopted.pid
        # Lines that were written after the last saved cursor will be read again.
        self._transcript.rewind(adopted.cursor.get(_WRITTEN, self._transcript.size))

    async def run(self, subject: Supervised) -> Exit:
        """Return once no process is left. After an exception, the caller must `kill`."""
        try:
            return await self._run(subject)
        except NodeLost:
            return Exit(None)

    async def _run(self, subject: Supervised) -> Exit:
        waits, pause = pauses(), 0.0
        while self._cursor is not None or subject.is_wanted():
            if self._cursor is None:
                self._starting = starting = self._context.spawn(self._start(subject, pause))
                await asyncio.wait([starting])
                if starting.cancelled():
                    return await self.kill()
                if (error := starting.result()) is not None:
                    if not is_shortage(error):
                        return Exit(None, f"it could not be started: {cause_of(error, self._name)}")
                    subject.postpone(str(error))
                    pause = next(waits)
                    continue
            last = await self._follow(subject, self._cursor or {})
            assert last.exit is not None
            if not (last.retryable and subject.is_wanted()):
                return last.exit
            subject.postpone(last.exit.error or "")
            self._cursor, pause = None, next(waits)
        return Exit(None)

    def end(self, grace: float = 0.0) -> None:
        """Stop it from starting, or begin to end its processes."""
        self.cancel_start()
        self._context.at_once(self._launches.end(self._name, grace))

    def cancel_start(self) -> None:
        if self._starting is not None:
            self._starting.cancel()

    async def kill(self) -> Exit:
        try:
            await self._launches.end(self._name)
            return await self._launches.wait(self._name)
        except NodeLost:
            return Exit(None)

    async def reach(self, position: int) -> None:
        """Wait until the output up to a position has been taken, or no more will be."""
        while self._position < position:
            self._progress.clear()
            await self._progress.wait()

    def stop_following(self) -> None:
        self._advance(float("inf"))

    async def _start(self, subject: Supervised, pause: float) -> Exception | None:
        try:
            if pause:
                await asyncio.sleep(pause)
            await self._context.released.wait()
            await subject.start()
        except Exception as error:
            return error
        return None

    async def _follow(self, subject: Supervised, cursor: Cursor) -> Output:
        if _WRITTEN not in cursor:
            await self._save(cursor)
        async with aclosing(self._launches.output(self._name, cursor)) as stream:
            async for output in stream:
                self.pid = output.pid
                subject.take(output)
                if output.position > self._position:
                    await self._save(output.cursor)
                    self._advance(output.position)
        return output

    async def _save(self, cursor: Cursor) -> None:
        await self._launches.save_cursor(self._name, {**cursor, _WRITTEN: self._transcript.size})

    def _advance(self, position: float) -> None:
        self._position = position
        self._progress.set()


def cause_of(error: Exception, subject: str) -> str:
    """Describe an exception for the operator. One that Tower does not expect is logged too."""
    if isinstance(error, LaunchError | NodeLost | OSError | StoreError | WorkspaceError):
        return str(error)
    log.error("unexpected error for %s", subject, exc_info=error)
    return one_line(f"{type(error).__name__}: {error}", 300)
