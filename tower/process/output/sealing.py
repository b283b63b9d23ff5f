"""Making a finished run's output fit to keep: no secrets, and no more than a set size."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from tower.process.output import gaps
from tower.process.output.gaps import KEPT_AT_EACH_END, MB
from tower.process.record import PRIVATE

_NOTE_ROOM = 64


def seal(
    path: Path, secrets: Collection[bytes], *, limit: int = 2 * KEPT_AT_EACH_END, block: int = MB
) -> None:
    """Blank the secrets, and cut the middle from a file over `limit`. Blocks; safe to repeat.

    Each secret becomes as many asterisks, in place, which needs no disk and keeps offsets true.
    """
    spellings = _spellings(secrets)
    longest = max(map(len, spellings), default=0)
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        return
    if spellings and size:
        with path.open("r+b", buffering=0) as file:
            _blank(file.fileno(), spellings, block)
    # The margin also drops any part of a secret whose rest fell in a hole.
    keep = max(limit // 2 - _NOTE_ROOM - longest, 0)
    if size > limit and not _cut_middle(path, size, keep, block):
        # A hole needs no room, and a Tail shows the same note for it.
        with path.open("rb") as source:
            gaps.punch(source.fileno(), limit // 2, size - limit // 2)


def blank_folder(folder: Path, secrets: Collection[bytes]) -> None:
    """Blank the secrets in each regular file under a folder. A run can write there, so no link is followed."""
    spellings = _spellings(secrets)
    if not spellings or not folder.exists():
        return
    for _, _, names, parent in os.fwalk(folder):
        for name in names:
            with suppress(OSError):
                fd = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
                with open(fd, "r+b", buffering=0):
                    if stat.S_ISREG(os.fstat(fd).st_mode):
                        _blank(fd, spellings, MB)


def _spellings(secrets: Collection[bytes]) -> set[bytes]:
    """Each as it is, and as it stands in the JSON that agents print."""
    texts = [secret.decode(errors="replace") for secret in secrets]
    escaped = (json.dumps(text, ensure_ascii=only)[1:-1].encode() for text in texts for only in (True, False))
    return {*secrets, *escaped} - {b""}


def _blank(fd: int, spellings: set[bytes], block: int) -> None:
    for offset, length in _find(fd, spellings, block):
        os.pwrite(fd, b"*" * length, offset)


def _find(fd: int, secrets: set[bytes], block: int) -> Iterator[tuple[int, int]]:
    """Each secret's offset and length. Blocks overlap from memory, so that blanking one hides no other."""
    size, longest = os.fstat(fd).st_size, max(map(len, secrets))
    position, carried = 0, b""
    while (start := gaps.next_data(fd, position)) < size and (data := os.pread(fd, block, start)):
        window = (carried if start == position else b"") + data
        position = start + len(data)
        for secret in secrets:
            at = -1
            while (at := window.find(secret, at + 1)) >= 0:
                yield position - len(window) + at, len(secret)
        carried = window[-longest:]


def _cut_middle(path: Path, size: int, keep: int, block: int) -> bool:
    """By rename, so that neither a crash nor a reader meets a file half cut. False if the disk is full."""
    draft = path.with_name(f"{path.name}.new")
    with path.open("rb") as source:
        # Cut between lines, if a line ends nearby.
        reach = min(block, keep)
        before = os.pread(source.fileno(), reach, keep - reach)
        head = keep - reach + (before.rfind(b"\n") + 1 or reach)
        tail = size - keep + os.pread(source.fileno(), reach, size - keep)[:-1].find(b"\n") + 1
        try:
            with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, PRIVATE)) as target:
                target.writelines(source.read(min(block, head - offset)) for offset in range(0, head, block))
                target.write((b"" if b"\n" in before else b"\n") + gaps.note(tail - head) + b"\n")
                source.seek(tail)
                shutil.copyfileobj(source, target, block)
                target.flush()
                os.fsync(target.fileno())
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            return False
    return True
