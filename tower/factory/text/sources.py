"""Reads and decodes a factory's files, in any common encoding."""

import codecs
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from tower.factory.problems import Unreadable, position

LARGEST = 1024 * 1024

# The little-endian mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Missing(Unreadable):
    def __init__(self) -> None:
        super().__init__("there is no such file", "check the path, or write a factory with `tower init`")


def absolute(written: str, base: Path) -> Path:
    """Make a path from the factory absolute, expanding `~`. Symlinks are not resolved, so it needs no I/O."""
    return Path(os.path.normpath(base / os.path.expanduser(written)))


def read_bytes(path: Path) -> bytes:
    try:
        # Opening a named pipe would block forever.
        if not stat.S_ISREG(mode := path.stat().st_mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise Unreadable(f"this is {kind}, not a file", "name the file itself")
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise Missing from None
    except OSError as error:
        raise Unreadable(f"the file cannot be read ({error.strerror})", "check its path and mode") from None
    if len(data) > LARGEST:
        raise Unreadable("the file is larger than 1 MB", "check that it is the right one, or shorten it")
    return data


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """Return the byte-order mark, if any, and the codec of what follows it."""
    return next(((mark, codec) for mark, codec in _MARKS.items() if data.startswith(mark)), (b"", "utf-8"))


def decode(data: bytes) -> str:
    """Decode text, removing any byte-order mark and normalising line endings to line feeds."""
    mark, codec = encoding_of(data)
    body = data[len(mark) :]
    if codec == "utf-8" and b"\0" in body:
        raise Unreadable(
            "the file holds zero bytes: it is not text, or is UTF-16 with no byte-order mark",
            "save it as UTF-8",
            *_after(body[: body.index(0)].decode(errors="replace")),
        )
    try:
        return unix_lines(body.decode(codec))
    except UnicodeDecodeError as error:
        raise Unreadable(
            f"byte 0x{body[error.start]:02X} is not valid {codec.upper()}: the file is in another encoding",
            "save it as UTF-8",
            *_after(body[: error.start].decode(codec)),
        ) from None


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _after(text: str) -> tuple[int, int]:
    lines = unix_lines(text)
    return position(lines, len(lines))


class Sources:
    """Reads each file once, from the disk or from stored texts, and remembers what it was asked for."""

    def __init__(self, factory: Path, stored: Mapping[str, str] | None) -> None:
        self._stored = stored
        self.factory = factory if str(factory) in (stored or ()) else Path(os.path.realpath(factory))
        self.texts: dict[str, str] = {}
        self.watched: dict[Path, None] = {}

    def read(self, path: Path) -> str:
        key = str(path)
        if key not in self.texts:
            self.watched[path] = None
            if self._stored is None:
                self.watched[self.real(path)] = None
                self.texts[key] = decode(read_bytes(path))
            elif key in self._stored:
                self.texts[key] = self._stored[key]
            else:
                raise Missing
        return self.texts[key]

    def real(self, path: Path) -> Path:
        """Resolve a path's symlinks. Those of stored texts were checked when they were first read."""
        return Path(os.path.realpath(path)) if self._stored is None else path

    def name(self, path: Path) -> str:
        """Return the path as it is shown in a problem."""
        folder = self.factory.parent
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
