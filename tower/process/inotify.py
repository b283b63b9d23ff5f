"""Linux's inotify, through `ctypes`."""

import ctypes
import fcntl
import os
import struct
import sys
import termios
from collections.abc import Iterator

MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100, 0x200
OVERFLOW, IGNORED, IS_FOLDER = 0x4000, 0x8000, 0x4000_0000
_EVENT = struct.Struct("iIII")


class Inotify:
    def __init__(self, libc: ctypes.CDLL, fd: int) -> None:
        self.fd = fd
        self._libc = libc

    @classmethod
    def open(cls) -> "Inotify | None":
        """`None` if the user has used up the allowance of instances."""
        libc = ctypes.CDLL(None)
        fd: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        return cls(libc, fd) if fd >= 0 else None

    def add(self, folder: str | os.PathLike[str], mask: int) -> int | None:
        """Watch a folder, and return its handle. `None` if it cannot be watched."""
        handle: int = self._libc.inotify_add_watch(self.fd, os.fsencode(folder), mask)
        return handle if handle >= 0 else None

    def remove(self, handle: int) -> None:
        self._libc.inotify_rm_watch(self.fd, handle)

    def pending(self) -> Iterator[tuple[int, int, bytes]]:
        """Every event so far, as its folder's handle, its mask and a name in that folder."""
        size = int.from_bytes(fcntl.ioctl(self.fd, termios.FIONREAD, bytes(4)), sys.byteorder)
        data, offset = os.read(self.fd, size) if size else b"", 0
        while offset < len(data):
            handle, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            yield handle, mask, data[offset - length : offset].rstrip(b"\0")

    def close(self) -> None:
        os.close(self.fd)
