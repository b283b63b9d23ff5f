"""Gaps in output: the holes that free a file's disk, and the note that a reader sees in their place."""

import ctypes
import os
import sys
from contextlib import suppress

MB = 1024 * 1024
KEPT_AT_EACH_END = 128 * MB

_PAGE = 4096
_PUNCH_AND_KEEP_SIZE = 0x02 | 0x01


def note(size: int) -> bytes:
    """Free of quotes and backslashes, so that a line cut inside a JSON string is still JSON."""
    return f"[... Tower cut {size:,} bytes here ...]".encode()


def punch(fd: int, start: int, end: int) -> None:
    """Free the whole pages between two offsets, where the system and the file system can."""
    start, end = start + -start % _PAGE, end - end % _PAGE
    if sys.platform != "linux" or start >= end:
        return
    libc = ctypes.CDLL(None)
    fallocate = getattr(libc, "fallocate64", None) or libc.fallocate
    # Opened anew for writing, and not by its name, which a sealed copy may have taken.
    with suppress(OSError), open(f"/proc/self/fd/{fd}", "r+b", buffering=0) as file:
        fallocate(file.fileno(), _PUNCH_AND_KEEP_SIZE, ctypes.c_int64(start), ctypes.c_int64(end - start))


def next_hole(fd: int, offset: int) -> int:
    """Where the data at this offset ends. The end of the file counts as a hole."""
    return _seek(fd, offset, os.SEEK_HOLE)


def next_data(fd: int, offset: int) -> int:
    return _seek(fd, offset, os.SEEK_DATA)


def _seek(fd: int, offset: int, whence: int) -> int:
    try:
        return os.lseek(fd, offset, whence)
    except OSError:
        return os.fstat(fd).st_size
