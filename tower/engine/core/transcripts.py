"""Writes the readable transcript of a run or a service, with secrets blanked and its size bounded."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tower.engine.core.context import Context
from tower.protocol import transcript

MAX_KEPT = 256 * 1024 * 1024


class Transcript:
    """Losing a line to a full disk is better than failing the run, so no write raises."""

    def __init__(self, context: Context, name: str, *, stays_open: bool = True) -> None:
        """Without `stays_open` it holds no descriptor, for runs that the engine's limits do not bound."""
        self._stays_open = stays_open
        self.path = Path(context.home.transcript(name))
        self._secrets = context.secrets
        self._file: int | None = None
        self._size = 0

    def write(self, kind: str, text: str) -> None:
        self.write_all([transcript.Entry(kind, text)])

    def write_all(self, lines: Iterable[tuple[str, str, str, str]]) -> None:
        """Each has the fields of a `transcript.Entry`."""
        blank = self._secrets.blank
        data = b"".join(
            [transcript.encode(kind, blank(text), call, parent) for kind, text, call, parent in lines]
        )
        with suppress(OSError):
            if self._file is None:
                self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
                self._size = os.fstat(self._file).st_size
            self._size += os.write(self._file, data)
            if self._size > MAX_KEPT:
                self._cut_the_middle(self._file)
        if not self._stays_open:
            self.close()

    @property
    def size(self) -> int:
        if self._file is None:
            with suppress(OSError):
                self._size = self.path.stat().st_size
        return self._size

    def rewind(self, size: int) -> None:
        if size < self.size:
            with suppress(OSError):
                os.truncate(self.path, size)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _cut_the_middle(self, file: int) -> None:
        """Keep the first half and the last few lines, which costs the same however much is cut."""
        with self.path.open("rb") as whole:
            whole.seek(-min(self._size, MAX_KEPT // 256), os.SEEK_END)
            latest = whole.read().partition(b"\n")[2]
        os.ftruncate(file, MAX_KEPT // 2)
        os.write(
            file,
            b"\n" + transcript.encode("note", "The middle of this output was too long to keep.") + latest,
        )
        self._size = os.fstat(file).st_size
