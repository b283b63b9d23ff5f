"""Tells a node's full disk from a fault of the work."""

import errno
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tower.node.jobs import in_thread
from tower.node.shortage import lack_of_space
from tower.node.workspaces.git import plain_errors
from tower.node.workspaces.interface import DiskFull, WorkspaceError

_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")


async def blame_disk(folder: str, fault: str) -> None:
    """Raise `DiskFull` if that explains a fault. Git cannot always say so, since its words go to that disk."""
    why = await in_thread(lack_of_space, folder)
    if why is None and any(words in fault for words in _NO_ROOM):
        why = f"Its disk has too little space in {folder}. Free some."
    if why is not None:
        raise DiskFull(why)


@asynccontextmanager
async def writing_to(folder: str) -> AsyncIterator[None]:
    try:
        with plain_errors():
            yield
    except WorkspaceError as error:
        await blame_disk(folder, str(error))
        raise
