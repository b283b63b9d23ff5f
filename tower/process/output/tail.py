"""Reads a growing file in whole lines, in bounded memory and on bounded disk."""

import os
import stat
from math import inf
from pathlib import Path

from tower.process.output import gaps
from tower.process.output.gaps import KEPT_AT_EACH_END, MB

_BLOCK = 512 * 1024
"""A run's cost is stored after each block, so a smaller one slows the reading of a backlog."""


class _OpenLine:
    """A line whose end has not been read. Past the limit, only its two ends are kept."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = 0

    def add(self, data: bytes) -> None:
        room = 0 if self._cut else self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._half) > 0:
            del self._tail[:excess]
            self._cut += excess

    def skip(self, size: int) -> None:
        self._cut += len(self._tail) + size
        self._tail.clear()

    def take(self) -> bytes:
        line = b"".join((self._head, gaps.note(self._cut) if self._cut else b"", self._tail, b"\n"))
        self._head, self._tail, self._cut = bytearray(), bytearray(), 0
        return line


class Tail:
    """Follows a file, which need not exist yet, from `offset`.

    With `free`, it frees the disk under what it has read, all but the first and the last `keep` bytes.
    That destroys data, so it is only for Tower's own output files, and for the one reader that must see it all.
    """

    def __init__(
        self,
        path: Path,
        offset: int = 0,
        *,
        free: bool = False,
        line_limit: int = 16 * MB,
        keep: int = KEPT_AT_EACH_END,
    ) -> None:
        self.offset = offset
        """The bytes consumed so far. It is at a line's start, so a new Tail can resume there."""
        self.behind = False
        """The last `read` gave up inside a long line, and the next will go on."""
        self._path = path
        self._free = free
        self._keep = keep
        self._block = min(_BLOCK, line_limit)
        self._line = _OpenLine(line_limit)
        self._position = offset
        self._freed = keep
        self._fd: int | None = None

    def read(self, *, final: bool = False, most: float = inf) -> bytes:
        """Return the next block of whole lines, if any.

        Args:
            final: also return an unfinished last line, ended.
            most: how many bytes to search for a line's end before giving up for now.
        """
        self.behind = False
        if (fd := self._open()) is None:
            return b""
        while block := self._next_block(fd):
            if self._position == self.offset and (end := block.rfind(b"\n") + 1):
                return self._deliver(block[:end], end)
            if end := block.find(b"\n") + 1:
                self._line.add(block[: end - 1])
                return self._deliver(self._line.take(), end)
            self._line.add(block)
            self._advance(len(block))
            if (most := most - len(block)) <= 0:
                self.behind = True
                return b""
        if final and self._position > self.offset:
            return self._deliver(self._line.take(), 0)
        return b""

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _open(self) -> int | None:
        if self._fd is None:
            try:
                # A named pipe in the file's place would block the open for ever.
                fd = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            except (FileNotFoundError, NotADirectoryError):
                return None
            if not stat.S_ISREG(os.fstat(fd).st_mode):
                os.close(fd)
                return None
            self._fd = fd
            # Sealing may have shortened the file since the offset was noted.
            if (size := os.fstat(self._fd).st_size) < self._position:
                self.offset = self._position = size
        return self._fd

    def _next_block(self, fd: int) -> bytes:
        while True:
            block = os.pread(fd, self._block, self._position)
            if not block and os.fstat(fd).st_size < self._position:
                # A shell's `> /dev/stderr` opens the file anew and empties it.
                self._line.take()
                self.offset = self._position = 0
                self._freed = self._keep
                continue
            if self._position + len(block) <= self._keep or b"\0" not in block:
                return block
            if (hole := gaps.next_hole(fd, self._position)) > self._position:
                return block[: hole - self._position]
            size = gaps.next_data(fd, hole) - self._position
            if size <= 0:
                return block
            self._line.skip(size)
            self._position += size

    def _deliver(self, lines: bytes, size: int) -> bytes:
        self._advance(size)
        self.offset = self._position
        return lines

    def _advance(self, size: int) -> None:
        self._position += size
        stale = self._position - self._keep
        if self._free and self._fd is not None and stale - self._freed > self._keep // 16:
            # Always from the same start, so that rounding to pages leaves no islands in the hole.
            gaps.punch(self._fd, self._keep, stale)
            self._freed = stale
