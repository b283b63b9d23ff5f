"""Reads and parses one launch's output files on the event loop, in steps of bounded length."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from tower.node.launches.errors import is_retryable
from tower.node.launches.interface import Cursor, Output
from tower.node.shortage import is_shortage, pauses
from tower.process.interface import Exit, Tree
from tower.process.output import Tail, Watcher
from tower.process.record import SHIM, STDERR, STDOUT
from tower.runners.interface import EditFailed, Line, Observation, Session

_STEP = 0.003
"""Seconds of parsing after which a step ends."""
_LONG_LINE = 1024 * 1024
"""How much of a line is read in one step."""
_PIECE = 64 * 1024
"""How much plain text is parsed between two looks at the clock."""
_PIECE_OF_JSON = 8 * 1024
"""The same for a CLI's stream, in which each line takes time."""


@dataclass(frozen=True)
class Parser:
    session: Session
    by_line: bool


@dataclass
class _Block:
    """Whole lines that have been read, and of which those from `start` on have yet to be parsed."""

    source: str
    data: bytes
    end_offset: int
    skipped: int
    """Bytes of the file that it stands for but lacks. They count, so that every reader has the same positions."""
    start: int = 0

    @property
    def offset(self) -> int:
        return self.end_offset - len(self.data) + self.start


class OutputReader:
    def __init__(
        self,
        folder: Path,
        tree: Tree,
        parser: Parser | None,
        *,
        watcher: Watcher,
        blank: Callable[[bytes], bytes],
        turn: asyncio.Lock,
    ) -> None:
        """Readers that have a backlog share `turn`, so that the loop runs one of their steps at a time."""
        self.started = False
        self._folder = folder
        self._tree = tree
        self._parser = parser
        self._watcher = watcher
        self._blank = blank
        self._turn = turn
        self._tails: dict[str, Tail] = {}
        self._unwatch: list[Callable[[], None]] = []
        self._blocks: deque[_Block] = deque()
        self._cursor: dict[str, int] = {}
        self._replay_to: dict[str, int] = {}
        self._left_out: tuple[type, ...] = ()
        self._offsets: dict[str, int] = {}
        self._read = self._parsed = 0
        self._exit: Exit | None = None
        self._closed = False
        self._news = asyncio.Event()
        for name in (STDOUT, STDERR):
            self._follow(name, folder / name)
        self.follow_side_files()
        # The shim writes the program's pid there.
        self._unwatch.append(watcher.watch(folder / SHIM, self._news.set))
        tree.on_exit(self._exited)

    def follow_side_files(self) -> None:
        for path in self._parser.session.side_files() if self._parser else ():
            if str(path) not in self._tails and not self._closed:
                self._follow(str(path), path)

    def catch_up(self) -> int:
        """Read up to a block more of each file, and return the position at which it will have been parsed."""
        if self._fill():
            self._news.set()
        return self._read

    async def stream(self, cursor: Cursor, *, restate: bool = True) -> AsyncGenerator[Output, None]:
        """Without `restate`, nothing at all that lies before the cursor is delivered."""
        self._left_out = (Line, EditFailed) if restate else (object,)
        self.started, self._cursor, self._replay_to = True, dict(cursor), dict(cursor)
        told: tuple[int | None, bool] = (None, True)
        waits, busy = pauses(), False
        try:
            while True:
                self._news.clear()
                exit = self._exit
                try:
                    more = bool(self._blocks) or self._fill()
                except OSError as error:
                    if not is_shortage(error):
                        raise
                    await asyncio.sleep(next(waits))
                    continue
                if more:
                    if busy:
                        async with self._turn:
                            await asyncio.sleep(0)
                    output, busy = self._step(), True
                elif exit is not None:
                    yield self._last(exit)
                    return
                elif told != (self._tree.pid, True):
                    output = self._output([], [])
                else:
                    busy = False
                    await self._news.wait()
                    continue
                told = (output.pid, output.alive)
                yield output
        finally:
            self.close()

    def close(self) -> None:
        self._closed = True
        while self._unwatch:
            self._unwatch.pop()()
        while self._tails:
            self._tails.popitem()[1].close()

    def _follow(self, source: str, path: Path) -> None:
        # A side file is the CLI's own, so none of its disk is freed.
        self._tails[source] = Tail(path, free=source in (STDOUT, STDERR))
        self._unwatch.append(self._watcher.watch(path, self._news.set))

    def _exited(self, exit: Exit) -> None:
        self._exit = exit
        self._news.set()

    def _fill(self) -> bool:
        """Read a block from each file. Returns whether any may hold more."""
        found = False
        for source, tail in self._tails.items():
            before = tail.offset
            if data := tail.read(final=self._exit is not None, most=_LONG_LINE):
                skipped = max(0, tail.offset - before - len(data))
                self._blocks.append(_Block(source, data, tail.offset, skipped))
                self._read += len(data) + skipped
            found = found or bool(data) or tail.behind
        return found

    def _step(self) -> Output:
        observations: list[Observation] = []
        lines: list[tuple[str, bytes]] = []
        deadline, budget = perf_counter() + _STEP, self._parsed + 4 * _PIECE
        while self._blocks and self._parsed < budget and perf_counter() < deadline:
            source, piece, replayed = self._take()
            if self._parser is not None:
                seen = self._parser.session.read(source, self._blank(piece))
                observations += (e for e in seen if not isinstance(e, self._left_out)) if replayed else seen
            elif not replayed:
                lines.append((source, self._blank(piece)))
        return self._output(observations, lines)

    def _take(self) -> tuple[str, bytes, bool]:
        """Take the next piece of the first block, and say whether it lies before the cursor."""
        block = self._blocks[0]
        source, data, start = block.source, block.data, block.start
        by_line = self._parser is not None and self._parser.by_line and source != STDERR
        end = data.find(b"\n", start + (_PIECE_OF_JSON if by_line else _PIECE)) + 1 or len(data)
        # A file may also have been emptied, as a shell's `> /dev/stderr` does.
        if block.offset >= self._replay_to.get(source, 0) or block.end_offset <= self._offsets.get(source, 0):
            self._replay_to.pop(source, None)
        replay_to, replayed_end = self._replay_to.get(source, 0), 0
        if block.end_offset <= replay_to:
            replayed_end = end
        elif replay_to:
            replayed_end = data.rfind(b"\n", start, min(end, start + replay_to - block.offset)) + 1
        block.start = end = replayed_end or end
        self._offsets[source] = block.offset
        self._cursor[source] = max(block.offset, replay_to)
        self._parsed += end - start
        if end == len(data):
            self._parsed += self._blocks.popleft().skipped
        return source, data[start:end], bool(replayed_end)

    def _output(self, observations: list[Observation], lines: list[tuple[str, bytes]]) -> Output:
        alive, mid_block = self._exit is None, bool(self._blocks) and self._blocks[0].start > 0
        return Output(dict(self._cursor), self._parsed, self._tree.pid, alive, observations, lines, mid_block)

    def _last(self, exit: Exit) -> Output:
        observations = list(self._parser.session.exited(exit.code)) if self._parser else []
        return replace(self._output(observations, []), exit=exit, retryable=is_retryable(exit))
