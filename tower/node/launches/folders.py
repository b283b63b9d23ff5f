"""The disk work on launches' folders and working folders. All of it blocks."""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Protocol

from tower.node.launches import caches
from tower.node.launches.interface import Cursor, LaunchError
from tower.process.output import blank_folder, seal
from tower.protocol.home import Home
from tower.rules.taint import Taint
from tower.text import plain


class Redactor(Protocol):
    """The secrets that this node's launches may print."""

    raw: list[bytes]

    def blank(self, text: str) -> str: ...

    def blank_raw(self, output: bytes) -> bytes: ...

    def inherited_in(self, output: bytes | mmap) -> list[bytes]: ...


class WorkingFolders:
    """Makes a working folder that never existed, and refuses to replace one that has gone."""

    def __init__(self) -> None:
        self.known: set[str] = set()

    def note(self, folders: Iterable[str]) -> None:
        for folder in filter(os.path.isdir, folders):
            self.known.update((folder, os.path.realpath(folder)))

    def require(self, folder: str) -> None:
        # Looked up first, since another thread may be making the same folder.
        if folder not in self.known:
            os.makedirs(folder, exist_ok=True)
            self.known.add(folder)
        elif not os.path.isdir(folder):
            raise LaunchError(
                f"the workspace {folder} has been moved or deleted; "
                "put it back, make it again with `mkdir`, or change `work_dir`"
            )


def make_empty(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        shutil.rmtree(folder)
        folder.mkdir(mode=0o700)


def write_private(path: Path, text: str) -> None:
    """Write a file that only the user can read, in three system calls where `open` would make five."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        rest = memoryview(text.encode(errors="replace"))
        while rest:
            rest = rest[os.write(file, rest) :]
    finally:
        os.close(file)


def load_cursor(folder: Path) -> Cursor:
    with suppress(FileNotFoundError, ValueError, AttributeError):
        saved = json.loads((folder / "cursor").read_bytes())
        return {name: offset for name, offset in saved.items() if isinstance(offset, int)}
    return {}


def save_cursor(folder: Path, cursor: Cursor) -> None:
    with suppress(OSError):
        file = os.open(f"{folder}/cursor", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            # Padded to cover the last version, so that one write replaces it whole.
            os.write(file, json.dumps(cursor).encode() + b" " * 32)
        finally:
            os.close(file)


def read_briefing(home: Home, name: str, limit: int) -> bytes:
    """The live folder is tried first, because archiving moves the file out of it."""
    for parent in (home.live, home.ended):
        with suppress(OSError), Path(parent, name, "stdin").open("rb") as file:
            return file.read(limit)
    return b""


def last_lines(folder: Path, sources: Sequence[str], redactor: Redactor) -> str:
    for name in sources:
        with suppress(OSError), (folder / name).open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 8192))
            if lines := redactor.blank(output.read().decode(errors="replace")).strip().splitlines():
                return plain("\n".join(lines[-3:]))[-400:]
    return ""


def archive(
    home: Home, name: str, token: str, conversation: str, redactor: Redactor, label: Taint | None
) -> None:
    folder, kept = Path(home.live, name), Path(home.ended, name)
    caches.put_back(home, folder, label)
    kept.mkdir(mode=0o700, exist_ok=True)
    for file in ("stdin", "stdout", "stderr"):
        if (path := folder / file).exists():
            seal(path, [*redactor.raw, token.encode(), *_earlier_secrets_in(path, redactor)])
            path.replace(kept / file)
    # Blanking a short value could change the CLI's own syntax, and make the conversation unreadable.
    long_secrets = [secret for secret in redactor.raw if redactor.blank_raw(secret) != secret]
    blank_folder(Path(home.conversations, conversation), [*long_secrets, token.encode()])
    shutil.rmtree(folder, ignore_errors=True)


def discard(home: Home, name: str) -> None:
    caches.put_back(home, Path(home.live, name), None)
    for parent in (home.live, home.ended, home.conversations):
        shutil.rmtree(Path(parent, name), ignore_errors=True)


def _earlier_secrets_in(path: Path, redactor: Redactor) -> list[bytes]:
    if not path.stat().st_size:
        return []
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as output:
        return redactor.inherited_in(output)
