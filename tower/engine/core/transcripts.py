"""Following a process's output files into its transcript, in a way that a later engine can take up."""

import asyncio
import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

from tower.engine.core.context import Context
from tower.process.output import Tail, seal
from tower.protocol import transcript
from tower.text import plain

MAX_KEPT = 256 * 1024 * 1024

_WRITTEN = "transcript"
Reader = Callable[[str, bytes, bool], None]
"""Takes a source's name, a block of its lines, and whether an earlier engine had already read them."""


class Transcript:
    """Losing a line to a full disk is better than failing the run, so no write raises."""

    def __init__(self, context: Context, name: str) -> None:
        self.path = Path(context.home.transcript(name))
        self._secrets = context.secrets
        self._file: int | None = None
        self._size = 0

    def write(self, kind: str, text: str) -> None:
        self.write_all([(kind, text)])

    def write_all(self, lines: Iterable[tuple[str, str]]) -> None:
        data = b"".join(transcript.encode(kind, self._secrets.blank(text)) for kind, text in lines)
        with suppress(OSError):
            if self._file is None:
                self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
                self._size = os.fstat(self._file).st_size
            self._size += os.write(self._file, data)
            if self._size > MAX_KEPT:
                self._lose_the_middle(self._file)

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

    def _lose_the_middle(self, file: int) -> None:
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


class Follower:
    """Reads a launch's files as they grow, a block at a time so that a flood starves nothing."""

    def __init__(
        self, context: Context, folder: Path, reader: Reader, into: Transcript | None = None
    ) -> None:
        self._context = context
        self._reader = reader
        self._into = into
        self._cursor = folder / "cursor"
        self._tails: dict[str, Tail] = {}
        self._unwatch: list[Callable[[], None]] = []
        self._due: asyncio.Handle | None = None
        self._on_drained: Callable[[], None] | None = None
        try:
            self._read_up_to: dict[str, int] = json.loads(self._cursor.read_bytes())
        except (OSError, ValueError):
            self._read_up_to = {}
            self._save_cursor()
        if into is not None:
            # An engine that died before it could save its cursor has written lines that will be read again.
            into.rewind(self._read_up_to.get(_WRITTEN, into.size))
        for name in ("stdout", "stderr"):
            self._follow(name, folder / name)

    def also(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if str(path) not in self._tails and self._on_drained is None:
                self._follow(str(path), path)

    def catch_up(self) -> None:
        """Read what has been written so far, before acting on something that the process did after it."""
        self._read_a_block(final=False)

    def finish(self, then: Callable[[], None]) -> None:
        """The process has gone: read to the very end, then call back."""
        self._on_drained = then
        self._step()

    def close(self) -> None:
        if self._due is not None:
            self._due.cancel()
        while self._unwatch:
            self._unwatch.pop()()
        while self._tails:
            self._tails.popitem()[1].close()

    def _follow(self, name: str, path: Path) -> None:
        self._tails[name] = Tail(path)
        self._unwatch.append(self._context.watcher.watch(path, self._schedule))
        self._schedule()

    def _schedule(self) -> None:
        if self._due is None:
            self._due = asyncio.get_running_loop().call_soon(self._step)

    def _step(self) -> None:
        if self._due is not None:
            self._due.cancel()
            self._due = None
        if self._read_a_block(final=self._on_drained is not None):
            self._schedule()
        elif self._on_drained is not None:
            self.close()
            self._on_drained()

    def _read_a_block(self, *, final: bool) -> bool:
        found = False
        for name, tail in tuple(self._tails.items()):
            old = self._read_up_to.get(name, 0) - tail.offset
            if block := tail.read(final=final):
                found = True
                cut = block.rfind(b"\n", 0, old) + 1 if old > 0 else 0
                for lines, replayed in ((block[:cut], True), (block[cut:], False)):
                    if lines:
                        self._reader(name, self._context.secrets.blank_raw(lines), replayed)
        if found:
            self._save_cursor()
        return found

    def _save_cursor(self) -> None:
        for name, tail in self._tails.items():
            self._read_up_to[name] = max(tail.offset, self._read_up_to.get(name, 0))
        if self._into is not None:
            self._read_up_to[_WRITTEN] = self._into.size
        with suppress(OSError):
            file = os.open(self._cursor, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                # Padded to cover the last version, so that one write replaces it whole.
                os.write(file, json.dumps(self._read_up_to).encode() + b" " * 8)
            finally:
                os.close(file)


async def put_away(context: Context, folder: Path, *, keep: bool = True) -> None:
    """Blank what a finished launch printed and move it out of the live folders, or else delete it."""
    secrets = [*context.secrets.raw, context.tokens.of(folder.name).encode()]

    def strangers_in(path: Path) -> list[bytes]:
        if not path.stat().st_size:
            return []
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as output:
            return context.secrets.strangers_in(output)

    def work() -> None:
        if keep:
            kept = Path(context.home.ended, folder.name)
            kept.mkdir(mode=0o700, exist_ok=True)
            for name in ("stdin", "stdout", "stderr"):
                if (folder / name).exists():
                    seal(folder / name, [*secrets, *strangers_in(folder / name)])
                    (folder / name).replace(kept / name)
        shutil.rmtree(folder, ignore_errors=True)

    # On a full disk the folder stays, and the next engine puts it away.
    with suppress(OSError):
        await asyncio.to_thread(work)


def last_words(context: Context, folder: Path, sources: tuple[str, ...] = ("stderr", "stdout")) -> str:
    """The end of what a launch printed, to say why it failed."""
    for name in sources:
        with suppress(OSError), (folder / name).open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 8192))
            if lines := context.secrets.blank(output.read().decode(errors="replace")).strip().splitlines():
                return plain("\n".join(lines[-3:]))[-400:]
    return ""
