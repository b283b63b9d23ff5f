"""A reserve of file descriptors, so that processes can be found and stopped when all others are in use.

The reserve is the gap between the soft and the hard limit on open files. Every shim imports this.
"""

import errno
import posix
import resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")

RESERVE = 16
SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)
"""Errors that describe this process or the machine, and say nothing about the file that was asked for."""


def with_reserve(step: "Callable[[], T]", count: int = RESERVE) -> "T":
    """Call `step`. If it runs out of descriptors, call it again with `count` of the reserve available."""
    try:
        return step()
    except OSError as error:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if error.errno != errno.EMFILE or soft == hard or not count:
            raise
    raised = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
    try:
        return step()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def read(path: str) -> bytes:
    """Return a file's content, or nothing if it is missing or unreadable. A shortage raises."""
    try:
        fd = with_reserve(lambda: posix.open(path, posix.O_RDONLY))
        try:
            content = b""
            while block := posix.read(fd, 65536):
                content += block
            return content
        finally:
            posix.close(fd)
    except OSError as error:
        if error.errno in SHORTAGES:
            raise
        return b""


def names_in(folder: str) -> list[str]:
    """List a folder, or nothing if it is missing or unreadable. A shortage raises."""
    try:
        return with_reserve(lambda: posix.listdir(folder))
    except OSError as error:
        if error.errno in SHORTAGES:
            raise
        return []
