"""Recognises failures that come from a lack of descriptors, memory, processes or space, and so may pass."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from tower.process.descriptors import SHORTAGES

_T = TypeVar("_T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_SPARE_BYTES, _SPARE_FILES = 16 * 2**20, 64


class ShortageError(Exception):
    """Base class of the node's errors that stand for a shortage."""


def pauses() -> Iterator[float]:
    """Yield the seconds to wait before each further attempt."""
    pause = _FIRST_PAUSE
    while True:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE)


def is_shortage(error: BaseException | None) -> bool:
    """Return whether an error, or any error that caused it, is a shortage."""
    if error is None:
        return False
    is_short = isinstance(error, ShortageError) or (isinstance(error, OSError) and error.errno in SHORTAGES)
    return is_short or is_shortage(error.__cause__)


def lack_of_space(folder: str) -> str | None:
    """Say that a folder's disk is full, if it has less than 16 MB or a twentieth of its size, or few inodes."""
    try:
        disk = os.statvfs(folder)
    except OSError as error:
        return f"Its folder {folder} cannot be used: {error.strerror}. Put it back."
    free, size = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
    if free < min(_SPARE_BYTES, size // 20):
        return f"Its disk is full: {folder} has {free // 1024:,} kB left. Free some space."
    if disk.f_files and disk.f_favail < _SPARE_FILES:
        return f"Its disk is full: {folder} has no inodes left. Delete some files."
    return None


async def patiently(step: Callable[[], Awaitable[_T]]) -> _T:
    """Repeat a step, with back-off, for as long as it fails for a shortage."""
    waits = pauses()
    while True:
        try:
            return await step()
        except Exception as error:
            if not is_shortage(error):
                raise
        await asyncio.sleep(next(waits))
